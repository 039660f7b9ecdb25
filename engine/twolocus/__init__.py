"""How two loci act together on a trait.

    import twolocus as tl

    mice = tl.read("listeria.csv")
    tl.fit_penetrance(mice, a="D5M357", b="D13M147", trait={"column": "outcome", "affected": "died"}, design="f2")

Each analysis takes the fields of its HTTP request, and gives the numbers, notes and refusals of the service.
"""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

# In a checkout, the workers and the service lie in folders of their own.
__path__ = extend_path(__path__, __name__)

if TYPE_CHECKING:
    from twolocus.engine.data.dataset import Dataset as Dataset
    from twolocus.engine.data.formats.local import read as read
    from twolocus.engine.errors import InputError as InputError
    from twolocus.engine.errors import TooLargeError as TooLargeError
    from twolocus.engine.registry import *  # noqa: F403
    from twolocus.engine.reports.result import Result as Result

_HOMES = {"read": "data.formats.local", "Dataset": "data.dataset", "Result": "reports.result"}
_HOMES |= {"InputError": "errors", "TooLargeError": "errors"}


def __getattr__(name: str) -> Any:
    """Names load when they are first used, so that the command line starts quickly."""
    if name in _HOMES:
        return getattr(import_module(f"twolocus.engine.{_HOMES[name]}"), name)
    if name == "__all__":
        return __dir__()
    if not name.startswith("_") and name in (analyses := _analyses()):
        return analyses[name]
    raise AttributeError(f"module 'twolocus' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, *_analyses()]


def _analyses() -> dict[str, Any]:
    return {analysis.name: analysis for analysis in import_module("twolocus.engine.registry").ANALYSES}
