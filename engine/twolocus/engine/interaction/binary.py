"""Likelihood-ratio tests of a binary trait, and their parametric bootstrap."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from twolocus.engine import spans
from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.binomial import BinomialFit, BinomialRows, oversampling_of
from twolocus.engine.data.loading import Observations
from twolocus.engine.interaction.design import CellLayout, Hypothesis
from twolocus.engine.interaction.estimates import Fitted
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import EffectTest
from twolocus.engine.links import Link

FEWEST_EXPECTED = 10
"""χ² is trusted when each cell expects this many of either outcome for each d.f. that rests on it."""

FEWEST_PER_PARAMETER = 20
"""With covariates, it also needs this many of the rarer outcome for each parameter of the full model."""

MOST_SIMULATED_ROWS = 5000
SCORE_BINS = 16

BOUNDARY = 1e-4
"""Under the identity link, a row this near 0 or 1, as a share of the average row, is held there."""


@dataclass(frozen=True)
class BinaryTrait:
    rows: BinomialRows

    def null(self, hypothesis: Hypothesis) -> Floats:
        """The parameters to simulate from.

        The plain fit of a sparse table is too extreme, and its replicates vary too little. So the cells get
        half an affected and half an unaffected sample for each parameter, shared out as in Firth's method.
        """
        rows = self.rows
        counts = rows.by_cell(rows.totals)
        extra = (spans.leverages(hypothesis.reduced, counts) / counts)[rows.cells] * rows.totals
        shrunk = replace(rows, affected=rows.affected + extra / 2, totals=rows.totals + extra)
        return shrunk.fit(hypothesis.reduced).parameters

    def simulate(
        self, hypothesis: Hypothesis, null: Floats, random: np.random.Generator, count: int
    ) -> Floats:
        rows = self.rows
        outcomes = random.binomial(rows.totals.astype(np.int64), rows.chances(null), (count, len(rows.cells)))
        return rows.likelihood_ratios(outcomes.astype(np.float64), hypothesis.reduced, hypothesis.full, null)


def few_events(affected: float, size: float, parameters: int) -> bool:
    return min(affected, size - affected) < FEWEST_PER_PARAMETER * parameters


def pools_samples(affected: float, size: float, width: int, link: Link) -> bool:
    """Whether replicates may pool the samples of one cell that have a like covariate score.

    In a large sample the covariates' slopes are as good as known, and only sparse cells keep χ² from holding.
    """
    return (
        width > 0
        and size > MOST_SIMULATED_ROWS
        and link != "identity"
        and not few_events(affected, size, width + 1)
    )


def alike_samples(data: Observations, layout: CellLayout) -> tuple[Ints, Ints]:
    """The first sample of each group that shares a cell and its covariates, and each sample's group.

    The identity link takes ten times the passes of the others, so there such a group is worth making one row.
    """
    patterns = np.ascontiguousarray(np.column_stack([layout.cell_of_row, data.covariates]))
    whole_rows = patterns.view(f"V{patterns[0].nbytes}").ravel()
    return np.unique(whole_rows, return_index=True, return_inverse=True)[1:]


class BinaryFits:
    """The models of one binary trait, each fitted once."""

    def __init__(self, rows: BinomialRows, layout: CellLayout, margins_fixed: bool = False) -> None:
        """`margins_fixed` says that the numbers of cases and controls were set, with the prevalence known."""
        self.rows, self.layout, self.margins_fixed = rows, layout, margins_fixed
        self._fits: dict[bytes, BinomialFit] = {}
        self._informations: dict[bytes, Floats] = {}

    @classmethod
    def of(cls, data: Observations, layout: CellLayout, request: InteractionTestRequest) -> "BinaryFits":
        oversampling = 1.0
        if request.prevalence is not None:
            oversampling = oversampling_of(data.values.sum() / layout.counts.sum(), request.prevalence)
        rows = BinomialRows.of_table(
            layout.sums(data.values), layout.counts, request.binary_link, oversampling
        )
        if layout.covariates.varying.size:
            cells, covariates = layout.cell_of_row, layout.covariates.varying
            affected, totals = data.values, np.ones(len(data.values))
            if request.binary_link == "identity":
                first, groups = alike_samples(data, layout)
                cells, covariates = cells[first], covariates[first]
                affected, totals = (
                    np.bincount(groups, each).astype(np.float64) for each in (affected, totals)
                )
            rows = BinomialRows(cells, covariates, affected, totals, request.binary_link, oversampling)
        return cls(rows, layout, margins_fixed=request.prevalence is not None)

    def under(self, link: Link) -> "BinaryFits":
        return self if link == self.rows.link else BinaryFits(replace(self.rows, link=link), self.layout)

    def compare(self, hypothesis: Hypothesis) -> EffectTest:
        if hypothesis.df == 0:
            return EffectTest(name=hypothesis.name, df=0)
        return EffectTest.asymptotic(hypothesis.name, hypothesis.df, self.resampled_statistic(hypothesis))

    def resampled_statistic(self, hypothesis: Hypothesis) -> float:
        return max(self._fit(hypothesis.reduced).deviance - self._fit(hypothesis.full).deviance, 0.0)

    def needs_resampling(self, hypothesis: Hypothesis) -> bool:
        """Whether χ² might not hold its level."""
        rows = self.rows
        width = rows.covariates.shape[1]
        if width and few_events(rows.affected.sum(), rows.totals.sum(), hypothesis.full.shape[1] + width):
            return True
        parameters = self._fit(hypothesis.reduced).parameters
        if rows.link == "identity" and self._held(parameters).any():
            return True
        chances = rows.chances(parameters)
        # The binomial variance: near the count of the rarer outcome, and half of it at even odds.
        variances = np.maximum(rows.by_cell(rows.totals * chances * (1 - chances)), 1e-9)
        shares = spans.leverages(hypothesis.full, variances) - spans.leverages(hypothesis.reduced, variances)
        return bool((variances < FEWEST_EXPECTED * shares).any())

    def for_resampling(self) -> BinaryTrait:
        rows, cell_count = self.rows, len(self.layout.counts)
        if not pools_samples(rows.affected.sum(), rows.totals.sum(), rows.covariates.shape[1], rows.link):
            return BinaryTrait(rows)
        scores = rows.covariates @ self._fit(np.eye(cell_count)).parameters[cell_count:]
        # A covariate that separates the outcomes gives scores without bound.
        scores = np.clip(scores - np.median(scores), -8, 8)
        edges = np.quantile(scores, np.linspace(0, 1, SCORE_BINS + 1)[1:-1])
        groups = rows.cells * SCORE_BINS + np.searchsorted(edges, scores)
        used = np.flatnonzero(np.bincount(groups))
        totals, affected, sums = (
            np.bincount(groups, values)[used].astype(np.float64)
            for values in (rows.totals, rows.affected, scores)
        )
        score = (sums / totals)[:, None] / 8
        return BinaryTrait(
            BinomialRows(used // SCORE_BINS, score, affected, totals, rows.link, rows.oversampling)
        )

    def fitted(self, basis: Floats) -> Fitted:
        rows, parameters = self.rows, self._fit(basis).parameters
        on_boundary = np.zeros(len(parameters), dtype=np.bool_)
        if rows.link == "identity":
            held = self._held(parameters)
            # A limit on one free cell touches that cell alone. Any other limit ties all the parameters.
            on_boundary[:] = held if len(held) == basis.shape[1] == len(parameters) else held.any()

        free = self._free(basis)
        amounts, directions = np.linalg.eigh(free.T @ self._information(basis) @ free)
        directions = free @ directions
        informed = amounts > (0 if rows.link == "identity" else max(1e-6, 1e-11 * amounts[-1]))
        covariance = (directions[:, informed] / amounts[informed]) @ directions[:, informed].T
        if self.margins_fixed:
            # Chance had no say in the ratio of cases to controls (Scott and Wild, 1997).
            gains = rows.weights(parameters)[1]
            shift = covariance @ np.concatenate([rows.by_cell(gains), gains @ rows.covariates])
            cases, controls = rows.affected.sum(), (rows.totals - rows.affected).sum()
            covariance -= (1 / cases + 1 / controls) * np.outer(shift, shift)
        return Fitted(parameters, covariance, directions[:, ~informed], on_boundary)

    def smoothed(self) -> Fitted:
        """The saturated logit fit, with half a sample of each outcome added to every cell."""
        rows = self.rows
        extra = rows.totals / self.layout.counts[rows.cells]
        padded = replace(rows, affected=rows.affected + extra / 2, totals=rows.totals + extra, link="logit")
        return BinaryFits(padded, self.layout, self.margins_fixed).fitted(np.eye(len(self.layout.counts)))

    def _held(self, parameters: Floats) -> Flags:
        rows = self.rows
        chances = rows.chances(parameters)
        average = rows.affected.sum() / rows.totals.sum()
        at_zero = (rows.affected == 0) & (chances < BOUNDARY * average)
        at_one = (rows.affected == rows.totals) & (1 - chances < BOUNDARY * (1 - average))
        return np.asarray(at_zero | at_one)

    def _fit(self, basis: Floats) -> BinomialFit:
        key = basis.tobytes()
        if key not in self._fits:
            self._fits[key] = self.rows.fit(basis, self._start(basis))
        return self._fits[key]

    def _start(self, basis: Floats) -> Floats | None:
        """The saturated fit, projected onto a smaller model, saves half the passes over the samples."""
        saturated = np.eye(len(basis))
        if (
            not self.layout.covariates.varying.size
            or self.rows.link == "identity"
            or basis.shape == saturated.shape
        ):
            return None
        information, free = self._information(saturated), self._free(basis)
        if np.linalg.eigvalsh(information)[0] < 1e-2:
            return None
        pull = free.T @ information @ self._fit(saturated).parameters
        return np.asarray(free @ np.linalg.solve(free.T @ information @ free, pull))

    def _information(self, basis: Floats) -> Floats:
        key = basis.tobytes()
        if key not in self._informations:
            rows, parameters = self.rows, self._fit(basis).parameters
            weights = rows.weights(parameters)[0]
            if rows.link == "identity":
                weights = np.where(self._held(parameters), rows.totals, weights)
            self._informations[key] = rows.information(weights)
        return self._informations[key]

    def _free(self, basis: Floats) -> Floats:
        return np.asarray(linalg.block_diag(basis, np.eye(self.rows.covariates.shape[1])))
