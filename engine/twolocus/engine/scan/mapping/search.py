"""The best pairs of some chromosomes, found by fitting only those that the screen puts near the best.

A p-value is that of a score which is *held* within a margin of the screen's. The search finds the best held score
exactly, in the observed data and in replicates alike, however the work is divided. Holding also keeps a fit from
counting where the markers give it no support, as when a mixture in a gap of the map fits a trait's two modes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.compiled import kernel
from twolocus.engine.scan.mapping.genome import ADDITIVE, FULL, TREND, Trial
from twolocus.engine.scan.tails import chi_square_score, f_score

LOD = 2 * math.log(10)
"""The likelihood ratio of one."""

SCORES = ("full", "additive", "interaction", "full_vs_one", "additive_vs_one", "joint")
RESTING_ON = {FULL: (0, 2, 3, 5), ADDITIVE: (1, 2, 4, 5)}
MOST_ADDITIVE_CREDIT = 2 * LOD
"""The joint score is that of interaction, plus up to this much of what a second locus adds without it."""

TESTED = {"interaction": (ADDITIVE, FULL), "additive_by_additive": (ADDITIVE, TREND), "overall": (None, FULL)}
HELD = {False: (1.0, 0.15), True: (1.5, 0.25)}
"""For a measured and a binary trait: the margin, as a likelihood ratio and as a share of the screen's."""


def scores_of(full: Floats, additive: Floats, one: Floats) -> Floats:
    """From the best full model, the best additive one and the best single locus of two chromosomes."""
    interaction, beyond_one = full - additive, full - one
    joint = np.minimum(beyond_one, interaction + MOST_ADDITIVE_CREDIT)
    return np.maximum([full, additive, interaction, beyond_one, additive - one, joint], 0)


@dataclass(frozen=True)
class Portion:
    """The pairs of some blocks, each of which is two chromosomes or one twice."""

    of_x: bool
    blocks: list[tuple[int, int]]

    @property
    def chromosomes(self) -> list[int]:
        return sorted({chromosome for block in self.blocks for chromosome in block})


class Sieve:
    """Arrays run over models, pairs and data sets, in that order."""

    def __init__(self, trial: Trial, portion: Portion) -> None:
        genome, self._trial = trial.genome, trial
        of_blocks = [genome.pairs(*block) for block in portion.blocks]
        self.pairs, self._sizes = np.vstack(of_blocks), np.array(list(map(len, of_blocks)))
        self.starts = np.cumsum(self._sizes) - self._sizes
        self.screened, ranks, self._unknown = trial.screened(self.pairs)
        self.usable, self.fitted = ranks[FULL] > 0, np.full(self.screened.shape, np.nan)
        self._reduced, self._tested = TESTED[genome.request.test]
        groups = genome.groups(portion.of_x).max() + 1
        self.dfs = (ranks[self._tested] - (groups if self._reduced is None else ranks[self._reduced])).clip(0)
        self.residual_dfs = (len(genome.trait) - ranks[self._tested] - trial.covariate_count) * (
            not genome.binary
        )
        self.dfs[(self.residual_dfs < 1) & (not genome.binary)] = 0
        self._least, self._share = HELD[genome.binary]
        self._size = len(genome.trait)
        self.singles = (
            {each: trial.singles(genome.scanned(each)) for each in portion.chromosomes}
            if genome.mapped
            else {}
        )
        best = {each: ratios.max(axis=0) for each, ratios in self.singles.items()}
        self.one = np.array([np.maximum(best[a], best[b]) for a, b in portion.blocks if genome.mapped])

    @property
    def models(self) -> list[int]:
        """Those of the test of a pair."""
        return [model for model in (self._reduced, self._tested) if model is not None]

    def best_scores(self, wanted: Sequence[int]) -> Floats:
        """These scores by data sets: the best among the blocks."""
        for doubt in (0, 0.4, 1):
            (full_low, full_high), (additive_low, additive_high) = (
                self._bounds(m, doubt) for m in (FULL, ADDITIVE)
            )
            fulls, additives = (self._by_block(low) for low in (full_low, additive_low))
            most_full, most_additive = (self._by_block(high) for high in (full_high, additive_high))
            reached = self._scores(fulls, additives, most_additive).max(axis=1, keepdims=True)
            open_ = self._scores(most_full, most_additive, additives) >= reached
            for model, high, low in ((FULL, full_high, fulls), (ADDITIVE, additive_high, additives)):
                matters = open_[[score for score in wanted if score in RESTING_ON[model]]].any(axis=0)
                self._fit(model, high >= self._by_pair(np.where(matters, low, np.inf)))
        return np.asarray(self.held_scores()[list(wanted)].max(axis=1))

    def held_scores(self) -> Floats:
        """Scores by blocks by data sets. Those that are not settled err on the low side."""
        (full, _), (additive, most_additive) = (
            map(self._by_block, self._bounds(m, 1)) for m in (FULL, ADDITIVE)
        )
        return self._scores(full, additive, most_additive)

    def settle_blocks(self) -> None:
        """Fit whatever could be a block's best, with a far wider margin where genotypes are poorly known."""
        for model in (FULL, ADDITIVE):
            self._fit(model, self.screened[model] >= self._by_pair(self._by_block(self.screened[model])))
            reached = self._by_pair(self._by_block(np.nan_to_num(self.fitted[model], nan=-1)))
            held, high = self._bounds(model, 1)
            wide = high + self._unknown[:, None] * (2 * LOD + self._unknown[:, None] * self._trial.shape_gain)
            self._fit(model, (wide >= reached) | (high >= self._by_pair(self._by_block(held))))

    def settle_pairs(self, count: int) -> Floats:
        """Fit whatever could be among the `count` best tests with its d.f. Gives each pair's held ratio, or less."""
        for doubt in (0, 1):
            (low, high), wanted = self._test_bounds(doubt), np.zeros(self.screened.shape[1:], np.bool_)
            for members in self._alike():
                ranked = low[members]
                place = len(ranked) - min(count, len(ranked))
                least = ranked.max(axis=0) if count == 1 else np.partition(ranked, place, axis=0)[place]
                wanted[members] = high[members] >= least
            for model in self.models:
                self._fit(model, wanted)
        return self._test_bounds(1)[0]

    def best_test(self) -> Floats:
        """For each data set, minus the logarithm of its best pair's p-value."""
        ratios, best = self.settle_pairs(1), np.zeros(self.screened.shape[2])
        for members in self._alike():
            dfs, residual_dfs = (
                np.full(len(best), each[members[0]]) for each in (self.dfs, self.residual_dfs)
            )
            best = np.maximum(best, p_scores(ratios[members].max(axis=0), dfs, residual_dfs, self._size))
        return best

    def best_known(self, model: int) -> Floats:
        """The fit where there is one, and else the screen."""
        return np.asarray(np.where(np.isnan(self.fitted[model]), self.screened[model], self.fitted[model]))

    def tested(self, ratios: Floats) -> Floats:
        """From the models' ratios, those of the test."""
        return np.asarray(
            np.maximum(ratios[self._tested] - (0 if self._reduced is None else ratios[self._reduced]), 0)
        )

    def _scores(self, full: Floats, additive: Floats, against: Floats) -> Floats:
        """`against` is the additive model that the full one is compared with."""
        scores = scores_of(full, against, self.one)
        scores[[1, 4]] = np.maximum([additive, additive - self.one], 0)
        return scores

    def _alike(self) -> list[Ints]:
        """The pairs with each d.f."""
        keys = np.where(self.dfs > 0, 64 * self.residual_dfs + self.dfs, -1)
        return [np.flatnonzero(keys == key) for key in np.unique(keys[keys > 0])]

    def _bounds(self, model: int, doubt: float) -> tuple[Floats, Floats]:
        low, high = _held(self.screened[model], self.fitted[model], self._least, self._share, doubt)
        low[~self.usable] = high[~self.usable] = -1
        return low, high

    def _test_bounds(self, doubt: float) -> tuple[Floats, Floats]:
        return _held(self.tested(self.screened), self.tested(self.fitted), self._least, self._share, doubt)

    def _by_block(self, values: Floats) -> Floats:
        return np.asarray(np.maximum.reduceat(values, self.starts))

    def _by_pair(self, of_blocks: Floats) -> Floats:
        return np.repeat(of_blocks, self._sizes, axis=0)

    def _fit(self, model: int, wanted: Flags) -> None:
        pairs, data_sets = np.nonzero(wanted & self.usable[:, None] & np.isnan(self.fitted[model]))
        self.fitted[model, pairs, data_sets] = self._trial.fit(self.pairs[pairs], data_sets, model)


@kernel
def _held(
    screened: Floats, fitted: Floats, least: float, share: float, doubt: float
) -> tuple[Floats, Floats]:
    """The least and the most that each held ratio could be, or with less `doubt` is likely to be."""
    low, high = np.empty_like(screened), np.empty_like(screened)
    for pair in range(screened.shape[0]):
        for data_set in range(screened.shape[1]):
            centre, found = screened[pair, data_set], fitted[pair, data_set]
            margin = least + share * centre
            held = min(max(found, centre - margin), centre + margin)
            low[pair, data_set] = centre - doubt * margin if math.isnan(found) else held
            high[pair, data_set] = centre + doubt * margin if math.isnan(found) else held
    return low, high


@kernel
def as_statistics(ratios: Floats, dfs: Ints, residual_dfs: Ints, size: int) -> Floats:
    """With residual d.f., the F that the likelihood ratio would be if all genotypes were known."""
    return np.where(residual_dfs > 0, np.expm1(np.minimum(ratios / size, 300)) * residual_dfs / dfs, ratios)


@kernel
def p_scores(ratios: Floats, dfs: Ints, residual_dfs: Ints, size: int) -> Floats:
    """Minus the logarithms of their p-values, and -1 where there is no test."""
    scores = as_statistics(ratios, dfs, residual_dfs, size)
    for index, statistic in enumerate(scores):
        df, residual_df = dfs[index], residual_dfs[index]
        scores[index] = (
            -1
            if df < 1
            else f_score(statistic, df, residual_df)
            if residual_df
            else chi_square_score(statistic, df)
        )
    return scores
