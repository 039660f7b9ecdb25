"""Likelihood-ratio tests of a binary trait, and their parametric bootstrap."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from twolocus.engine import spans
from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.binomial import BinomialFit, BinomialRows, oversampling_of
from twolocus.engine.data.observations import Observations
from twolocus.engine.interaction.design import CellLayout, Hypothesis
from twolocus.engine.interaction.estimates import Fitted, Working
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import EffectTest
from twolocus.engine.links import Scale

FEWEST_EXPECTED = 10
"""χ² is trusted when each cell expects this many of either outcome for each d.f. that rests on it."""

FEWEST_PER_PARAMETER = 20
"""With covariates, it also needs this many of the rarer outcome for each parameter of the full model."""

MOST_SIMULATED_ROWS = 1000
FEWEST_FOR_POOLING = 4
"""Of the rarer outcome, for each covariate."""
SCORE_BINS = 16

NEXT_TO_NONE = 0.05
"""In samples, which can be fractions where genotypes are unknown."""

BOUNDARY = 1e-4
"""Under the identity link, a row this near 0 or 1, as a share of the average row, is held there."""


@dataclass(frozen=True)
class BinaryTrait:
    rows: BinomialRows

    def null(self, hypothesis: Hypothesis) -> Floats:
        """The parameters to simulate from."""
        return _shrunk_fit(self.rows, hypothesis.reduced)

    def simulate(
        self, hypothesis: Hypothesis, null: Floats, random: np.random.Generator, count: int
    ) -> Floats:
        rows = self.rows
        outcomes = random.binomial(rows.totals.astype(np.int64), rows.chances(null), (count, len(rows.cells)))
        return rows.likelihood_ratios(outcomes.astype(np.float64), hypothesis.reduced, hypothesis.full, null)


def _shrunk_fit(rows: BinomialRows, basis: Floats) -> Floats:
    """The plain fit of a sparse table is too extreme, and its replicates would vary too little.

    So the cells get half an affected and half an unaffected sample for each parameter, shared out as in Firth's method.
    """
    return padded(rows, spans.leverages(basis, rows.by_cell(rows.totals))).fit(basis).parameters


def padded(rows: BinomialRows, extra: Floats) -> BinomialRows:
    """With so many more samples in each cell, half of them affected."""
    of_rows = (extra / rows.by_cell(rows.totals))[rows.cells] * rows.totals
    return replace(rows, affected=rows.affected + of_rows / 2, totals=rows.totals + of_rows)


def few_events(affected: float, size: float, parameters: int) -> bool:
    return min(affected, size - affected) < FEWEST_PER_PARAMETER * parameters


def pools_samples(affected: float, size: float, width: int, link: Scale) -> bool:
    """Whether replicates may pool the samples of one cell that have a like covariate score.

    In a large sample the covariates' slopes are as good as known, and only sparse cells keep χ² from holding.
    """
    return (
        width > 0
        and size > MOST_SIMULATED_ROWS
        and link != "identity"
        and min(affected, size - affected) >= FEWEST_FOR_POOLING * width
    )


def alike_samples(data: Observations, layout: CellLayout) -> tuple[Ints, Ints]:
    """The first sample of each group that shares a cell and its covariates, and each sample's group.

    The identity link takes ten times the passes of the others, so there such a group is worth making one row.
    """
    if layout.blend is not None:
        return np.arange(len(data.values)), np.arange(len(data.values))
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
    def of(cls, data: Observations, layout: CellLayout, request: InteractionTestRequest) -> Self:
        oversampling = 1.0
        if request.prevalence is not None:
            oversampling = oversampling_of(
                layout.sums(data.values).sum() / layout.counts.sum(), request.prevalence
            )
        rows = BinomialRows.of_table(
            layout.sums(data.values), layout.counts, request.binary_link, oversampling
        )
        if layout.covariates.varying.size or layout.blend is not None or layout.candidates:
            cells, covariates = layout.cell_of_row, layout.covariates.varying
            affected, totals = data.values, np.ones(len(data.values))
            if request.binary_link == "identity" and not layout.candidates:
                first, groups = alike_samples(data, layout)
                cells, covariates = cells[first], covariates[first]
                affected, totals = (
                    np.bincount(groups, each).astype(np.float64) for each in (affected, totals)
                )
            rows = BinomialRows(
                cells, covariates, affected, totals, request.binary_link, oversampling, layout.blend
            )
        return cls(rows, layout, margins_fixed=request.prevalence is not None)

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
        sizes = rows.affected.sum(), rows.totals.sum(), rows.covariates.shape[1]
        if rows.blend is not None or not pools_samples(*sizes, rows.link):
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
        fitted, rows = self._fitted(basis), self.rows
        affected = rows.by_cell(rows.affected)
        pure = np.minimum(affected, rows.by_cell(rows.totals) - affected) < NEXT_TO_NONE
        infinite = pure & ~fitted.finite(np.eye(len(basis), len(fitted.parameters)))
        if not infinite.any():
            return fitted
        return replace(self._with_padding(infinite.astype(np.float64))._fitted(basis), padded=True)

    def _with_padding(self, extra: Floats) -> "BinaryFits":
        return BinaryFits(padded(self.rows, extra), self.layout, self.margins_fixed)

    def _rows_of(self, basis: Floats) -> BinomialRows:
        """Those of one model's fit."""
        return self.rows

    def working(self, basis: Floats, affected: Floats) -> Working:
        rows, layout = self.rows, self.layout
        samples = replace(
            rows,
            cells=layout.cell_of_row,
            covariates=layout.covariates.varying,
            affected=affected,
            totals=np.ones(len(affected)),
        )
        parameters = _shrunk_fit(rows, basis)
        (weights, gains), chances = samples.weights(parameters), samples.chances(parameters)
        steps = (affected - chances) / np.maximum(gains, 1e-8)
        typical = np.median(weights)
        return Working(samples.predictors(parameters), steps, weights.clip(1e-8, 1e3 * typical + 1), chances)

    def _fitted(self, basis: Floats) -> Fitted:
        rows, parameters = self.rows, self._fit(basis).parameters
        least = 0 if rows.link == "identity" else 1e-6
        fitted = Fitted.of_information(
            parameters, self._information(basis), self.layout.with_slopes(basis), least
        )
        if rows.link == "identity":
            held = self._held(parameters)
            # A limit on one free cell touches that cell alone. Any other limit ties all the parameters.
            fitted.on_boundary[:] = held if len(held) == basis.shape[1] == len(parameters) else held.any()
        if self.margins_fixed and (covariance := fitted.covariance) is not None:
            # Chance had no say in the ratio of cases to controls (Scott and Wild, 1997).
            gains = rows.weights(parameters)[1]
            of_cells = rows.by_cell(gains) if rows.blend is None else gains @ rows.blend
            shift = covariance @ np.concatenate([of_cells, gains @ rows.covariates])
            cases, controls = rows.affected.sum(), (rows.totals - rows.affected).sum()
            covariance -= (1 / cases + 1 / controls) * np.outer(shift, shift)
        return fitted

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
        information, free = self._information(saturated), self.layout.with_slopes(basis)
        if np.linalg.eigvalsh(information)[0] < 1e-2:
            return None
        pull = free.T @ information @ self._fit(saturated).parameters
        return np.asarray(free @ np.linalg.solve(free.T @ information @ free, pull))

    def _information(self, basis: Floats) -> Floats:
        key = basis.tobytes()
        if key not in self._informations:
            rows, parameters = self._rows_of(basis), self._fit(basis).parameters
            weights = rows.weights(parameters)[0]
            if rows.link == "identity":
                weights = np.where(self._held(parameters), rows.totals, weights)
            self._informations[key] = rows.information(weights)
        return self._informations[key]
