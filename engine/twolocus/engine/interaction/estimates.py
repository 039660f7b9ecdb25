"""From a fitted model to named estimates, leaving out whatever the data do not determine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from twolocus.engine import spans
from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.interaction.design import CellLayout, EffectColumns
from twolocus.engine.interaction.result import EffectEstimate, Interval

NEGLIGIBLE = 1e-7


@dataclass(frozen=True)
class Fitted:
    parameters: Floats
    """Each cell's predictor, then the slope of each varying covariate."""
    covariance: Floats | None
    unbounded: Floats
    """As columns, the directions in which separation lets the parameters run off."""
    on_boundary: Flags
    """Parameters held at a limit, where the usual standard error means nothing."""
    residual_df: int | None = None
    robust_covariance: Floats | None = None

    def finite(self, contrasts: Floats) -> Flags:
        drift = np.linalg.norm(contrasts @ self.unbounded, axis=1)
        return np.asarray(drift <= NEGLIGIBLE * np.linalg.norm(contrasts, axis=1))

    def estimate(
        self, contrasts: Floats, confidence: float, identified: Flags | bool = True
    ) -> list[Interval]:
        """Each row of `contrasts` is a combination of the parameters."""
        known = self.finite(contrasts) & identified
        sizes = np.linalg.norm(contrasts, axis=1)
        regular = np.linalg.norm(contrasts[:, self.on_boundary], axis=1) <= NEGLIGIBLE * sizes
        tail = (1 + confidence) / 2
        critical = special.stdtrit(self.residual_df, tail) if self.residual_df else special.ndtri(tail)
        errors = _standard_errors(contrasts, self.covariance)
        robust_errors = _standard_errors(contrasts, self.robust_covariance)

        intervals = []
        for index, value in enumerate((contrasts @ self.parameters).tolist()):
            if known[index] and regular[index] and (error := errors[index]):
                limits = {"lower": value - critical * error, "upper": value + critical * error}
                intervals.append(
                    Interval(
                        estimate=value,
                        standard_error=error,
                        standard_error_robust=robust_errors[index],
                        **limits,
                    )
                )
            else:
                intervals.append(Interval(estimate=value if known[index] else None))
        return intervals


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
    """The fit must be that of the model which `columns` span."""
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
    named = zip([*columns, *covariate_names], fitted.estimate(contrasts, confidence, identified), strict=True)
    estimates = [EffectEstimate(name=name, **dict(interval)) for name, interval in named]

    effects = estimates[: len(columns)]
    regular = contrasts[[index for index, effect in enumerate(effects) if effect.standard_error]]
    covariance = np.empty((0, 0)) if fitted.covariance is None else regular @ fitted.covariance @ regular.T
    return Coefficients(effects, estimates[len(columns) :], covariance, identified[: len(columns)])


def against_reference(fitted: Fitted, layout: CellLayout) -> Floats:
    """The contrast of each cell with the commonest."""
    contrasts = np.eye(len(layout.counts), len(fitted.parameters))
    contrasts[:, layout.reference] -= 1
    return contrasts


def _standard_errors(contrasts: Floats, covariance: Floats | None) -> Sequence[float | None]:
    if covariance is None:
        return [None] * len(contrasts)
    variances = ((contrasts @ covariance) * contrasts).sum(axis=1)
    return np.sqrt(np.maximum(variances, 0)).tolist()  # type: ignore[no-any-return]
