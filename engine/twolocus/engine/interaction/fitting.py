"""The kind of fit that suits a trait and its samples."""

from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.data.observations import Observations
from twolocus.engine.interaction.binary import BinaryFits
from twolocus.engine.interaction.design import CellLayout
from twolocus.engine.interaction.likelihood import LikelihoodFits
from twolocus.engine.interaction.quantitative import QuantitativeTrait
from twolocus.engine.interaction.related import RelatedFits, RelatedUntypedFits
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.rows import LinearRows, Reduction
from twolocus.engine.interaction.untyped_binary import UntypedBinaryFits
from twolocus.engine.mixed import INDEPENDENT, Correlation

Fits = BinaryFits | LikelihoodFits | QuantitativeTrait | RelatedFits | RelatedUntypedFits


@dataclass(frozen=True)
class Fitter:
    """Fits some samples' trait on any scale. What the scales share is worked out once."""

    data: Observations
    layout: CellLayout
    request: InteractionTestRequest
    correlation: Correlation
    units: Ints | None = None
    reduction: Reduction | None = None

    @classmethod
    def of(cls, data: Observations, layout: CellLayout, request: InteractionTestRequest) -> "Fitter":
        """For unrelated samples."""
        return cls(data, layout, request, INDEPENDENT)._with_reduction()

    def for_relatives(self, additive: Floats) -> "Fitter":
        """`additive` is a model that is sure to have a stable fit. If the errors prove independent, nothing changes."""
        if not (data := self.data).relatedness:
            return self
        design = self.layout.design()
        values, fits = data.values, self.on_link("logit") if data.binary else self.fits()
        if candidates := self.layout.candidates:
            assert isinstance(fits, UntypedBinaryFits | LikelihoodFits)
            weights, scores = fits.posterior()
            design, values = candidates.sums(weights[:, None] * design), candidates.sums(weights * scores)
            correlation = Correlation.fit(data.relatedness, design, values)
            return replace(self, correlation=correlation) if correlation else self
        if isinstance(fits, BinaryFits | LikelihoodFits):
            working = fits.working(additive, data.values)
            root = np.sqrt(working.weights)
            design, values = root[:, None] * design, root * working.steps
        if not (correlation := Correlation.fit(data.relatedness, design, values)):
            return self
        units = data.relatedness.units(data.a.codes if data.gradient else self.layout.cell_of_row)
        return replace(self, correlation=correlation, units=units)._with_reduction()

    def fits(self) -> Fits:
        return (
            self.on_link(self.request.binary_link) if self.data.binary else self.of_values(self.data.values)
        )

    def on_link(self, link: str) -> Fits:
        kind = UntypedBinaryFits if self.layout.candidates else BinaryFits
        return self._related(
            kind.of(self.data, self.layout, self.request.model_copy(update={"link": link})), self.data.values
        )

    def of_values(self, values: Floats) -> Fits:
        data = self.data
        if data.censoring is not None or self.layout.candidates:
            sides = np.zeros(len(values), np.int64) if data.censoring is None else data.censoring
            return self._related(LikelihoodFits(values, sides, self.layout), values)
        if self.reduction:
            return QuantitativeTrait(self.reduction.rows(values), data.gradient is not None)
        assert data.sizes is not None
        return QuantitativeTrait(LinearRows.of_summaries(self.layout, values, data.sizes, data.squares))

    def _related(self, fits: BinaryFits | LikelihoodFits, values: Floats) -> Fits:
        if self.correlation and self.layout.candidates:
            assert isinstance(fits, UntypedBinaryFits | LikelihoodFits)
            return RelatedUntypedFits(fits, self.correlation)
        return fits if self.units is None else RelatedFits(fits, values, self.correlation, self.units)

    def _with_reduction(self) -> "Fitter":
        data = self.data
        if data.binary or data.sizes is not None or data.censoring is not None or self.layout.candidates:
            return self
        return replace(self, reduction=Reduction(self.layout, self.correlation, self.units))
