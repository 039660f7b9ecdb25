"""Generalised least squares over studies, with fixed or random effects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from twolocus.engine.arrays import Flags, Floats

NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Evidence:
    """`values` is `design` times the effects, plus independent errors with a variance of 1."""

    design: Floats
    values: Floats

    @classmethod
    def of(cls, design: Floats, estimates: Floats, covariance: Floats) -> "Evidence":
        """A combination of estimates that has no variance, but for rounding, repeats the others."""
        errors = np.sqrt(np.diag(covariance))
        variances, directions = np.linalg.eigh(covariance / np.outer(errors, errors))
        kept = variances > max(NEGLIGIBLE, -10 * variances[0])
        whitening = (directions[:, kept] / np.sqrt(variances[kept])).T / errors
        return cls(whitening @ design, whitening @ estimates)

    @classmethod
    def together(cls, parts: Sequence["Evidence"]) -> "Evidence":
        return cls(
            np.vstack([each.design for each in parts]), np.concatenate([each.values for each in parts])
        )

    def about(self, wanted: Floats, unknown: Floats) -> "Evidence":
        """On the coefficients of the `wanted` columns of effects, whatever those of the `unknown` ones are."""
        size, design = float(np.linalg.norm(self.design)), self.design @ wanted
        others = _range_of(self.design @ unknown, size)
        rows = _range_of(design - others @ (others.T @ design), size).T
        return Evidence(rows @ design, rows @ self.values)

    def reduced(self) -> "Evidence":
        """With no more rows than it takes. The squares of their values are the χ² of no effect."""
        return self.about(np.eye(self.design.shape[1]), np.empty((self.design.shape[1], 0)))

    @property
    def df(self) -> int:
        return len(self.values)

    @property
    def squares(self) -> float:
        return float(self.values @ self.values)

    def solved(self) -> tuple[Floats, Floats, Flags]:
        """The estimates, their covariance, and which of them are determined."""
        own = self.reduced()
        inverse = np.linalg.pinv(own.design, rcond=0)
        return inverse @ own.values, inverse @ inverse.T, np.diag(inverse @ own.design) > 1 - 1e-7


def _range_of(matrix: Floats, size: float) -> Floats:
    directions, lengths, _ = np.linalg.svd(matrix, full_matrices=False)
    return directions[:, lengths > NEGLIGIBLE * size]


def disagreement(parts: Sequence[Evidence]) -> tuple[float, int]:
    """Cochran's Q, and its d.f."""
    whole = Evidence.together(parts)
    common = whole.reduced()
    return max(whole.squares - common.squares, 0.0), whole.df - common.df


@dataclass(frozen=True)
class RandomEffects:
    """Each study's effects scatter about the pooled ones, with a covariance of `variance` times a given shape."""

    variance: float
    evidence: Evidence
    """Reduced, and weighed for that scatter as Knapp and Hartung (2003) do, but never less than the model says."""
    residual_df: int

    @classmethod
    def of(cls, parts: Sequence[Evidence], shape: Floats) -> "RandomEffects | None":
        """By restricted maximum likelihood. None if no two studies speak of the same effect."""
        if not (residual_df := disagreement(parts)[1]):
            return None
        axes = [np.linalg.eigh(each.design @ shape @ each.design.T) for each in parts]
        spreads = np.concatenate([values.clip(0) for values, _ in axes])
        whole = Evidence.together(
            [
                Evidence(turn.T @ each.design, turn.T @ each.values)
                for each, (_, turn) in zip(parts, axes, strict=True)
            ]
        )
        columns = _range_of(whole.design, float(np.linalg.norm(whole.design)))

        def fit(variance: float) -> tuple[float, float]:
            weights = 1 / (1 + variance * spreads)
            information, scores = (columns.T * weights) @ columns, columns.T @ (weights * whole.values)
            misfit = weights @ whole.values**2 - scores @ np.linalg.solve(information, scores)
            return float(misfit - np.log(weights).sum() + np.linalg.slogdet(information)[1]), float(misfit)

        # The likelihood can have two peaks, so a grid comes first.
        grid = np.append(
            0, np.geomspace(1e-4 / spreads.max(), 1e2 * (1 + fit(0)[1]) / np.median(spreads), 40)
        )
        best = int(np.argmin([fit(each)[0] for each in grid]))
        limits = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        variance = (
            optimize.minimize_scalar(
                lambda each: fit(each)[0], bounds=limits, options={"xatol": 1e-9 * limits[1]}
            ).x
            if best
            else 0.0
        )
        roots = 1 / np.sqrt((1 + variance * spreads) * max(fit(variance)[1] / residual_df, 1))
        return cls(
            float(variance),
            Evidence(whole.design * roots[:, None], whole.values * roots).reduced(),
            residual_df,
        )

    @property
    def p_value(self) -> float:
        return float(
            special.fdtrc(self.evidence.df, self.residual_df, self.evidence.squares / self.evidence.df)
        )
