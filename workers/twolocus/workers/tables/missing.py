"""The ways people and programs write that a value is missing."""

import re
from collections.abc import Sequence

import numpy as np

from twolocus.engine.arrays import Flags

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
    r"uncall(ed|able)|not (determined|called|available)|fail(ed)?|invalid|ambiguous|inconclusive",
    re.IGNORECASE,
)


def missing_labels(labels: Sequence[str]) -> Flags:
    # Beside plus signs, minus signs are a status or a genotype.
    tokens = (MISSING | SPREADSHEET_ERRORS) - {
        signs.replace("+", "-") for signs in ("+", "++", "+-", "-+") if signs in labels
    }
    return np.array([label.lower() in tokens for label in labels], dtype=np.bool_)
