"""What a label says: that a value is missing, or a number, with either decimal mark and any digit groups."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twolocus.engine.arrays import Flags, Floats

FEW_LABELS = 8
SPREADSHEET_ERRORS = {"#n/a", "#nv", "#value!", "#div/0!", "#num!", "#ref!", "#name?", "#null!"}
MISSING = {
    "",
    ".",
    "-",
    "--",
    "---",
    "–",
    "—",
    "?",
    "na",
    "n/a",
    "n.a.",
    "<na>",
    "nan",
    "null",
    "\\n",
    "missing",
}

NO_CALL = re.compile(
    r"\.[/|]\.|\?[/|:]?\?|0 0|no[ _-]?(call|result|amp(lification)?|data)|undet(ermined)?|indeterminate|"
    r"uncall(ed|able)|not (determined|called|available|tested|done|(geno)?typed)|fail(ed)?|invalid|ambiguous|"
    r"inconclusive|untyped|unused|dupe|ntc|(negative|positive|no template) control( ?\(\w+\))?|possible rare allele",
    re.IGNORECASE,
)


def as_texts(labels: Sequence[str]) -> Any:
    """As an Arrow array, which they may be already."""
    return labels if isinstance(labels, pa.Array) else pa.array(labels, pa.string())


def missing_labels(labels: Sequence[str]) -> Flags:
    """Thousands of markers share the same few labels, so the answer for those is remembered."""
    few = isinstance(labels, list) and len(labels) <= FEW_LABELS
    return _missing_among_few(tuple(labels)).copy() if few else _missing(labels)


@lru_cache(maxsize=256)
def _missing_among_few(labels: tuple[str, ...]) -> Flags:
    return _missing(labels)


def _missing(labels: Sequence[str]) -> Flags:
    texts = as_texts(labels)
    signs = pc.filter(texts, pc.is_in(texts, pa.array(["+", "++", "+-", "-+"]))).to_pylist()
    # Beside plus signs, minus signs are a status or a genotype.
    tokens = (MISSING | SPREADSHEET_ERRORS) - {each.replace("+", "-") for each in signs}
    return np.array(pc.is_in(pc.ascii_lower(texts), pa.array(tokens, pa.string())))


PLAIN_NUMBER = r"^(-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?)?$"
"""As programs write one, or blank. A column of these needs no search for its decimal mark."""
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
    texts = as_texts(labels)
    if mark_of_file != "," and pc.all(pc.match_substring_regex(texts, PLAIN_NUMBER)).as_py():
        plain = np.asarray(pc.if_else(pc.equal(texts, ""), "nan", texts).cast(pa.float64()))
        return np.where(np.isinf(plain), np.nan, plain), np.zeros(len(labels), dtype=np.bool_)
    values, ambiguous = np.full(len(labels), np.nan), np.zeros(len(labels), np.bool_)
    if (possible := np.asarray(pc.match_substring_regex(texts, "^[-+−0-9.,]"))).any():
        values[possible], ambiguous[possible] = _marked_numbers(
            texts.filter(pa.array(possible)), mark_of_file
        )
    return values, ambiguous


def _marked_numbers(texts: Any, mark_of_file: str | None) -> tuple[Floats, Flags]:
    with_point, with_comma = _readable_with(".", texts), _readable_with(",", texts)
    has_point, has_comma = (np.asarray(pc.match_substring(texts, mark)) for mark in ".,")
    either = with_point & with_comma & (has_point | has_comma)
    mark = _evident_mark(with_point, with_comma)
    ambiguous = either & (has_point if mark_of_file == "," else has_comma) & (mark is None)
    by_comma = with_comma & (~with_point | (has_comma if mark is None else mark == ","))

    values = np.full(len(texts), np.nan)
    for chosen, group in ((by_comma, "."), (with_point & ~by_comma, ",")):
        plain = pc.replace_substring_regex(
            texts.filter(pa.array(chosen)), f"^[+]|[{group}{GROUP_SPACES}]", ""
        )
        values[chosen] = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-").cast(
            pa.float64()
        )
    values[ambiguous | np.isinf(values)] = np.nan
    return values, ambiguous


def comparable(label: str) -> str:
    """Equal for labels that differ only in case, width, spacing, a full stop, or zeros after the decimal mark."""
    plain = " ".join(unicodedata.normalize("NFKC", label).casefold().replace("−", "-").split())
    return re.sub(r"^(-?\d+)[.,]0*$|(?<=\w)\.$", r"\1", plain)


def level_of(label: str) -> str:
    """Equal for labels that name one group: `Site 1` and `site1`."""
    return comparable(label).replace(" ", "")
