"""Whether tests and scans of partly genotyped crosses reach true verdicts, and still find what is there."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import twolocus as tl
from tests.crosses import BINARY, QUANTITATIVE, SimulatedCross, simulated
from verification.checks import Check, monte_carlo_range

ERRORS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "gamma": lambda rng, size: rng.gamma(3, size=size) / 3**0.5,
    "exponential": lambda rng, size: rng.exponential(size=size),
    "log-normal": lambda rng, size: rng.lognormal(0, 0.7, size),
    "heavy": lambda rng, size: rng.standard_t(5, size) / 1.29,
    "two modes": lambda rng, size: 0.7 * rng.normal(size=size) + 1.4 * rng.integers(0, 2, size),
    "binary": lambda rng, size: rng.logistic(size=size) / 1.6,
}
TOLERATED = 0.06
"""The true level that a row may have, beside its Monte Carlo error."""


@dataclass(frozen=True)
class Study:
    name: str
    kind: str = "f2"
    size: int = 250
    errors: str = "normal"
    effect: float = 0.45
    """Of each of two loci, in SDs of the errors for one SD of the genotypes."""
    tail: float = 0.0
    missing: float = 0.1
    spread: float = 1.0
    """What an allele of one locus multiplies the SD by."""
    x: bool = False
    mapped: bool = True
    in_gaps: bool = False
    litters: bool = False
    least_power: float | None = 0.15
    """None where the data can hardly tell an interaction from linkage."""

    def draw(
        self, rng: np.random.Generator, chromosomes: int, interaction: float
    ) -> tuple[SimulatedCross, dict]:
        cross = simulated(rng, self.kind, self.size, chromosomes, 3, 22, x=self.x, directions=1 + self.x)
        names = ["X_1" if self.x else "1_1", "2_1"]
        a, b = ((cross[name] - cross[name].mean()) / cross[name].std() for name in names)
        y = (
            self.effect * (a + b)
            + interaction * a * b
            + self.spread ** cross["2_1"] / self.spread * ERRORS[self.errors](rng, self.size)
        )
        fields = {"trait": QUANTITATIVE, "seed": 1, "cores": 1}
        if self.x:
            y += (cross.traits.sex == "m") * (0.8 + 0.5 * b) + 0.4 * cross.traits.pgm * (
                cross.traits.sex == "f"
            )
        if self.litters:
            litter = np.arange(self.size) // 8
            y, cross = y + rng.normal(size=self.size)[litter], cross.with_traits(litter=litter)
            fields["related_by"] = "litter"
        if self.errors == "binary":
            y, fields["trait"] = 1 * (y > 0.6), BINARY
        cross = cross.with_traits(y=y).at_random(rng, self.missing)
        if self.tail:
            cross = (
                cross.hiding((y == 0) & (rng.random(self.size) < 0.6))
                if self.errors == "binary"
                else cross.tails_typed(self.tail)
            )
        loci = [f"{name[0]}@{cross.markers.loc[name, 1]}" for name in names] if self.in_gaps else names
        return cross.without(*names * self.in_gaps), fields | dict(zip("ab", loci, strict=True))

    def data(self, cross: SimulatedCross):
        return cross.dataset() if self.mapped else cross.table().drop(columns=cross.calls.columns[::3])


STUDIES = [
    Study("F2, a fifth of each tail typed", tail=0.2),
    Study("the same, with no map", tail=0.2, mapped=False, missing=0),
    Study("the same, skewed", tail=0.2, errors="gamma"),
    Study("the same, heavy tails", tail=0.2, errors="heavy"),
    Study("F2, 15% of each tail typed, exponential", tail=0.15, errors="exponential"),
    Study(
        "the same, with no map at all",
        tail=0.15,
        errors="exponential",
        mapped=False,
        missing=0,
        least_power=None,
    ),
    Study(
        "600 of a backcross, no map, log-normal", "backcross", 600, "log-normal", 0.6, 0.2, 0, mapped=False
    ),
    Study("F2, no map, a fifth of each tail, skewed", tail=0.2, errors="gamma", mapped=False, missing=0),
    Study("backcross, a quarter of each tail, two modes", "backcross", tail=0.25, errors="two modes"),
    Study("F2, skewed, both loci in gaps of 44 cM", errors="gamma", in_gaps=True),
    Study("F2, an SD that follows genotype", spread=1.4, missing=0.3),
    Study("F2 in litters, tails typed", tail=0.25, litters=True),
    Study("100 selfed lines, strong loci", "riself", 100, effect=0.8),
    Study("F2 in both directions, X, effects that differ by sex", size=300, x=True),
    Study("F2, binary", errors="binary", missing=0.3),
    Study("backcross, binary, most of the unaffected untyped", "backcross", errors="binary", tail=0.5),
]


def checks(quick: bool) -> Iterator[Check]:
    tests, scans = (40, 20) if quick else (300, 100)
    for study in STUDIES[:1] if quick else STUDIES:
        yield from _rates(study, "test", _test_finds, tests, 0.3)
        yield from _rates(study, "scan", _scan_finds, scans, 0.5)
    for name, effects in [("no locus", ()), ("one strong locus between markers", (1.0,))][
        : 1 if quick else 2
    ]:
        found = np.mean([_too_many_loci(effects, seed) for seed in range(2 * scans)], axis=0)
        most = monte_carlo_range(TOLERATED, 2 * scans)[1]
        yield Check(f"{name}: a further single locus", found[0], at_most=most)
        yield Check(f"{name}: two loci that add", found[1], at_most=most)


def _rates(study: Study, what: str, finds, count: int, interaction: float) -> Iterator[Check]:
    seeds = [np.random.default_rng([len(study.name), study.size, index]) for index in range(count)]
    level = np.mean([finds(study, rng, 0.0) for rng in seeds], axis=0)
    yield Check(f"{study.name}, {what}: level", level[0], at_most=monte_carlo_range(TOLERATED, count)[1])
    if len(level) > 1:
        yield Check(f"{study.name}, {what}: level of the typed alone", level[1])
    power = np.mean([finds(study, rng, interaction)[0] for rng in seeds[: count // 4]])
    yield Check(f"{study.name}, {what}: power", power, at_least=study.least_power)


def _test_finds(study: Study, rng: np.random.Generator, interaction: float) -> list[bool]:
    cross, fields = study.draw(rng, 2, interaction)
    results = [tl.interaction_test(study.data(cross), **fields)]
    if study.tail and not interaction:
        typed = cross.table()[(cross.calls[[fields["a"], fields["b"]]] != "-").all(axis=1)]
        results.append(tl.interaction_test(typed, **fields, replicates=0))
    return [result.tests[0].p_value <= 0.05 for result in results]


def _scan_finds(study: Study, rng: np.random.Generator, interaction: float) -> list[bool]:
    cross, fields = study.draw(rng, 5, interaction)
    fields = {name: value for name, value in fields.items() if name not in "ab"}
    scan = tl.scan_pairs(study.data(cross), **fields, replicates=99, top=1)
    return [
        any(peak.finding == "interact" for peak in scan.peaks) if scan.peaks else scan.pairs[0].significant
    ]


def _too_many_loci(effects: tuple[float, ...], seed: int) -> tuple[bool, bool]:
    rng = np.random.default_rng([7, seed])
    cross = simulated(rng, "backcross", 200, 8, 4, 20)
    cross = (
        cross.with_traits(y=cross.traits.y + sum(effects) * 1.5 * cross["1_1"])
        .without("1_1")
        .at_random(rng, 0.1)
    )
    scan = tl.scan_pairs(cross.dataset(), trait=QUANTITATIVE, replicates=99, top=1, seed=seed, cores=1)
    singles = [each for each in scan.best_single_loci() if each.p_value <= 0.05]
    return len(singles) > len(effects), any(peak.finding == "add" for peak in scan.peaks)
