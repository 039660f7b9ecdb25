"""Likelihood-ratio tests of a binary trait where some genotypes are unknown, by EM."""

from dataclasses import replace

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.binomial import BinomialFit, BinomialRows
from twolocus.engine.interaction.binary import BinaryFits, BinaryTrait, padded
from twolocus.engine.interaction.candidates import at_least_a_share, without_nuisance
from twolocus.engine.interaction.design import CellLayout, Hypothesis

MOST_STEPS = 2000
TOLERANCE = 1e-7
LEAST_WEIGHT = 1e-10
AS_GOOD_AS_CALLED = 0.7


class UntypedBinaryFits(BinaryFits):
    """Its `rows` are the candidates, each with a total of 1."""

    def __init__(
        self,
        rows: BinomialRows,
        layout: CellLayout,
        margins_fixed: bool = False,
        padding: Floats | None = None,
    ) -> None:
        assert layout.candidates
        self._candidates, self._unweighted, self._padding = layout.candidates, rows, padding
        self._weighed: dict[bytes, tuple[Floats, Floats]] = {}
        super().__init__(self._weighted(layout.candidates.weights), layout, margins_fixed)

    def posterior(self) -> tuple[Floats, Floats]:
        """Each row's weight and its score, under the saturated model."""
        parameters = self._fit(saturated := self.layout.saturated).parameters
        return self._weighed[saturated.tobytes()][0], self._scores(parameters)

    def needs_resampling(self, hypothesis: Hypothesis) -> bool:
        return self._stand_in().needs_resampling(hypothesis)

    def for_resampling(self) -> BinaryTrait:
        return self._stand_in().for_resampling()

    def _stand_in(self) -> BinaryFits:
        """The samples whose genotypes are as good as known. Their likelihood ratio is about as far from χ² as that of all."""
        rows, weights = self._unweighted, self._candidates.weights
        kept = weights > AS_GOOD_AS_CALLED
        kept[np.lexsort((weights, rows.cells))[np.cumsum(np.bincount(rows.cells)) - 1]] = True
        cells, affected, totals = rows.cells[kept], rows.affected[kept], rows.totals[kept]
        blend = None if rows.blend is None else rows.blend[kept]
        rows = BinomialRows(
            cells, rows.covariates[kept], affected, totals, rows.link, rows.oversampling, blend
        )
        layout = replace(
            self.layout,
            counts=rows.by_cell(totals),
            covariates=replace(self.layout.covariates, varying=rows.covariates),
        )
        return BinaryFits(rows.pooled(), layout)

    def _with_padding(self, extra: Floats) -> BinaryFits:
        return UntypedBinaryFits(self._unweighted, self.layout, self.margins_fixed, extra)

    def _weighted(self, weights: Floats) -> BinomialRows:
        weights = np.maximum(weights, LEAST_WEIGHT)
        rows = replace(self._unweighted, affected=self._unweighted.affected * weights, totals=weights)
        return rows if self._padding is None else padded(rows, self._padding)

    def _fit(self, basis: Floats) -> BinomialFit:
        if (key := basis.tobytes()) in self._fits:
            return self._fits[key]
        candidates, affected = self._candidates, self._unweighted.affected
        weights, frequencies = candidates.weights, np.zeros(candidates.parameter_count)
        parameters, deviance = None, np.inf
        for _ in range(MOST_STEPS):
            parameters = self._weighted(weights).pooled().fit(basis, parameters).parameters
            chances = self._unweighted.chances(parameters)
            logs = np.log(np.where(affected, chances, 1 - chances).clip(1e-300))
            whole, weights, frequencies = candidates.step(logs, frequencies)
            before, deviance = deviance, -2 * whole
            if abs(before - deviance) < TOLERANCE:
                break
        assert parameters is not None
        self._fits[key], self._weighed[key] = BinomialFit(parameters, deviance), (weights, frequencies)
        return self._fits[key]

    def _information(self, basis: Floats) -> Floats:
        complete, parameters = super()._information(basis), self._fit(basis).parameters
        weights, frequencies = self._weighed[basis.tobytes()]
        scores = self.layout.design() * self._scores(parameters)[:, None]
        observed = without_nuisance(
            self._candidates.information(complete, scores, weights, frequencies), len(complete)
        )
        return at_least_a_share(observed, complete)

    def _rows_of(self, basis: Floats) -> BinomialRows:
        self._fit(basis)
        return self._weighted(self._weighed[basis.tobytes()][0])

    def _scores(self, parameters: Floats) -> Floats:
        rows = self._unweighted
        informations, gains = rows.weights(parameters)
        scores = (rows.affected - rows.chances(parameters)) * informations / np.maximum(gains, 1e-300)
        return np.asarray(np.where(self._held(parameters), 0, scores) if rows.link == "identity" else scores)
