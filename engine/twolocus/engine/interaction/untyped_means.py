"""The cells' means where some genotypes are unknown, whatever the shape of the errors.

A mixture of normals takes any other shape for genetic effects. Least squares does not, so the means are
found by that, and are tested as those of known genotypes are.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from twolocus.engine.arrays import Floats
from twolocus.engine.interaction.candidates import Candidates, at_least_a_share
from twolocus.engine.interaction.design import CellLayout, Hypothesis
from twolocus.engine.interaction.rows import LinearRows

COMPONENTS = np.array([[0.4, 0.4, 0.2], [-0.6, 0.1, 1.0], [0.3, 0.5, 1.5]])
"""The weights, means and variances that the errors' density starts from, if its long tail is above."""
NARROWEST = 0.02
"""A component's least variance, as a share of the errors'."""
LEAST_INFORMATION = 0.02
"""In samples. With less, a contrast rests on the chance of a genotyping error."""
MOST_STEPS = 400
TOLERANCE = 1e-4


def rows_of_means(values: Floats, layout: CellLayout) -> LinearRows:
    candidates, design, count = layout.candidates, layout.design(), len(layout.counts)
    assert candidates
    centre = float(layout.of_samples(values).mean())
    fit = _by_imputation if candidates.selective else _by_regression
    parameters, information, residuals, weights = fit(values - centre, design, candidates)
    amounts, directions = np.linalg.eigh(information)
    root = directions * np.sqrt(amounts.clip(1e-9)) @ directions.T
    pooled_df = max(layout.size - len(parameters), 1)
    pooled = (
        float(candidates.weights @ residuals**2 if weights is None else weights @ residuals**2) / pooled_df
    )
    shares = candidates.chances**2 if weights is None else weights
    variances = np.bincount(layout.cell_of_row, shares * residuals**2) / np.bincount(
        layout.cell_of_row, shares
    )
    sizes = np.append(np.diag(information)[:count].clip(1), np.full(len(parameters) - count, pooled_df + 1))
    squares = np.append(variances, np.full(len(parameters) - count, pooled)) * sizes * (sizes > 1.5)
    errors = (residuals / np.sqrt(variances.clip(pooled / 4))[layout.cell_of_row])[candidates.likeliest]
    return LinearRows(
        root,
        root @ parameters,
        centre,
        count,
        sizes,
        squares,
        sizes - 1,
        pooled * pooled_df,
        pooled_df,
        errors,
    )


def _by_regression(
    values: Floats, design: Floats, candidates: Candidates
) -> tuple[Floats, Floats, Floats, None]:
    """On the genotypes' probabilities (Haley and Knott, 1992), which is right unless the trait chose who was typed."""
    expected, of_samples = candidates.sums(candidates.chances[:, None] * design), values[candidates.firsts]
    left, lengths, right = np.linalg.svd(expected, full_matrices=False)
    told = lengths**2 > LEAST_INFORMATION
    parameters = (of_samples @ left[:, told] / lengths[told]) @ right[told]
    information = (right[told].T * lengths[told] ** 2) @ right[told]
    return parameters, information, (of_samples - expected @ parameters)[candidates.samples], None


def _by_imputation(
    values: Floats, design: Floats, candidates: Candidates
) -> tuple[Floats, Floats, Floats, Floats]:
    fit, count = _Imputation.of(values, design, candidates), design.shape[1]
    _, slopes, spread = fit.equations(design)
    inverse = np.linalg.pinv(slopes)
    covariance = (inverse @ spread @ inverse.T)[:count, :count]
    information = at_least_a_share(
        np.linalg.pinv(covariance, hermitian=True), (design.T * fit.weights) @ design
    )
    return fit.parameters, information, values - design @ fit.parameters, fit.weights


class ScoreTests:
    """Tests from the reduced model's fit alone, for a trait that is not normal and chose who was typed.

    A long tail tells a cell's mean only together with its frequency, and the density's slightest misfit then
    carries the full model far off. The reduced model holds the means in place. Free frequencies can still take
    up that misfit, so they are also fitted as those of independent loci, and the weaker evidence stands.
    """

    def __init__(self, values: Floats, layout: CellLayout) -> None:
        assert layout.candidates
        self._values, self._layout = values - layout.of_samples(values).mean(), layout
        self._models = [layout.candidates]
        if (terms := layout.candidates.independent_terms) is not None:
            self._models.append(replace(layout.candidates, terms=terms))
        self._fits: dict[bytes, list[_Imputation]] = {}

    def p_value(self, hypothesis: Hypothesis) -> float:
        layout, (reduced, full) = self._layout, (hypothesis.reduced, hypothesis.full)
        design, added = layout.design(), full @ linalg.null_space(reduced.T @ full)
        within, tested = design @ layout.with_slopes(reduced), design[:, : len(full)] @ added
        if (key := reduced.tobytes()) not in self._fits:
            self._fits[key] = [_Imputation.of(self._values, within, each) for each in self._models]
        statistic = min(fit.score_statistic(tested, within) for fit in self._fits[key])
        return float(special.chdtrc(hypothesis.df, statistic))


@dataclass(frozen=True)
class _Imputation:
    """Each genotype is weighed by the errors' density, which is fitted alongside as a mixture of three normals."""

    candidates: Candidates
    parameters: Floats
    weights: Floats
    frequencies: Floats
    z: Floats
    slopes: Floats
    components: Floats

    @classmethod
    def of(cls, values: Floats, design: Floats, candidates: Candidates) -> "_Imputation":
        weights, frequencies = candidates.chances, np.zeros(candidates.parameter_count)
        parameters, skew = np.full(design.shape[1], np.inf), np.sign(weights @ values**3) or 1
        components = COMPONENTS * np.array([[1], [skew], [1]])
        for _ in range(MOST_STEPS):
            before, complete = parameters, (design.T * weights) @ design
            parameters = np.linalg.lstsq(complete, (weights * values) @ design)[0]
            residuals = values - design @ parameters
            sd = np.sqrt(weights @ residuals**2 / candidates.size)
            z = residuals / sd
            logs, slopes, components = _density(z, weights, components)
            _, weights, frequencies = candidates.step(logs, frequencies)
            if np.abs(parameters - before).max() < TOLERANCE * sd:
                break
        return cls(candidates, parameters, weights, frequencies, z, slopes, components)

    def equations(self, design: Floats) -> tuple[Floats, Floats, Floats]:
        """Those of least squares, the density's shape and the frequencies: by sample, their slopes, and their covariance."""
        candidates, weights, frequencies = self.candidates, self.weights, self.frequencies
        shapes, count = _shape_scores(self.z, weights, self.components), design.shape[1]
        # The weights move with the density's scores, not with those of least squares.
        own, moving = (np.hstack([design * each[:, None], shapes]) for each in (self.z, self.slopes))
        known = linalg.block_diag((design.T * weights) @ design, np.eye(shapes.shape[1]))
        spread = candidates.information(known, own, weights, frequencies)
        spread = at_least_a_share(spread, candidates.known_information(known, frequencies))
        known[count:, :count] = np.outer((weights * self.slopes) @ shapes, weights @ design) / candidates.size
        slopes = candidates.information(known, own, weights, frequencies, moving)
        return candidates.expected_scores(own, weights, frequencies), slopes, spread

    def score_statistic(self, tested: Floats, fitted: Floats) -> float:
        """With the model's variance or the samples' own, whichever gives less: each is too small on some data."""
        (scores, slopes, spread), count = self.equations(np.hstack([tested, fitted])), tested.shape[1]
        efficient = np.hstack(
            [np.eye(count), -slopes[:count, count:] @ np.linalg.pinv(slopes[count:, count:])]
        )
        total = scores[:, :count].sum(axis=0)
        return min(
            float(total @ np.linalg.pinv(efficient @ each @ efficient.T, hermitian=True) @ total)
            for each in (spread, scores.T @ scores)
        )


def _parts(z: Floats, components: Floats) -> tuple[Floats, Floats, Floats]:
    """The density; each component's share of it; and the distance from each, in its SDs."""
    shares, means, variances = components[..., None]
    distances = (z - means) / np.sqrt(variances)
    parts = shares / np.sqrt(variances) * np.exp(-(distances**2) / 2) + 1e-300
    return parts.sum(axis=0), parts / parts.sum(axis=0), distances


def _shape_scores(z: Floats, weights: Floats, components: Floats) -> Floats:
    """Orthonormal scores of all the ways in which the density could change and keep its mean."""
    _, parts, distances = _parts(z, components)
    scores, fixed = (
        np.vstack([parts, parts * distances, parts * (distances**2 - 1)]).T,
        np.column_stack([z**0, z]),
    )
    scores = scores - fixed @ np.linalg.solve((fixed.T * weights) @ fixed, (fixed.T * weights) @ scores)
    amounts, directions = np.linalg.eigh((scores.T * weights) @ scores)
    kept = amounts > 1e-3 * amounts[-1]
    return np.asarray(scores @ (directions[:, kept] / np.sqrt(amounts[kept])))


def _density(z: Floats, weights: Floats, components: Floats) -> tuple[Floats, Floats, Floats]:
    """Its logarithm, minus the slope of that, and the components after one step of EM."""
    total, parts, distances = _parts(z, components)
    sizes = parts @ weights + 1e-9
    centres = parts @ (weights * z) / sizes
    spreads = ((parts * (z - centres[:, None]) ** 2) @ weights + 1) / (sizes + 1)
    moved = np.array([sizes / sizes.sum(), centres, spreads.clip(NARROWEST)])
    return np.log(total), components[2] ** -0.5 @ (parts * distances), moved
