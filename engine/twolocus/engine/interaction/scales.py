"""Whether an interaction is more than an accident of the scale."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from twolocus.engine import links
from twolocus.engine.data.loading import Observations
from twolocus.engine.data.traits import TRANSFORMS
from twolocus.engine.errors import InputError
from twolocus.engine.interaction.binary import BinaryFits
from twolocus.engine.interaction.design import CellLayout, Hypothesis
from twolocus.engine.interaction.estimates import Fitted
from twolocus.engine.interaction.quantitative import QuantitativeTrait
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import EffectTest, ScaleVerdict
from twolocus.engine.links import LINKS, Link


def scale_check(
    data: Observations,
    layout: CellLayout,
    fits: BinaryFits | QuantitativeTrait,
    saturated: Fitted,
    interaction: Hypothesis,
    request: InteractionTestRequest,
) -> ScaleVerdict:
    """All but the verdict, which `judged` gives."""
    tests: list[EffectTest] = []
    if interaction.df == 0:
        return ScaleVerdict(verdict="undetermined", scales=tests)
    if isinstance(fits, BinaryFits):
        if saturated.unbounded.size or request.binary_link != "logit":
            saturated = fits.smoothed()
        for link in LINKS if request.describes_population else ():
            if link == request.binary_link or not layout.covariates.varying.size:
                tests.append(_refitted(fits, interaction, link))
            else:
                tests.append(_at_average_covariates(saturated, interaction, link))
    elif data.sizes is None:
        measured = data.values if data.untransformed is None else data.untransformed
        scales = {
            name: rescale(measured) for name, (rescale, takes) in TRANSFORMS.items() if takes(measured).all()
        }
        for name, values in ({"raw": measured} | scales).items():
            rescaled = QuantitativeTrait.of(replace(data, values=values / np.abs(values).max()), layout)
            tests.append(rescaled.compare(replace(interaction, name=name)))
    crossover = None if layout.covariates.confounded.any() else _crossover_p_value(saturated, layout)
    return ScaleVerdict(verdict="undetermined", scales=tests, crossover_p_value=crossover)


def _refitted(fits: BinaryFits, interaction: Hypothesis, link: Link) -> EffectTest:
    """A scale that cannot be fitted has no statistic; the analysis that was asked for still stands."""
    try:
        return fits.under(link).compare(replace(interaction, name=link))
    except InputError:
        return EffectTest(name=link, df=interaction.df)


def _at_average_covariates(log_odds: Fitted, interaction: Hypothesis, link: Link) -> EffectTest:
    """Wald's test that the cells' penetrances add up on a scale, where the covariates are at their means.

    A refit would move the covariates to that scale too. Under the identity link they seldom fit there, and
    their misfit would pass for interaction.
    """
    assert log_odds.covariance is not None
    count, rank = interaction.reduced.shape
    if np.abs(log_odds.parameters[:count]).max() > 30:
        return EffectTest(name=link, df=interaction.df)
    values = links.change_scale("logit", link, log_odds.parameters[:count])
    stretch = links.slope("logit", log_odds.parameters[:count]) / links.slope(link, values)
    contrasts = np.linalg.svd(interaction.reduced)[0][:, rank:].T
    covariance = (contrasts * stretch) @ log_odds.covariance[:count, :count] @ (contrasts * stretch).T
    departures = contrasts @ values
    statistic = float(departures @ np.linalg.pinv(covariance, hermitian=True) @ departures)
    return EffectTest.asymptotic(link, interaction.df, max(statistic, 0.0))


def _crossover_p_value(fitted: Fitted, layout: CellLayout) -> float | None:
    """The evidence that two genotypes of one locus change order between genotypes of the other.

    No monotone transform of the cell means removes such an interaction. This is the range test of Piantadosi
    and Gail (1993), with Bonferroni's correction for the pairs of genotypes.
    """
    if fitted.covariance is None:
        return None
    count = len(layout.counts)
    means, covariance = fitted.parameters[:count], fitted.covariance[:count, :count]
    if fitted.robust_covariance is not None:
        # A rare cell's own variance is too uncertain to be allowed to flatter it.
        extra = np.diag(fitted.robust_covariance)[:count] - np.diag(covariance)
        covariance = covariance + np.diag(np.maximum(extra, 0))

    p_values = []
    for varied, held in ((layout.a, layout.b), (layout.b, layout.a)):
        first, second = np.nonzero((held[:, None] == held) & (varied[:, None] < varied))
        variances = covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]
        scores = (means[first] - means[second]) / np.sqrt(np.where(variances > 0, variances, np.inf))
        _, pair, strata = np.unique(
            varied[first] * max(layout.shape) + varied[second], return_inverse=True, return_counts=True
        )
        highest, lowest = np.full(len(strata), -np.inf), np.full(len(strata), np.inf)
        np.maximum.at(highest, pair, scores)
        np.minimum.at(lowest, pair, scores)
        weaker = np.minimum(highest, -lowest)
        tails = special.stdtr(fitted.residual_df, -weaker) if fitted.residual_df else special.ndtr(-weaker)
        p_values += ((strata - 1) * tails)[strata > 1].tolist()
    return min(len(p_values) * min(p_values), 1.0) if p_values else None


def judged(check: ScaleVerdict, interaction: EffectTest, alpha: float) -> ScaleVerdict:
    """The check with its verdict, which waits for the interaction's final p-value."""
    others = [scale.p_value for scale in check.scales if scale.p_value is not None]
    too_few = interaction.p_value == 1 / (1 + (interaction.replicates or math.inf)) > alpha
    if interaction.p_value is None or too_few:
        verdict = "undetermined"
    elif interaction.p_value > alpha:
        verdict = "no_interaction"
    elif check.crossover_p_value is not None and check.crossover_p_value <= alpha:
        verdict = "survives"
    elif len(others) > 1:
        verdict = "survives" if max(others) <= alpha else "scale_dependent"
    else:
        verdict = "undetermined"
    return check.model_copy(update={"verdict": verdict})
