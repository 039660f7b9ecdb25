"""Labels that name two alleles: AG, A/G, *1/*4, and the single letters that stand for such pairs."""

import re
from collections import Counter
from typing import Any

from twolocus.engine.data.calls import (
    MISSING_CODE,
    Calls,
    Hints,
    UnreadableCallError,
    Uses,
    commonest_spellings,
    natural,
    share,
)
from twolocus.engine.data.labels import NO_CALL, level_of

Pairs = dict[str, tuple[str, str]]

UNKNOWN_ALLELES = {"", ".", "*", "unknown", "na", "n/a"}
NUCLEOTIDES = set("ACGT")
IUPAC = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"}
TAQMAN_PREFIX = re.compile(r"^(homo|hetero)zyg\w*[ :_-]+", re.IGNORECASE)
UNSLASHED_PAIRS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<one>[a-z\d+.-])\s*[:_, ]?\s*(?P<two>[a-z\d+.-])",  # AG, A:G
        r"(?P<one>\w*\*[^\W_]+(\.\d+)?)[ ,_:\\-]*(?P<two>\*[^\W_]+(\.\d+)?)",  # *1*4, *1_*4
        r"(?P<one>(?P<stem>[^\W\d]+)\d+) ?(?P<two>(?P=stem)\d+)",  # E3E4
        r"(?P<one>[acgt]+|-|ins|del):(?P<two>[acgt]+|-|ins|del)",  # KASP's TTA:-
    )
]


def split_alleles(label: str) -> tuple[str, str] | None:
    label = TAQMAN_PREFIX.sub("", label)
    if len(parts := re.split(r"[/|]", label)) == 2:
        return parts[0].strip(), parts[1].strip()
    found = next(filter(None, (pattern.fullmatch(label) for pattern in UNSLASHED_PAIRS)), None)
    return found and (found["one"], found["two"])


def allele_pairs(uses: Uses, hints: Hints) -> Calls | None:
    pairs = {label: pair for label in uses if (pair := split_alleles(label))}
    letters = _letters_as_pairs(uses, pairs)
    if not (letters or _are_pairs(uses, pairs)):
        return None
    pairs |= letters
    starred = any(re.search(r"\*\s*\d", label) for label in pairs)
    # One allele alone is a partial call, but other text has no place here.
    if strays := [x for x in uses if x not in pairs and not (starred and "*" in x) and x != "0"]:
        if hints.vouched.issuperset(strays):
            return None
        raise UnreadableCallError(strays, "does not name two alleles, as the other genotypes do.")
    pairs = _normalise_stars(pairs) if starred else _normalise_case(pairs, uses)
    unknown = _unknown_alleles(pairs, uses, hints)
    pairs = {label: pair for label, pair in pairs.items() if not unknown.intersection(pair)}
    if not starred:
        _refuse_foreigners(pairs, uses, hints)

    alleles = sorted({allele for pair in pairs.values() for allele in pair}, key=_allele_order)
    joint = "" if all(len(label) <= 2 for label in pairs) else "/"
    genotype_of = {label: joint.join(sorted(pair, key=alleles.index)) for label, pair in pairs.items()}
    if not 0 < len(alleles) <= 2:
        return Calls(genotype_of, alleles=tuple(alleles))
    one, two = [*alleles, "?"][:2]
    return Calls(
        genotype_of, diallelic=(one + joint + one, one + joint + two, two + joint + two), alleles=(one, two)
    )


def _allele_order(allele: str) -> tuple[bool, Any, str]:
    return allele.startswith("["), natural(allele.casefold()), allele


def _letters_as_pairs(uses: Uses, pairs: Pairs) -> Pairs:
    """IUPAC's heterozygotes and, unless homozygotes are written out, a single allele as a homozygote."""
    letters = {label: label.upper() for label in uses if len(label) == 1}
    written = {label: {one.upper(), two.upper()} for label, (one, two) in pairs.items()}
    doubled = any(len(pair) == 1 and pair.isdisjoint("0N-.") for pair in written.values())
    if len(written) == 1 and not doubled and len(uses) == len(letters) + 1:
        [heterozygote] = written.values()
        if set(letters.values()) <= heterozygote:  # L, LS and S
            return {label: (letter, letter) for label, letter in letters.items()}
    homozygotes = {label: x + x for label, x in letters.items() if x in NUCLEOTIDES and not doubled}
    coded = {label: IUPAC[letter] for label, letter in letters.items() if letter in IUPAC}
    of_bases = {label: pair for label, pair in written.items() if pair <= NUCLEOTIDES}
    bases = set("".join(homozygotes.values())).union(*of_bases.values())
    has_heterozygote = bool(of_bases) or any(bases.intersection(pair) for pair in coded.values())
    explained = share([*homozygotes, *coded, *of_bases], uses)
    if not (explained > 0.5 if has_heterozygote else homozygotes.keys() == uses.keys() - {"0"}):
        return {}
    return {label: (pair[0], pair[1]) for label, pair in (homozygotes | coded).items()}


def _are_pairs(uses: Uses, pairs: Pairs) -> bool:
    """Two characters are two alleles in AG or Aa, but not in PM or 17."""
    most = bool(pairs) and share(pairs, uses) >= 0.5
    if any(re.search(r"[/|*]", label) or len(max(pair, key=len)) > 1 for label, pair in pairs.items()):
        return most or any("*" in label for label in pairs)
    named = {label: {one.upper(), two.upper()} - set("0N-.") for label, (one, two) in pairs.items()}
    homozygous = any(one.upper() == two.upper() for one, two in pairs.values())
    symbols = set[str]().union(*(named[label] for label in named if not MISSING_CODE.fullmatch(label)))
    if any(map(str.isdigit, symbols)):
        of_two = share([label for label in named if named[label] <= set("12")], uses)
        has_all = {"11", "22"} <= uses.keys() and bool({"12", "21"} & uses.keys())
        small = symbols <= set("1234") and len(pairs) == len(uses) and homozygous
        return most and (symbols <= set("12") or small or (has_all and of_two > 0.8))
    return most and (symbols <= NUCLEOTIDES or homozygous)


def _normalise_stars(pairs: Pairs) -> Pairs:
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
        raise UnreadableCallError(
            [label], f"is a diplotype of {second}, in a column that also holds {first}."
        )
    return normalised


def _normalise_case(pairs: Pairs, uses: Uses) -> Pairs:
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
                [label], "may be another allele or just another letter case: declare genotypes."
            )
        return pairs
    spelling = commonest_spellings(spellings)

    def normalise(allele: str) -> str:
        return (
            allele.upper()
            if len(allele) == 1 or set(allele.upper()) <= NUCLEOTIDES
            else spelling[level_of(allele)]
        )

    return {label: (normalise(one), normalise(two)) for label, (one, two) in pairs.items()}


def _unknown_alleles(pairs: Pairs, uses: Uses, hints: Hints) -> set[str]:
    """Those that make a call partial. 0, N, X, U and - do so only where they cannot be alleles themselves."""
    alleles = {allele for pair in pairs.values() for allele in pair}
    unknown = {allele for allele in alleles if allele.lower() in UNKNOWN_ALLELES or NO_CALL.fullmatch(allele)}
    mixed = {allele for pair in pairs.values() if pair[0] != pair[1] for allele in pair}
    unknown |= {allele for allele in alleles if re.fullmatch("00+", allele)}
    if (bases := alleles - unknown - set("0N-XU")) and (mixed or bases <= NUCLEOTIDES):
        unknown |= set("XU") - (set() if len(bases) > 1 and bases <= NUCLEOTIDES else mixed)
    named = alleles - unknown - {"0", "N", "-"}
    if "0" in alleles and _zero_is_unknown(pairs, named, uses, hints):
        unknown.add("0")
    if len(named) >= 2 or (
        named and named <= NUCLEOTIDES and not ("N" in mixed and ("N", "N") in pairs.values())
    ):
        unknown.add("N")
    # KASP makes no partial calls, and nor does anyone beside an allele of several bases.
    is_indel = (
        len(named) == 1 and "-" in mixed and (len(min(named)) > 1 or any(":" in label for label in pairs))
    )
    if "+" not in named and not is_indel:
        halves = [label for label, pair in pairs.items() if pair.count("-") == 1]
        if halves and len(named) == 1:
            raise UnreadableCallError(halves, "may be a partial call or a deletion: declare genotypes.")
        unknown.add("-")
    return unknown


def _zero_is_unknown(pairs: Pairs, named: set[str], uses: Uses, hints: Hints) -> bool:
    """VCF numbers alleles from 0, while PLINK and most instruments write 0 for none."""
    if not any(map(str.isdigit, named)):
        return bool(named)
    zeros = [label for label, pair in pairs.items() if "0" in pair]
    if len(named) < 2 or hints.vouched.issuperset(zeros):
        return False
    if not any(re.search("[/|]", label) for label in zeros):
        return True
    halves = any(pair.count("0") == 1 for pair in pairs.values())
    if "1" not in named:
        return not halves or all(int(allele) > 9 for allele in named if allele.isdecimal())
    if share(zeros, uses) < 0.2 if halves else all(one == two for one, two in pairs.values()):
        raise UnreadableCallError(zeros, "may be a no-call or have a third allele.")
    return not halves


def _refuse_foreigners(pairs: Pairs, uses: Uses, hints: Hints) -> None:
    """A true further allele shows itself in heterozygotes with the others, and is spelt like them."""
    codes = [x for x, pair in pairs.items() if all(re.fullmatch(r"-\d+|9+", a) for a in pair)]
    heterozygotes = {label: set(pair) for label, pair in pairs.items() if pair[0] != pair[1]}
    mixed = set[str]().union(*heterozygotes.values())
    if codes := [
        label for label in codes if label not in hints.vouched and not mixed.issuperset(pairs[label])
    ]:
        raise UnreadableCallError(codes, "looks like a code for a missing genotype.")
    core = heterozygotes[max(sorted(heterozygotes), key=uses.__getitem__)] if heterozygotes else set()
    if not core or any(len(allele) > 1 for allele in core):
        return
    linked = core.union(*(pair for pair in heterozygotes.values() if pair & core))
    if core <= NUCLEOTIDES and "B" not in mixed:
        linked = {allele for allele in linked if allele in NUCLEOTIDES or len(allele) > 1}
    known = linked if len(linked) == 2 else mixed | {pair[0] for pair in pairs.values()}
    if foreign := [x for x in pairs if not known.issuperset(pairs[x]) and x not in hints.vouched]:
        cause = f"does not fit the alleles {' and '.join(sorted(core))} of the other genotypes."
        raise UnreadableCallError(foreign, cause)
