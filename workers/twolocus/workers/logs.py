"""One JSON object a line, on standard error."""

import logging
import traceback
from contextvars import ContextVar
from typing import Any

from pythonjsonlogger.msgspec import MsgspecFormatter

from twolocus.workers.settings import Settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class Formatter(MsgspecFormatter):
    def formatException(self, ei: Any) -> str:  # noqa: N802
        """The type and the stack, but not the message, which may quote a caller's data."""
        return f"{''.join(traceback.format_tb(ei[2]))}{ei[0].__name__}"

    def process_log_record(self, log_data: dict[str, Any]) -> dict[str, Any]:
        log_data.pop("color_message", None)
        return log_data | {"request_id": current} if (current := request_id.get()) else log_data


def configure_logs(settings: Settings) -> None:
    handler = logging.StreamHandler()
    names = {"levelname": "level", "name": "logger"}
    handler.setFormatter(Formatter(["levelname", "name", "message"], rename_fields=names, timestamp=True))
    logging.basicConfig(
        handlers=[handler],
        level=logging.ERROR if settings.log_level == "error" else logging.WARNING,
        force=True,
    )
    logging.getLogger("twolocus").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)
