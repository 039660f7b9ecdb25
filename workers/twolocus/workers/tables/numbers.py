"""Numbers as people write them, with either decimal mark and with or without digit groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twolocus.engine.arrays import Flags, Floats

GROUP_SPACES = " \u00a0\u202f'\u2019"


def _readable_with(mark: str, texts: Any) -> Flags:
    group = "[" + ("," if mark == "." else ".") + GROUP_SPACES + "]"
    digits = rf"(([0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
    matches = pc.match_substring_regex(texts, f"^[-+−]?{digits}([eE][-+]?[0-9]+)?$")
    return np.asarray(matches.to_numpy(zero_copy_only=False))


def _evident_mark(with_point: Flags, with_comma: Flags) -> str | None:
    only_point, only_comma = bool((with_point & ~with_comma).any()), bool((with_comma & ~with_point).any())
    return None if only_point == only_comma else "." if only_point else ","


def decimal_mark(texts: Any) -> str | None:
    """The mark that some of these texts must be read with, if just one is."""
    return _evident_mark(_readable_with(".", texts), _readable_with(",", texts))


def unmistakable(text: str) -> str:
    """For a number that was stored as one: a zero keeps 1.234 from being taken for a digit group."""
    return text + "0" if text[-4:-3] == "." and "e" not in text else text


def read_numbers(labels: Sequence[str], mark_of_file: str | None = None) -> tuple[Floats, Flags]:
    """Each label's number, or NaN; and which labels are NaN because they could be either of two numbers.

    "1,234" follows the column's other values. Failing those, it is a decimal if the file's mark is a comma,
    and ambiguous otherwise. "1.234" is a decimal unless the file's mark is a comma.
    """
    texts = pa.array(labels, pa.string())
    with_point, with_comma = _readable_with(".", texts), _readable_with(",", texts)
    has_point, has_comma = (np.asarray(pc.match_substring(texts, mark)) for mark in ".,")
    either = with_point & with_comma & (has_point | has_comma)
    mark = _evident_mark(with_point, with_comma)
    ambiguous = either & (has_point if mark_of_file == "," else has_comma) & (mark is None)
    by_comma = with_comma & (~with_point | (has_comma if mark is None else mark == ","))

    values = np.full(len(labels), np.nan)
    for chosen, group in ((by_comma, "."), (with_point & ~by_comma, ",")):
        plain = pc.replace_substring_regex(
            texts.filter(pa.array(chosen)), f"^[+]|[{group}{GROUP_SPACES}]", ""
        )
        values[chosen] = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-").cast(
            pa.float64()
        )
    values[ambiguous | np.isinf(values)] = np.nan
    return values, ambiguous
