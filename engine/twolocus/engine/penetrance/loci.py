"""Which loci matter: each is tested given the other, with no model of how they act."""

import math

import numpy as np
from scipy import special, stats

from twolocus.engine.arrays import Floats
from twolocus.engine.models.mechanisms import ALONE, NO_EFFECT, model_named
from twolocus.engine.penetrance.counts import Counts, lost_by_pooling
from twolocus.engine.penetrance.description import solve
from twolocus.engine.penetrance.result import LocusTest
from twolocus.engine.penetrance.study import Candidate, PenetranceStudy
from twolocus.engine.resampling import Tally, generator

PERMUTATIONS = 3999
FURTHEST = 0.005
"""Below this the permutations are too few, and the p-value follows the shape of χ²'s tail."""
ASSOCIATED = 0.01


def locus_test(study: PenetranceStudy, locus: int) -> LocusTest:
    """By the better of two tests: for an effect that is alike at every genotype of the other locus, and for any."""
    counts, others = study.as_called, (1 - locus,)
    affected, total = (_by_context(each, locus) for each in (counts.affected, counts.total))
    kinds = np.count_nonzero(total, axis=1)
    dfs = np.array([np.count_nonzero(total[kinds > 1].any(axis=0)) - 1, (kinds - 1).clip(0).sum()])
    name = study.names[locus].locus
    if dfs[1] < 1:
        return LocusTest(locus="ab"[locus], name=name, df=0)
    observed = _statistics(affected[None], total)[:, 0]
    if study.unknowns:
        both = model_named("logistic") if counts.loci > 1 else ALONE[0]
        alone = ALONE[1 - locus] if counts.loci > 1 else NO_EFFECT
        alike = solve(study, Candidate(alone))[0].deviance - solve(study, Candidate(both))[0].deviance
        observed = np.maximum(
            [alike, 2 * (study.saturated - study.unknowns.saturated(study.counts, others)[1])], 0
        )
    least = float(special.chdtrc(dfs, observed).min())
    p_value = min(2 * least, 1.0)
    if study.request.replicates:
        reached = max(least, FURTHEST)
        permuted = _statistics(
            _permuted(affected, total, generator(study.request.seed, f"locus {locus}")), total
        )
        beyond = (permuted / special.chdtri(dfs, reached).clip(1e-12)[:, None]).max(axis=0)
        p_value = Tally.of(1.0, beyond).p_value * least / reached if reached < 1 else 1.0
    return LocusTest(
        locus="ab"[locus],
        name=name,
        statistic=observed[1],
        df=dfs[1],
        p_value=p_value,
        p_value_asymptotic=special.chdtrc(dfs[1], observed[1]),
    )


def _by_context(counts: Floats, locus: int) -> Floats:
    """A row for each stratum and genotype of the other locus."""
    tables = counts.reshape(-1, 3, 3)
    return np.ascontiguousarray(tables if locus else tables.swapaxes(1, 2)).reshape(-1, 3)


def _statistics(affected: Floats, total: Floats) -> Floats:
    """For each table: Mantel and Haenszel's χ², and the likelihood ratio of the saturated model."""
    sizes, cases = total.sum(axis=1), affected[0].sum(axis=1)
    shares = total / sizes.clip(1)[:, None]
    spreads = cases * (sizes - cases) / (sizes - 1).clip(1)
    covariance = np.diag(spreads @ shares) - (shares.T * spreads) @ shares
    surplus = affected.sum(axis=1) - cases @ shares
    alike = ((surplus @ np.linalg.pinv(covariance, rcond=1e-10, hermitian=True)) * surplus).sum(axis=1)
    flat = affected.reshape(len(affected), -1)
    return np.array([alike, lost_by_pooling(flat, total.ravel(), (0,))])


def _permuted(affected: Floats, total: Floats, random: np.random.Generator) -> Floats:
    """The cases of each row are dealt out afresh, which is right however cases and controls were sampled."""
    rows = zip(total.astype(np.int64), affected.sum(axis=1).astype(np.int64), strict=True)
    return np.stack([random.multivariate_hypergeometric(*row, PERMUTATIONS) for row in rows], axis=1).astype(
        np.float64
    )


def allowing_for_search(study: PenetranceStudy, tests: list[LocusTest]) -> list[LocusTest]:
    """The stronger locus was picked from all pairs, and the weaker from its partners. An interaction needs both."""
    if not (picked := study.request.picked_from):
        return tests
    most = 1.0 if picked.test == "overall" or picked.p_value_adjusted is None else picked.p_value_adjusted
    strongest = min(tests, key=lambda test: test.p_value or 1)
    factors = [picked.pair_count if test is strongest else math.sqrt(2 * picked.pair_count) for test in tests]
    return [
        test
        if test.p_value is None
        else test.model_copy(
            update={"p_value": min(factor * test.p_value, max(most / 2, test.p_value) if most < 1 else 1)}
        )
        for test, factor in zip(tests, factors, strict=True)
    ]


def loci_needed(tests: list[LocusTest], counts: Counts, no_effect: float | None, alpha: float) -> str:
    """By Holm's rule. Linked loci can each stand in for the other, and then the likelier one is named."""
    p_values = [1.0 if test.p_value is None else test.p_value for test in tests]
    shown = min(p_values) <= alpha / len(tests)
    if shown and len(tests) == 2 and max(p_values) <= alpha:
        return "both"
    return (
        "ab"[int(np.argmin(p_values))]
        if shown or (_are_associated(counts) and (no_effect or 1) <= alpha)
        else "none"
    )


def _are_associated(counts: Counts) -> bool:
    table = counts.total.reshape(-1, 3, 3).sum(axis=0)[np.ix_(*map(counts.genotypes_seen, (0, 1)))]
    return min(table.shape) > 1 and bool(stats.chi2_contingency(table).pvalue < ASSOCIATED)
