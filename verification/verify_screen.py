"""Whether the screen of a scan, whose margin with covariates is no true bound, ever turns away a pair that matters."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tests.engine.scan.examples import packed
from twolocus.engine.mixed import Relatedness
from twolocus.engine.resampling import generator
from twolocus.engine.scan.null import fit_null
from twolocus.engine.scan.passes import scan_block
from twolocus.engine.scan.records import observed_records
from verification.checks import Check

MARKERS = 60
"""So few that each pair has a bin to itself."""


@dataclass(frozen=True)
class Setting:
    name: str
    size: int = 1000
    width: int = 3
    strength: float = 0.5
    """Of each covariate, in log odds for one SD."""
    frequencies: tuple[float, float] = (0.05, 0.5)
    ancestry: float = 0.0
    """How far the first covariate moves each allele's log odds."""
    prevalence: float = 0.5
    missing: float = 0.02
    mirrored: bool = False
    """A covariate explains about a tenth of the product of two markers."""
    families: bool = False

    def scan(self, random, binary, test):
        covariates = np.column_stack(
            [random.normal(size=self.size), random.lognormal(size=(self.size, self.width - 1))]
        )
        odds = special.logit(random.uniform(*self.frequencies, (MARKERS, 1)))
        markers = random.binomial(
            2, special.expit(odds + self.ancestry * random.normal(size=(MARKERS, 1)) * covariates[:, 0])
        )
        markers[1::7] = np.where(random.random(self.size) < 0.8, markers[0:-1:7], markers[1::7])
        centred, groups = markers - markers.mean(axis=1, keepdims=True), np.arange(self.size) // 5
        covariates[:, -1] += self.mirrored * 2 * centred[10] * centred[11]
        level = self.strength * (covariates / covariates.std(axis=0)).sum(axis=1) + random.logistic(
            size=self.size
        )
        level += (
            1.5 * (markers[0] > 0)
            + markers[3]
            + 1.5 * centred[10] * centred[11]
            + 2 * (markers[4] * markers[5] > 1)
        )
        level += 1.5 * self.families * random.normal(size=self.size)[groups]
        markers[random.random(markers.shape) < self.missing] = -1
        study = packed(
            markers,
            level > np.quantile(level, 1 - self.prevalence) if binary else level,
            covariates,
            test=test,
        )
        return fit_null(study, Relatedness([groups] * self.families), np.arange(self.size))[1]


SETTINGS = [
    Setting("three covariates"),
    Setting("strong covariates", strength=3),
    Setting("ten covariates in 200 samples", 200, 10),
    Setting("ancestry that moves every marker", ancestry=1, strength=1.5),
    Setting("rare alleles", frequencies=(0.01, 0.08), strength=1.5),
    Setting("a trait of 3%", 2000, prevalence=0.03, strength=1.5),
    Setting("a third of the calls missing", missing=0.33, strength=1.5),
    Setting("a covariate that follows a pair's product", mirrored=True, strength=1.5),
    Setting("families", families=True, prevalence=0.2, strength=1.5),
]


def turned_away(study):
    """Among all pairs with p < 0.01, when each has only to reach its own score; and their number."""
    exact = observed_records(study.places, study.bins, MARKERS**2)
    scan_block(study, study.trait[None], study.pairs, exact)
    records, wanted = observed_records(study.places, study.bins, 1), exact.best > -np.log(0.01)
    records.top[:], records.best[:] = np.inf, np.where(wanted, exact.best - 1e-9, 1e3)
    scan_block(study, study.trait[None], study.pairs, records)
    return (records.best != exact.best)[wanted].sum(), wanted.sum()


def checks(quick):
    for setting in SETTINGS:
        for binary in (True, False):
            tests = ["interaction"] if quick else ["interaction", "additive_by_additive", "overall"] * 4
            studies = (
                setting.scan(generator(1, setting.name, index), binary, test)
                for index, test in enumerate(tests)
            )
            missed, count = np.sum(list(map(turned_away, studies)), axis=0)
            yield Check(
                f"{setting.name}, {'binary' if binary else 'quantitative'}: missed of {count:,} pairs",
                missed,
                at_most=0,
            )
