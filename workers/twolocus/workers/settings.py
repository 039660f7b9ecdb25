"""What the operator can set, each as a `TWOLOCUS_*` variable."""

from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_cache_path, user_data_path
from pydantic import (
    AnyHttpUrl,
    BeforeValidator,
    ByteSize,
    DirectoryPath,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from twolocus.engine.machine import available_cores


def _comma_separated(value: object) -> object:
    return [entry.strip() for entry in value.split(",")] if isinstance(value, str) else value


def _as_prefix(value: str) -> str:
    return f"/{value.strip('/')}".rstrip("/")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TWOLOCUS_", env_ignore_empty=True, hide_input_in_errors=True
    )

    redis_url: SecretStr | None = None
    api_keys: SecretStr | None = None
    data_dir: Path = user_data_path("twolocus")
    cache_dir: Path = user_cache_path("twolocus")
    processes: PositiveInt = Field(default_factory=available_cores)
    lease_seconds: PositiveFloat = 10
    chunk_seconds: PositiveInt = 600
    max_store_size: ByteSize = ByteSize(4 * 2**30)
    max_size_per_key: ByteSize | None = None
    store_dir: DirectoryPath | None = None
    root_path: Annotated[str, BeforeValidator(_as_prefix), Field(pattern=r"^(/[\w.~-]+)*$")] = ""
    max_unfinished_jobs: PositiveInt = 1000
    retention_days: PositiveFloat | None = None
    webhook_targets: Annotated[list[AnyHttpUrl], NoDecode, BeforeValidator(_comma_separated)] = []
    webhook_secret: SecretStr | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @property
    def has_several_names(self) -> bool:
        entries = self.api_keys.get_secret_value().split(",") if self.api_keys else []
        return len({entry.strip().partition(":")[0] for entry in entries}) > 1
