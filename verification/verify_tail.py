"""The thresholds of large scans, which come from a fitted tail, beside those of whole replicates."""

from dataclasses import dataclass, replace

import numpy as np

from tests.engine.scan.examples import packed
from tests.plink import linked_markers
from twolocus.engine.mixed import Relatedness
from twolocus.engine.resampling import generator
from twolocus.engine.scan.family_wise import FamilyWise, tiles_of
from twolocus.engine.scan.null import fit_null
from twolocus.engine.scan.passes import resample
from verification.checks import Check, monte_carlo_range

ALPHA = 0.05


@dataclass(frozen=True)
class Setting:
    name: str
    trait: str
    """binary, or the distribution of a measurement."""
    size: int = 1000
    frequencies: tuple[float, float] = (0.05, 0.5)
    run: int = 10
    markers: int = 1000
    prevalence: float = 0.5
    covariates: int = 0
    missing: float = 0.0
    test: str = "interaction"
    outlier: float = 0.0
    families: bool = False

    def study(self):
        random = generator(1, self.name)
        markers = linked_markers(random, self.markers, self.size, self.frequencies, self.run)
        covariates = random.normal(size=(self.size, self.covariates))
        errors = {
            "log-normal": random.lognormal(size=self.size),
            "exponential": random.exponential(size=self.size),
            "t with 4 d.f.": random.standard_t(4, self.size),
        }.get(self.trait, random.normal(size=self.size))
        level = errors + 0.7 * (markers[5] > 0) + 0.4 * covariates.sum(axis=1)
        level[0] += self.outlier
        groups = np.arange(self.size) // 4
        level += self.families * random.normal(size=self.size)[groups]
        markers[random.random(markers.shape) < self.missing] = -1
        trait = level > np.quantile(level, 1 - self.prevalence) if self.trait == "binary" else level
        return fit_null(
            packed(markers, trait, covariates, test=self.test, resampling="tail"),
            Relatedness([groups] * self.families),
            np.arange(self.size),
        )


RARE = (0.01, 0.1)
SETTINGS = [
    Setting("binary", "binary"),
    Setting(
        "one value 10 SD out, common alleles", "outlier", frequencies=(0.3, 0.5), markers=500, outlier=10
    ),
    Setting("binary, rare genotypes, 10% cases", "binary", frequencies=RARE, prevalence=0.1),
    Setting("log-normal, rare and common genotypes", "log-normal", 500, (0.01, 0.5)),
    Setting("binary, runs of 50 linked markers", "binary", run=50),
    Setting("normal", "normal", 500),
    Setting("exponential, rare genotypes", "exponential", 500, RARE),
    Setting("t with 4 d.f., a covariate", "t with 4 d.f.", 500, covariates=1),
    Setting("binary, 5,000 markers, rare and common", "binary", 2000, (0.01, 0.5), 30, 5000),
    Setting("normal, 2,500 markers, 2% missing", "normal", 600, markers=2500, missing=0.02),
    Setting("binary, 150 samples, 1 d.f.", "binary", 150, test="additive_by_additive"),
    Setting("binary, 2 covariates, 20% cases", "binary", 800, prevalence=0.2, covariates=2),
    Setting("exponential, 3,000 samples, common alleles", "exponential", 3000, (0.15, 0.5), markers=2000),
    Setting("log-normal, 2,000 samples, common alleles", "log-normal", 2000, (0.25, 0.5), markers=2000),
    Setting("t with 4 d.f., 1 d.f., unlinked", "t with 4 d.f.", 2000, run=1, test="additive_by_additive"),
    Setting("normal, rare genotypes, overall", "normal", 400, RARE, test="overall"),
    Setting("one value 6 SD out, 2,000 samples", "outlier", 2000, (0.2, 0.5), markers=500, outlier=6),
    Setting("one value 8 SD out, 5,000 samples", "outlier", 5000, (0.1, 0.5), markers=500, outlier=8),
    Setting("log-normal, very common alleles", "log-normal", frequencies=(0.35, 0.5), markers=500),
    Setting("log-normal, families", "log-normal", 600, markers=500, families=True),
    Setting("binary, families, 10% cases", "binary", markers=500, prevalence=0.1, families=True),
]


def whole_scans(null, scan, count):
    return resample(scan, null, scan.pairs, range(10**6, 10**6 + count))


def tile_scans(null, scan, seed):
    scan = replace(scan, request=scan.request.model_copy(update={"seed": seed}))
    tiles = tiles_of(scan.pairs, len(scan.trait))
    return np.concatenate(
        [resample(scan, null, tile, range(2 * at, 2 * at + 2)) for at, tile in enumerate(tiles)]
    )


def checks(quick):
    """The level is the share of whole replicates that pass the tail's threshold, averaged over fits of the tail."""
    wholes, fits = (400, 20) if quick else (600, 30)
    for setting in SETTINGS[: 2 if quick else None]:
        null, scan = setting.study()
        best = whole_scans(null, scan, wholes)
        thresholds = [
            FamilyWise(tile_scans(null, scan, seed), 199, 2).threshold(ALPHA) for seed in range(fits)
        ]
        level = np.mean(best[:, None] > thresholds)
        yield Check(f"level, {setting.name}", level, at_most=monte_carlo_range(ALPHA, wholes)[1])
        ratio = np.mean(thresholds) / np.quantile(best, 1 - ALPHA)
        # The noncentrality that a pair needs, and so the sample size, goes with this ratio.
        yield Check(
            "  its threshold over that of whole replicates, in -log p",
            ratio,
            at_most=1.1,
        )
