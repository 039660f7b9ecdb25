"""The family-wise error of a scan, in data with strong main effects and no interaction."""

from dataclasses import dataclass

import numpy as np

from tests.engine.scan.examples import scan
from verification.checks import Check, monte_carlo_range

ALPHA, WORST = 0.05, 0.075


@dataclass(frozen=True)
class Setting:
    name: str
    binary: bool
    size: int
    frequencies: tuple[float, float] = (0.05, 0.5)
    """The range of the minor allele's frequency. The causal loci have 0.3 or, if that is outside it, the highest."""
    effects: tuple[float, ...] = (2.0,)
    """Of carrying the allele at each causal locus: log odds, or SDs."""
    linkage: float = 0.0
    """The chance that a haplotype keeps its rank of allele from one marker to the next."""
    skewed: bool = False
    log_normal: bool = False
    unequal: bool = False
    covariate: bool = False
    strata: int = 1
    matched: bool = False
    """The strata are pairs, within two populations."""
    missing: float = 0.02
    test: str = "interaction"
    markers: int = 20
    replicates: int = 99
    trials: int = 1000


RARE, F2 = (0.03, 0.15), (0.5, 0.5)
SETTINGS = [
    Setting("binary, one strong locus", True, 400),
    Setting("binary, rare genotypes", True, 400, RARE),
    Setting("binary, F2 of 120, two strong loci, linkage", True, 120, F2, (2.5, 2.5), 0.8),
    Setting("binary, 1 d.f., rare genotypes", True, 400, RARE, test="additive_by_additive"),
    Setting("binary, a covariate", True, 200, covariate=True, markers=10, replicates=19, trials=600),
    Setting("binary, overall, 4 strata", True, 300, effects=(), strata=4, test="overall", replicates=39),
    Setting("normal, two strong loci, linkage", False, 300, effects=(1.5, 1.5), linkage=0.8),
    Setting("exponential, rare genotypes, a covariate", False, 400, RARE, skewed=True, covariate=True),
    Setting("normal, carriers have twice the SD", False, 400, unequal=True),
    Setting("log-normal, one strong locus", False, 400, (0.1, 0.5), log_normal=True),
    Setting(
        "normal, overall, matched pairs",
        False,
        200,
        effects=(),
        strata=2,
        matched=True,
        test="overall",
        markers=10,
    ),
]


def simulated_scan(setting, rng, interaction=0.0):
    shape = setting.markers, setting.size
    frequencies = rng.uniform(*setting.frequencies, (setting.markers, 1))
    causal = [2, setting.markers - 3]
    frequencies[causal] = np.clip(0.3, *setting.frequencies)
    ranks = rng.random((2, *shape))
    for marker in range(1, setting.markers):
        kept = rng.random((2, setting.size)) < setting.linkage
        ranks[:, marker] = np.where(kept, ranks[:, marker - 1], ranks[:, marker])
    markers = (ranks < frequencies).sum(axis=0)
    carriers = markers[causal] > 0

    strata = rng.integers(setting.strata, size=setting.size)
    if setting.strata > 1:
        markers = rng.binomial(2, frequencies * (1 + strata / setting.strata))
    covariates = rng.normal(size=(setting.size, int(setting.covariate))) + 0.5 * carriers[0, :, None]
    errors = rng.logistic if setting.binary else rng.exponential if setting.skewed else rng.normal
    errors = rng.lognormal if setting.log_normal else errors
    mean = np.array(setting.effects) @ carriers[: len(setting.effects)] + covariates.sum(axis=1) + strata
    mean += interaction * (carriers[0] ^ carriers[1])
    trait = mean - mean.mean() + errors(size=setting.size) * (1 + setting.unequal * carriers[0])
    markers[rng.random(shape) < setting.missing] = -1
    # The adjusted p-values are read directly, so alpha only has to admit this many replicates.
    options = {"replicates": setting.replicates, "alpha": 0.5, "seed": int(rng.integers(2**31))}
    if setting.matched:
        strata = np.argsort(np.argsort(strata, kind="stable")) // 2
    values = trait > 0 if setting.binary else trait
    return scan(markers, values, covariates, strata, test=setting.test, top=1, cores=1, **options)


def rejections(setting, trials, seed, interaction=0.0):
    """The share of scans with a significant pair: by resampling, and by Bonferroni's rule on asymptotic p-values."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(trials):
        result = simulated_scan(setting, rng, interaction)
        best, tested = result.pairs[0], result.pair_count - result.untestable_pair_count
        found.append((best.p_value_adjusted <= ALPHA, best.p_value_asymptotic <= ALPHA / tested))
    return np.mean(found, axis=0)


def checks(quick):
    for seed, setting in enumerate(SETTINGS):
        trials = setting.trials // 15 if quick else setting.trials
        resampled, bonferroni = rejections(setting, trials, seed)
        bound = monte_carlo_range(ALPHA, trials)[1] if quick else WORST
        yield Check(f"family-wise error, {setting.name}", resampled, at_most=bound)
        yield Check("    by Bonferroni's rule", bonferroni)
    # A scan that never rejects would pass all of the above.
    for setting, interaction in ((SETTINGS[0], 1.3), (SETTINGS[6], 0.65)):
        resampled, bonferroni = rejections(setting, 30 if quick else 200, 100, interaction)
        yield Check(
            f"power, {setting.name}",
            resampled,
            at_least=max(bonferroni - 0.2 if quick else bonferroni - 0.1, 0.3),
        )
        yield Check("    by Bonferroni's rule", bonferroni)
