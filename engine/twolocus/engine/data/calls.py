"""Reading genotype labels: which are no-calls, which name two alleles, and which are the same genotype."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from natsort import natsort_keygen

from twolocus.engine.data.labels import NO_CALL, comparable

natural = natsort_keygen()

MONTH = "(jan|feb|m[aä]r|mrz|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
DATE = re.compile(
    rf"\d{{1,2}}[-./ ]+{MONTH}\.?([-/ ]\d{{2,4}})?|{MONTH}[-./ ]+\d{{1,4}}|\d{{4}}-\d\d-\d\d([T ].*)?|"
    r"\d{1,2}([-./])\d{1,2}\5\d{2,4}( .*)?|\d{4}/\d{1,2}/\d{1,2}",
    re.IGNORECASE,
)
DATE_SERIAL = re.compile(r"[1-5]\d{4}")
AMBIGUOUS = re.compile(r"\bor\b|\?|;|^not (AA|BB|[AB])$|^unknown$|/.*/|\|.*\|", re.IGNORECASE)
UNKNOWN_ALLELES = {"", ".", "*", "unknown", "na", "n/a"}
NUCLEOTIDES = set("ACGT")
UNSLASHED_PAIRS = (
    r"(?P<one>[a-z\d+.-])\s*[:_ ]?\s*(?P<two>[a-z\d+.-])",  # AG, A:G
    r"(?P<one>\w*\*\w+)[ ,]*(?P<two>\*\w+)",  # *1*4
    r"(?P<one>(?P<stem>[^\W\d]+)\d+) ?(?P<two>(?P=stem)\d+)",  # E3E4
)


class UnreadableCallError(Exception):
    def __init__(self, label: str, cause: str) -> None:
        self.label, self.cause = label, cause


@dataclass(frozen=True)
class Calls:
    """A column's labels, understood. Labels in neither mapping are missing."""

    genotype_of: dict[str, str]
    """The one spelling of each label's genotype."""
    ambiguous: frozenset[str] = frozenset()
    diallelic: tuple[str, str, str] | None = None
    """The spellings of 1/1, 1/2 and 2/2, if there are at most two alleles and they have an order."""
    alleles: tuple[str, ...] = ()


def is_no_call(label: str) -> bool:
    return bool(NO_CALL.fullmatch(label)) or label.lower() in ("unknown", "nc", "nd")


def read_calls(uses: dict[str, int]) -> Calls:
    """`uses` counts the samples of each label that is not plainly missing."""
    # Beside NN and DD, ND is their heterozygote.
    labels = [
        label
        for label in uses
        if not is_no_call(label) or (len(label) == 2 and {2 * c for c in label} <= uses.keys())
    ]
    diplotypes_or_dates = any("/" in label for label in labels) or all(map(DATE_SERIAL.fullmatch, labels))
    for label in labels:
        if DATE.fullmatch(label) or (DATE_SERIAL.fullmatch(label) and diplotypes_or_dates):
            cause = "is a date: a spreadsheet has probably changed a diplotype such as 1/4. Format the column as text."
            raise UnreadableCallError(label, cause)
    ambiguous = frozenset(label for label in labels if AMBIGUOUS.search(label))
    labels = [label for label in labels if label not in ambiguous]
    calls = _dosages(labels) or _cross_letters(labels) or _allele_pairs(labels, uses) or _groups(labels, uses)
    return Calls(calls.genotype_of, ambiguous, calls.diallelic, calls.alleles)


def _dosages(labels: list[str]) -> Calls | None:
    copies = {label: comparable(label) for label in labels}
    others = [label for label in labels if copies[label] not in ("0", "1", "2")]
    if not others:
        return Calls(copies, diallelic=("0", "1", "2"), alleles=("1", "2"))
    codes = [label for label in others if re.fullmatch(r"-\d+|9+", copies[label])]
    if len(others) == len(codes) < len(labels):
        raise UnreadableCallError(codes[0], "looks like a code for a missing genotype.")
    if (
        len(others) == 1
        and {"0", "1", "2"} <= set(copies.values())
        and not re.fullmatch(r"[\d.,]+", others[0])
    ):
        raise UnreadableCallError(others[0], "is not 0, 1 or 2 like the other genotypes.")
    return None


def _cross_letters(labels: list[str]) -> Calls | None:
    """A, H and B; beside all three, C and D are R/qtl's partial calls, and U and N are no-calls."""
    letters = {label.upper() for label in labels}
    if letters - (set("CDUN") if letters >= set("AHB") else set()) <= set("AHB"):
        called = {label: label.upper() for label in labels if label.upper() in "AHB"}
        return Calls(called, diallelic=("A", "H", "B"), alleles=("A", "B"))
    return None


def _groups(labels: list[str], uses: dict[str, int]) -> Calls:
    """Names of groups, such as metaboliser classes."""
    spelling = _commonest_spellings({label: uses[label] for label in labels})
    return Calls({label: spelling[comparable(label)] for label in labels})


def _commonest_spellings(uses: dict[str, int]) -> dict[str, str]:
    return {comparable(text): text for text in sorted(sorted(uses, reverse=True), key=uses.__getitem__)}


def split_alleles(label: str) -> tuple[str, str] | None:
    if len(parts := re.split(r"[/|]", label)) == 2:
        return parts[0].strip(), parts[1].strip()
    found = next(
        filter(None, (re.fullmatch(pattern, label, re.IGNORECASE) for pattern in UNSLASHED_PAIRS)), None
    )
    return found and (found["one"], found["two"])


def _allele_pairs(labels: list[str], uses: dict[str, int]) -> Calls | None:
    pairs = {label: pair for label in labels if (pair := split_alleles(label))}
    if not _are_pairs(labels, pairs):
        return None
    starred = any(re.search(r"\*\s*\d", label) for label in pairs)
    for label in labels:
        # One allele alone is a partial call, but other text has no place here.
        if label not in pairs and not (starred and "*" in label) and label.upper() not in ("N", "0"):
            raise UnreadableCallError(label, "does not name two alleles, as the other genotypes do.")
    pairs = _normalise_stars(pairs) if starred else _normalise_case(pairs, uses)
    unknown = _unknown_alleles(pairs)
    pairs = {label: pair for label, pair in pairs.items() if not unknown.intersection(pair)}

    alleles = sorted({allele for pair in pairs.values() for allele in pair}, key=_allele_order)
    joint = "" if all(len(label) == 2 for label in pairs) else "/"
    genotype_of = {label: joint.join(sorted(pair, key=alleles.index)) for label, pair in pairs.items()}
    if not 0 < len(alleles) <= 2:
        return Calls(genotype_of, alleles=tuple(alleles))
    one, two = [*alleles, "?"][:2]
    return Calls(
        genotype_of, diallelic=(one + joint + one, one + joint + two, two + joint + two), alleles=(one, two)
    )


def _allele_order(allele: str) -> tuple[bool, Any, str]:
    return allele.startswith("["), natural(allele.casefold()), allele


def _are_pairs(labels: list[str], pairs: dict[str, tuple[str, str]]) -> bool:
    """Two characters are two alleles in AG or Aa, but not in PM or 17."""
    if any(re.search(r"[/|*]", label) or len(max(pair, key=len)) > 1 for label, pair in pairs.items()):
        return 2 * len(pairs) >= len(labels) or any("*" in label for label in pairs)
    symbols = {allele.upper() for pair in pairs.values() for allele in pair} - set("0N-.")
    if not pairs or 2 * len(pairs) < len(labels):
        return False
    homozygous = any(one.upper() == two.upper() for one, two in pairs.values())
    if any(map(str.isdigit, symbols)):
        return symbols <= set("12") or (symbols <= set("1234") and len(pairs) == len(labels) and homozygous)
    return symbols <= NUCLEOTIDES or homozygous


def _normalise_stars(pairs: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
    genes: dict[str, str] = {}

    def normalise(allele: str, label: str) -> str:
        if re.fullmatch(r"[\d.*+×\s]+[A-Za-z]?\s*\w*", allele):
            allele = re.sub(r"(^|\+)\s*(?=\d)", r"\1*", allele)
        if not re.fullmatch(r"\[?\s*([A-Za-z][\w-]*\s*)?\*\s*\d[^()]*", allele):
            return " ".join(allele.split())
        for gene in re.findall(r"([A-Za-z][\w-]*)\s*\*", allele):
            genes.setdefault(gene.upper(), label)
        allele = re.sub(r"[A-Za-z][\w-]*\s*(?=\*)|\s", "", allele).upper()
        allele = re.sub(r"(?<=[\dA-Z])[X×](?=[\dN≥>])", "x", allele)
        return allele.replace("+", " + ") if allele.startswith("[") else allele

    normalised = {
        label: (normalise(one, label), normalise(two, label)) for label, (one, two) in pairs.items()
    }
    if len(genes) > 1:
        (first, _), (second, label), *_ = genes.items()
        raise UnreadableCallError(label, f"is a diplotype of {second}, in a column that also holds {first}.")
    return normalised


def _normalise_case(pairs: dict[str, tuple[str, str]], uses: dict[str, int]) -> dict[str, tuple[str, str]]:
    """In AA/Aa/aa the case is the allele. Elsewhere it is an accident of typing."""
    spellings: Counter[str] = Counter()
    for label, pair in pairs.items():
        spellings.update(dict.fromkeys(pair, uses[label]))
    named = {allele.upper() for allele in spellings} - {"0", ".", "-"}
    if len(named) > 1:
        named.discard("N")
    if len(named) == 1 and len(real := [allele for allele in spellings if allele.upper() in named]) == 2:
        if named <= set("CGT") and not any(set(pair) == set(real) for pair in pairs.values()):
            label = next(label for label, pair in pairs.items() if pair[0].islower())
            raise UnreadableCallError(
                label, "may be another allele or just another letter case: declare genotypes."
            )
        return pairs
    spelling = _commonest_spellings(spellings)

    def normalise(allele: str) -> str:
        return (
            allele.upper()
            if len(allele) == 1 or set(allele.upper()) <= NUCLEOTIDES
            else spelling[comparable(allele)]
        )

    return {label: (normalise(one), normalise(two)) for label, (one, two) in pairs.items()}


def _unknown_alleles(pairs: dict[str, tuple[str, str]]) -> set[str]:
    """Those that make a call partial. 0, N and - do so only where they cannot be alleles themselves."""
    alleles = {allele for pair in pairs.values() for allele in pair}
    unknown = {allele for allele in alleles if allele.lower() in UNKNOWN_ALLELES or NO_CALL.fullmatch(allele)}
    named = alleles - unknown - {"0", "N", "-"}
    zero_stands_alone = (
        len(named) > 1 and "1" not in named and not any(pair.count("0") == 1 for pair in pairs.values())
    )
    if zero_stands_alone or (named and not any(map(str.isdigit, named))):
        unknown.add("0")
    if len(named) >= 2 or (named and named <= NUCLEOTIDES):
        unknown.add("N")
    if "+" not in named:
        half = next((label for label, pair in pairs.items() if pair.count("-") == 1), None)
        if half and len(named) == 1:
            raise UnreadableCallError(half, "may be a partial call or a deletion: declare genotypes.")
        unknown.add("-")
    return unknown
