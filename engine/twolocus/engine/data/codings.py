"""Deciding one coding for a column from all its labels.

Each coding gives None unless most of the samples are written in it. Once one has claimed a column, any label
outside it is a known no-call, a partial call, or refused.
"""

import re
from dataclasses import replace

from twolocus.engine.data.alleles import allele_pairs, split_alleles
from twolocus.engine.data.calls import (
    MISSING_CODE,
    Calls,
    Hints,
    UnreadableCallError,
    Uses,
    commonest_spellings,
    is_no_call,
    natural,
    share,
)
from twolocus.engine.data.columns import Column, SharedCoding
from twolocus.engine.data.labels import MISSING, comparable, level_of
from twolocus.engine.data.table import Table

MONTH = "(jan|feb|m[aä]r|mrz|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
DATE = re.compile(
    rf"\d{{1,2}}[-./ ]+{MONTH}\.?([-/ ]\d{{2,4}})?|{MONTH}[-./ ]+\d{{1,4}}|\d{{4}}-\d\d-\d\d([T ].*)?|"
    r"\d{1,2}([-./])\d{1,2}\5\d{2,4}( .*)?|\d{4}/\d{1,2}/\d{1,2}",
    re.IGNORECASE,
)
DATE_SERIAL = re.compile(r"[1-5]\d{4}")
NEGATION = re.compile(r"not(?:[ ._]+(\w\w?|\S+/\S+)|((\w)\3))", re.IGNORECASE)
AMBIGUOUS = re.compile(r"\bor\b|\?|;|/.*/|\|.*\|", re.IGNORECASE)
CARRIER = re.compile(r"([^\W_]+) ?/? ?[-_]")
DOUBTFUL = r"none|bad|empty|blank|omit(ted)?"
STATUS = re.compile(
    rf"{DOUBTFUL}|over|short|water|h2o|und|inv|pra|otv|n/?[ct]|n\.[cd]\.?|[nux]", re.IGNORECASE
)
"""No-calls beside genotypes, but possibly real among the names of groups."""

NUMBER = re.compile(r"(?!0\d)[-+−]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
OPEN_CLASS = re.compile(r"\d+ ?\+|[<>≤≥]=? ?\d+")
HARD_CALL_DISTANCE = 0.1 + 1e-9
FEW = 0.125
"""A label that might be a class of its own is one, unless such labels have no more than this share of samples."""

HETEROZYGOTE = re.compile(r"het(ero(zygo(te|us|t))?)?|both(alleles)?")
FIRST_HOMOZYGOTE = re.compile(
    r"(hom\w*?)?(wt|wild(type)?|ref(erence)?|normal|major|allele[1x]|vic|hex|x)|neg(ative)?"
)
SECOND_HOMOZYGOTE = re.compile(
    r"(hom\w*?)?(mut(ant)?|alt|var(iant)?|ko|minor|allele[2y]|fam|y)|hom(o(zygo\w+)?)?"
)


def read_calls(uses: Uses, hints: Hints) -> Calls:
    """`uses` leaves out the labels that are plainly missing."""
    # Beside NN and DD, ND is their heterozygote.
    labels = [
        label
        for label in uses
        if not is_no_call(label) or (len(label) == 2 and {2 * c for c in label} <= uses.keys())
    ]
    _refuse_dates(labels)
    statuses = {label for label in labels if _is_status(label, labels)} - hints.vouched
    if classes := _dominant_classes([label for label in labels if label not in statuses], hints):
        return classes
    ambiguous = frozenset(label for label in labels if AMBIGUOUS.search(label) or NEGATION.fullmatch(label))
    named = {label: uses[label] for label in labels if label not in ambiguous}
    called = {label: count for label, count in named.items() if label not in statuses}
    calls = (
        _numbers(called, hints)
        or _cross_letters(called, statuses, hints)
        or _zygosities(called, statuses, hints)
        or allele_pairs(called, hints)
        or _groups(named, hints)
    )
    return replace(calls, ambiguous=ambiguous)


def _refuse_dates(labels: list[str]) -> None:
    serials_too = any("/" in label for label in labels) or all(map(DATE_SERIAL.fullmatch, labels))
    if dates := [x for x in labels if DATE.fullmatch(x) or (serials_too and DATE_SERIAL.fullmatch(x))]:
        cause = "is a date: a spreadsheet has probably changed a diplotype such as 1/4. Format the column as text."
        raise UnreadableCallError(dates, cause)


def _is_status(label: str, labels: list[str]) -> bool:
    """N is none beside M and MN, nor is X beside Y, nor NT beside NN and TT."""
    if not STATUS.fullmatch(label):
        return False
    others = {other.upper() for other in labels}
    if len(label) > 1:
        return not {2 * letter for letter in label.upper()} <= others
    partners = others - {label.upper()} - set("ACGT0")
    return not (label.upper() == "X" and "Y" in others) and not any(
        {label.upper() + partner, partner + label.upper()} & others for partner in partners
    )


def _dominant_classes(labels: list[str], hints: Hints) -> Calls | None:
    """A- beside aa alone. Beside other genotypes it would be a partial call."""
    partial_of = {"cross": ({"A", "C"}, {"B", "D"}), "ordinal": ({"1", "5"}, {"3", "4"})}
    if {label.upper() for label in labels} in partial_of.get(hints.shared or "", ()):
        return Calls({label: label.upper() for label in labels}, dominant=True)
    if len(labels) == 2:
        for negated, other in (labels, labels[::-1]):
            if (found := NEGATION.fullmatch(negated)) and comparable(found[1] or found[2]) == comparable(
                other
            ):
                return Calls({label: label for label in labels}, dominant=True)
    carriers = {label: found[1] for label in labels if (found := CARRIER.fullmatch(label))}
    if len(set(carriers.values())) != 1:
        return None
    others = {label: split_alleles(label) or ("", "-") for label in labels if label not in carriers}
    recessive = {allele for pair in others.values() for allele in pair}
    if len(recessive) != 1 or recessive & {"-", *carriers.values()}:
        return None
    return Calls(dict.fromkeys(carriers, min(carriers)) | dict.fromkeys(others, min(others)), dominant=True)


def _numbers(uses: Uses, hints: Hints) -> Calls | None:
    """Counts of an allele from 0 or from -1, dosages of these, or R/qtl's 1 to 5."""
    values = {x: float(x.replace(",", ".").replace("−", "-")) for x in uses if NUMBER.fullmatch(x)}
    small = {label: value for label, value in values.items() if abs(value) <= 5}
    if uses and (share(small, uses) <= 0.5 or any(map(OPEN_CLASS.fullmatch, uses))):
        return None
    lowest = min(small.values(), default=0)
    centred = -1.1 < lowest < -0.5 and max(small.values()) < 1.1 and hints.shared != "counts"
    codes = [x for x in values if MISSING_CODE.fullmatch(comparable(x)) and not (centred and values[x] == -1)]
    values = {label: value for label, value in values.items() if label not in codes}
    if codes and values and values.keys() <= small.keys():
        if codes == ["-1"] and 0 < uses.get("2", 0) < min(uses["-1"], 4):
            raise UnreadableCallError(
                ["2"], "is not -1, 0 or 1 like the other genotypes, unless -1 is no call."
            )
        raise UnreadableCallError(codes, "looks like a code for a missing genotype.")

    seen = set(values.values())
    first = -1 if centred else 1 if _is_ordinal(values, uses, hints) else 0
    inside = {x: v for x, v in values.items() if abs(v - first - 1) <= 1 + HARD_CALL_DISTANCE or first == 1}
    fractions = [label for label, value in inside.items() if value % 1]
    # Activity scores come in quarters, and many samples have a fraction.
    in_quarters = bool(fractions) and not any(4 * value % 1 for value in seen)
    if in_quarters and (
        share(fractions, uses) > FEW or inside != values or hints.vouched.intersection(fractions)
    ):
        return None
    genotypes = str(first), str(first + 1), str(first + 2)
    if strays := [label for label in uses if label not in inside]:
        further = len(values) - len(inside)
        if further > 1 or (further and not {0, 1} <= seen) or hints.vouched.issuperset(strays):
            return None
        if strays == ["3"] and uses.get("0", uses["3"]) < uses["3"]:
            raise UnreadableCallError(
                ["0"], "is not 1, 2 or 3 like the other genotypes, unless 3 is no call."
            )
        raise UnreadableCallError(strays, "is not {}, {} or {} like the other genotypes.".format(*genotypes))
    hard = {x: str(round(v)) for x, v in inside.items() if abs(v - round(v)) <= HARD_CALL_DISTANCE}
    called = {label: genotype for label, genotype in hard.items() if genotype in genotypes}
    return Calls(called, diallelic=genotypes, alleles=("1", "2"))


def _is_ordinal(values: dict[str, float], uses: Uses, hints: Hints) -> bool:
    """1, 2 and 3 are the genotypes, and 4 and 5 each rule out one homozygote."""
    if not values or not set(values.values()) <= {1, 2, 3, 4, 5}:
        return False
    partial = [label for label, value in values.items() if value > 3]
    if hints.vouched.intersection(partial) or (hints.vouched.issuperset(values) and not hints.shared):
        return False
    return hints.shared == "ordinal" or ({1, 2, 3} <= set(values.values()) and share(partial, uses) <= FEW)


def _cross_letters(uses: Uses, statuses: set[str], hints: Hints) -> Calls | None:
    """H between two parents' letters. Beside A, H and B, the letters C and D each rule out one homozygote."""
    letters = {label: label.upper() for label in uses if len(label) == 1 and label.isalpha()}
    seen = set(letters.values())
    parents = sorted(seen & set("ABCDGT"))
    is_f2 = seen >= set("AHB") or (hints.shared == "cross" and seen <= set("AHBCD"))
    if is_f2 or set(parents) <= set("AB"):
        parents = ["A", "B"]
    elif "H" not in seen or len(parents) != 2:
        return None
    if seen == {"H"} and statuses and not hints.shared:  # H and U may be two groups.
        return None
    genotypes = (parents[0], "H", parents[1])
    called = {label: letter for label, letter in letters.items() if letter in genotypes}
    partial = [label for label, letter in letters.items() if is_f2 and letter in "CD"]
    if strays := [label for label in uses if label not in called and label not in partial and label != "0"]:
        is_cross = "H" in seen and len(called) > 1 and len(seen.intersection(map(str.upper, strays))) < 3
        if not is_cross or share(strays, uses) >= 0.5 or hints.vouched.issuperset(strays):
            return None
        raise UnreadableCallError(strays, "is not {}, {} or {} like the other genotypes.".format(*genotypes))
    return Calls(called, diallelic=genotypes, alleles=genotypes[::2]) if called else None


def _zygosities(uses: Uses, statuses: set[str], hints: Hints) -> Calls | None:
    """A word for the heterozygote, such as Both or het, between names of the homozygotes."""
    keys = {label: re.sub(r"[\W_]", "", comparable(label)) for label in uses}
    kinds = (FIRST_HOMOZYGOTE, HETEROZYGOTE, SECOND_HOMOZYGOTE)
    copies = {label: n for label, key in keys.items() for n, kind in enumerate(kinds) if kind.fullmatch(key)}
    if 1 not in copies.values():
        return None
    others = sorted({keys[label] for label in uses if label not in copies}, key=natural)
    if len(others) == 2 and set(copies.values()) == {1}:
        copies |= {label: 2 * others.index(key) for label, key in keys.items() if key in others}
    # None may well mean that there is no copy of the variant.
    if 0 not in copies.values() and any(re.fullmatch(DOUBTFUL, label.lower()) for label in statuses):
        return None
    spellings = [sorted((x for x in copies if copies[x] == n), key=lambda x: (-uses[x], x)) for n in range(3)]
    genotypes = tuple(
        [*found, absent][0] for found, absent in zip(spellings, ("(1/1)", "", "(2/2)"), strict=True)
    )
    if strays := [label for label in uses if label not in copies]:
        is_a_class = any(re.search("het|hom|hemi", keys[label]) for label in strays)
        if is_a_class or not all(spellings) or hints.vouched.issuperset(strays):
            return None
        raise UnreadableCallError(strays, "is not {}, {} or {} like the other genotypes.".format(*genotypes))
    first, middle, last = genotypes
    return Calls(
        {x: genotypes[n] for x, n in copies.items()}, diallelic=(first, middle, last), alleles=("1", "2")
    )


def _groups(uses: Uses, hints: Hints) -> Calls:
    """Names of groups, such as metaboliser classes."""
    lengths = {len(label) * label.isdecimal() for label in uses if label.strip("0")}
    # Beside alleles that are run together, as in 120124, a lone zero is no call too.
    uses = {x: n for x, n in uses.items() if x.strip("0") or (x == "0" and min(lengths, default=0) < 4)}
    numbers = [label for label in uses if NUMBER.fullmatch(label)]
    doubtful = [label for label in uses if re.fullmatch(DOUBTFUL, label.lower())]
    if len(numbers) == 1 and len(uses) > 2:
        doubtful += filter(MISSING_CODE.fullmatch, numbers)
    if doubtful := [label for label in doubtful if label not in hints.vouched]:
        raise UnreadableCallError(doubtful, "may be a no-call or a class of its own.")
    spelling = commonest_spellings(uses)
    return Calls({label: spelling[level_of(label)] for label in uses})


def with_shared_coding(table: Table) -> Table:
    """One marker may show too few labels to tell its coding, where the file's other markers do."""
    if table.markers:
        return table
    mapped = [column for column in table.columns if column.chromosome]
    markers = [
        column for column in mapped or table.columns if len(column.labels) < 12 and not column.genotypes
    ]
    if not (shared := _shared_coding(markers, mapped=bool(mapped))):
        return table
    chosen = set(map(id, markers))
    return replace(
        table, columns=[replace(c, coding=shared) if id(c) in chosen else c for c in table.columns]
    )


def _shared_coding(markers: list[Column], *, mapped: bool) -> SharedCoding | None:
    spelt = {labels: set(map(comparable, labels)) - MISSING for labels in {tuple(c.labels) for c in markers}}
    sets = [spelt[tuple(column.labels)] for column in markers]
    if any(labels >= set("ahb") for labels in sets):
        return "cross"
    if any({"-1", "2"} <= labels <= {"-1", "0", "1", "2"} for labels in sets):
        return "counts"
    ordinal = [labels for labels in sets if labels and labels <= set("12345")]
    if mapped:
        return "ordinal" if ordinal and not any("0" in labels for labels in sets) else None
    complete = sum(labels >= set("123") for labels in ordinal)
    with_partial = any(labels >= set("123") and len(labels) > 3 for labels in ordinal)
    counting = any(labels >= set("012") for labels in sets)
    # A few columns of groups or scores could look the same.
    return "ordinal" if complete >= (5 if with_partial else 2) and not counting else None
