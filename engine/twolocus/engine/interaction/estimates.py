"""From a fitted model to named estimates, leaving out whatever the data do not determine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from twolocus.engine import spans
from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.interaction.design import CellLayout, EffectColumns
from twolocus.engine.interaction.result import EffectEstimate, Interval

NEGLIGIBLE = 1e-7


@dataclass(frozen=True)
class RowNoise:
    """How the parameters' errors come from independent rows whose variances are estimates."""

    influence: Floats
    variances: Floats
    dfs: Floats | None
    """Each variance's, unless they are one and the same."""
    residual_df: int

    def degrees_of_freedom(self, contrasts: Floats) -> Floats:
        """Satterthwaite's."""
        most = np.full(len(contrasts), float(max(self.residual_df, 1)))
        if self.dfs is None:
            return most
        parts = (contrasts @ self.influence) ** 2 * self.variances
        shares = parts / parts.sum(axis=1, keepdims=True).clip(1e-300)
        return np.asarray(np.minimum(1 / (shares**2 / self.dfs).sum(axis=1).clip(1e-300), most))


@dataclass(frozen=True)
class Fitted:
    parameters: Floats
    """Each cell's predictor, then the slope of each varying covariate."""
    covariance: Floats | None
    unbounded: Floats
    """As columns, the directions in which separation lets the parameters run off."""
    on_boundary: Flags
    """Parameters held at a limit, where the usual standard error means nothing."""
    noise: RowNoise | None = None
    padded: bool = False
    """Some cell has one outcome only, and got half a sample of another to keep its estimate finite."""
    unshrunk: Floats | None = None
    """The parameters as fitted, if they have been shrunk because a scan picked the pair."""

    @classmethod
    def regular(
        cls, parameters: Floats, covariance: Floats | None, noise: RowNoise | None = None
    ) -> "Fitted":
        count = len(parameters)
        return cls(parameters, covariance, np.empty((count, 0)), np.zeros(count, dtype=np.bool_), noise)

    @classmethod
    def of_information(cls, parameters: Floats, information: Floats, free: Floats, least: float) -> "Fitted":
        """`free` spans the model. A direction with less information than `least` is unbounded."""
        amounts, directions = np.linalg.eigh(free.T @ information @ free)
        directions, informed = free @ directions, amounts > (least and max(least, 1e-11 * amounts[-1]))
        covariance = (directions[:, informed] / amounts[informed]) @ directions[:, informed].T
        return replace(cls.regular(parameters, covariance), unbounded=directions[:, ~informed])

    @property
    def versions(self) -> list[Floats]:
        """An interval covers those about each of these."""
        return [self.parameters] if self.unshrunk is None else [self.parameters, self.unshrunk]

    def finite(self, contrasts: Floats) -> Flags:
        drift = np.linalg.norm(contrasts @ self.unbounded, axis=1)
        return np.asarray(drift <= NEGLIGIBLE * np.linalg.norm(contrasts, axis=1))

    def degrees_of_freedom(self, contrasts: Floats) -> Floats:
        return self.noise.degrees_of_freedom(contrasts) if self.noise else np.full(len(contrasts), np.inf)

    def estimate(
        self, contrasts: Floats, confidence: float, identified: Flags | bool = True
    ) -> list[Interval]:
        """Each row of `contrasts` is a combination of the parameters."""
        known, values = self.finite(contrasts) & identified, np.array(self.versions) @ contrasts.T
        sizes, errors = np.linalg.norm(contrasts, axis=1), np.zeros(len(contrasts))
        regular = np.linalg.norm(contrasts[:, self.on_boundary], axis=1) <= NEGLIGIBLE * sizes
        if self.covariance is not None:
            errors = np.sqrt(np.maximum(((contrasts @ self.covariance) * contrasts).sum(axis=1), 0))
        margins = errors * special.stdtrit(self.degrees_of_freedom(contrasts), (1 + confidence) / 2)
        robust = self.noise is not None and self.noise.dfs is not None
        return [
            Interval(
                estimate=value[0],
                standard_error=error,
                standard_error_robust=error if robust else None,
                lower=value.min() - margin,
                upper=value.max() + margin,
            )
            if is_known and is_regular and error
            else Interval(estimate=value[0] if is_known else None)
            for value, error, margin, is_known, is_regular in zip(
                values.T, errors, margins, known, regular, strict=True
            )
        ]


@dataclass(frozen=True)
class Working:
    """The weighted linear model that stands for a likelihood near one fit. Its trait is `predictors + steps`."""

    predictors: Floats
    steps: Floats
    weights: Floats
    chances: Floats | None = None
    """Of being affected, for a binary trait."""


@dataclass(frozen=True)
class Coefficients:
    effects: list[EffectEstimate]
    covariates: list[EffectEstimate]
    covariance: Floats
    """Among the effects that have a standard error."""
    identified: Flags
    """The effects that the occupied cells determine, whether or not separation makes them infinite."""


def coefficients(
    fitted: Fitted,
    columns: EffectColumns,
    layout: CellLayout,
    covariate_names: Sequence[str],
    confidence: float,
) -> Coefficients:
    """The fit must be that of the model which `columns` span. Covariates past the named ones are not reported."""
    design = np.column_stack([*columns.values(), layout.covariates.confounded])
    sizes = spans.column_sizes(design)
    scaled = design / sizes
    inverse = np.linalg.pinv(scaled, rcond=spans.RANK_TOLERANCE)
    slopes = np.eye(layout.covariates.varying.shape[1])

    # From the coefficients of the scaled design, and the varying slopes, to the effects and covariates.
    wanted = linalg.block_diag(np.eye(len(columns)), layout.covariates.to_covariates) / [
        *sizes,
        *np.diag(slopes),
    ]
    lengths = np.abs(wanted).max(axis=1)
    lost = wanted - wanted @ linalg.block_diag(inverse @ scaled, slopes)
    identified = np.abs(lost).max(axis=1) <= 1e-6 * lengths
    contrasts = wanted @ linalg.block_diag(inverse, slopes)
    named = zip(
        [*columns, *covariate_names], fitted.estimate(contrasts, confidence, identified), strict=False
    )
    estimates = [EffectEstimate(name=name, **dict(interval)) for name, interval in named]

    effects = estimates[: len(columns)]
    regular = contrasts[[index for index, effect in enumerate(effects) if effect.standard_error]]
    covariance = np.empty((0, 0)) if fitted.covariance is None else regular @ fitted.covariance @ regular.T
    return Coefficients(effects, estimates[len(columns) :], covariance, identified[: len(columns)])


def against_reference(fitted: Fitted, layout: CellLayout) -> Floats:
    """The contrast of each cell with the reference cell."""
    contrasts = np.eye(len(layout.counts), len(fitted.parameters))
    contrasts[:, layout.reference] -= 1
    return contrasts
