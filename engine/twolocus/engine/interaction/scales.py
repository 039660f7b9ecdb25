"""Whether an interaction is more than an accident of the scale."""

from dataclasses import replace

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.binomial import BinomialRows
from twolocus.engine.data.traits import DOMAINS, rescaled
from twolocus.engine.errors import InputError
from twolocus.engine.interaction.binary import FEWEST_EXPECTED, BinaryFits
from twolocus.engine.interaction.design import CellLayout, Hypothesis
from twolocus.engine.interaction.estimates import Fitted
from twolocus.engine.interaction.fitting import Fits, Fitter
from twolocus.engine.interaction.related import RelatedFits, RelatedUntypedFits
from twolocus.engine.interaction.result import EffectTest, ScaleVerdict
from twolocus.engine.links import Scale

RISK_SCALES: tuple[Scale, ...] = ("probit", "identity", "log", "log_complement")
RARE_DISEASE = 1e5
"""With cases oversampled so many times, the identity link adds up odds."""


def scale_check(fitter: Fitter, fits: Fits, saturated: Fitted, interaction: Hypothesis) -> ScaleVerdict:
    """All but the verdict, which `judged` gives. A binary trait's fits are those under the logit link."""
    data, layout, tests = fitter.data, fitter.layout, list[EffectTest]()
    if interaction.df == 0:
        return ScaleVerdict(verdict="undetermined", scales=tests)
    if data.binary:
        table, inflation = _table(fits, saturated, interaction)
        tests.append(fits.compare(replace(interaction, name="logit")))
        if isinstance(fits, BinaryFits) and fits.needs_resampling(interaction):
            tests[0].p_value = max(
                tests[0].p_value or 0, _on_table(table, interaction, inflation).p_value or 0
            )
        tables = {scale: replace(table, link=scale) for scale in RISK_SCALES}
        odds = {"odds": replace(table, link="identity", oversampling=RARE_DISEASE)}
        for name, rows in (tables if fitter.request.describes_population else odds).items():
            tests.append(_on_table(rows, replace(interaction, name=name), inflation))
    elif data.sizes is None:
        measured = data.values if data.untransformed is None else data.untransformed
        censoring = None if data.censoring is None else layout.of_samples(data.censoring)
        scales = {
            name: layout.of_rows(rescaled(name, layout.of_samples(measured), censoring))
            for name, takes in DOMAINS.items()
            if takes(measured).all()
        }
        for name, values in ({"raw": measured} | scales).items():
            tests.append(
                fitter.of_values(values / np.abs(values).max()).compare(replace(interaction, name=name))
            )
    # Where more than the two loci is held to explain the cells, that could change the genotypes' order too.
    beyond = interaction.reduced.shape[1] >= len(set(layout.a)) + len(set(layout.b))
    crossover = (
        None if beyond or layout.covariates.confounded.any() else _crossover_p_value(saturated, layout)
    )
    return ScaleVerdict(verdict="undetermined", scales=tests, crossover_p_value=crossover)


def _table(fits: Fits, log_odds: Fitted, interaction: Hypothesis) -> tuple[BinomialRows, float]:
    """The cells' counts, and by how much their test is too large (Rao and Scott, 1981).

    With covariates or relatives, these are the counts that would give the same penetrances, at the average of
    the covariates, as precisely. A refit would move the covariates to each scale too, where they seldom fit.
    """
    independent = fits.independent if isinstance(fits, RelatedFits | RelatedUntypedFits) else fits
    assert isinstance(independent, BinaryFits)
    assert log_odds.covariance is not None
    rows, (count, rank) = independent.rows, interaction.reduced.shape
    if (
        fits is independent
        and rows.blend is None
        and not (rows.covariates.size or independent.layout.candidates)
    ):
        return rows, 1.0
    covariance = log_odds.covariance[:count, :count]
    # What the cells' errors have in common does not touch the interaction.
    own = 1 / np.diag(np.linalg.pinv(covariance + np.diag(covariance).mean(), hermitian=True)).clip(1e-9)
    chances = special.expit((log_odds.parameters[:count] + np.log(rows.oversampling)).clip(-20, 20))
    totals = np.minimum(1 / (own * chances * (1 - chances)), 2 * independent.layout.counts + 2)
    contrasts = np.linalg.svd(interaction.reduced)[0][:, rank:].T
    assumed = (contrasts / (totals * chances * (1 - chances))) @ contrasts.T
    inflation = np.trace(np.linalg.solve(assumed, contrasts @ covariance @ contrasts.T)) / interaction.df
    return BinomialRows.of_table(totals * chances, totals, "logit", rows.oversampling), max(inflation, 1e-9)


def _on_table(rows: BinomialRows, interaction: Hypothesis, inflation: float) -> EffectTest:
    """In a sparse table the likelihood ratio runs high, and Pearson's χ² has a long tail, so the lesser counts."""
    try:
        reduced, full = rows.fit(interaction.reduced), rows.fit(interaction.full)
    except InputError:
        return EffectTest(name=interaction.name, df=interaction.df)
    ratio = max(reduced.deviance - full.deviance, 0) / inflation
    test, chances = (
        EffectTest.asymptotic(interaction.name, interaction.df, ratio),
        rows.chances(reduced.parameters),
    )
    variances: Floats = rows.totals * chances * (1 - chances)
    if variances.min() < FEWEST_EXPECTED:
        pearson = ((rows.affected - rows.totals * chances) ** 2 / variances.clip(1e-9)).sum() / inflation
        test.p_value = float(special.chdtrc(interaction.df, min(ratio, pearson)))
    return test


def _crossover_p_value(fitted: Fitted, layout: CellLayout) -> float | None:
    """The evidence that two genotypes of one locus change order between genotypes of the other.

    No monotone transform of the cell means removes such an interaction. This is the range test of Piantadosi
    and Gail (1993), with Bonferroni's correction for the pairs of genotypes.
    """
    if fitted.covariance is None:
        return None
    count = len(layout.counts)
    means, covariance = fitted.parameters[:count], fitted.covariance[:count, :count]
    dfs = fitted.degrees_of_freedom(np.eye(count, len(fitted.parameters)))

    p_values = []
    for varied, held in ((layout.a, layout.b), (layout.b, layout.a)):
        first, second = np.nonzero((held[:, None] == held) & (varied[:, None] < varied))
        variances = covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]
        scores = (means[first] - means[second]) / np.sqrt(np.where(variances > 0, variances, np.inf))
        scores = np.sign(scores) * -special.ndtri(
            special.stdtr(np.minimum(dfs[first], dfs[second]), -np.abs(scores)).clip(1e-300)
        )
        _, pair, strata = np.unique(
            varied[first] * max(layout.shape) + varied[second], return_inverse=True, return_counts=True
        )
        highest, lowest = np.full(len(strata), -np.inf), np.full(len(strata), np.inf)
        np.maximum.at(highest, pair, scores)
        np.minimum.at(lowest, pair, scores)
        tails = special.ndtr(-np.minimum(highest, -lowest))
        p_values += ((strata - 1) * tails)[strata > 1].tolist()
    return min(len(p_values) * min(p_values), 1.0) if p_values else None


def judged(check: ScaleVerdict, interaction: EffectTest, usual: str, alpha: float) -> ScaleVerdict:
    """The check with its verdict, which rests on the same tests whichever link was asked for.

    An interaction is shown if it is significant on the `usual` scale or, allowing for their number, on another.
    """
    p_values = {scale.name: scale.p_value for scale in check.scales if scale.p_value is not None}
    own = p_values.get(usual, interaction.p_value)
    # Odds are all that a sample of unknown selection shows, and risks might add up where they do not.
    every_scale = len(p_values) > 1 and "odds" not in p_values
    if own is None or interaction.p_value_method == "not_separable":
        verdict = "undetermined"
    elif own > alpha:
        elsewhere = any(p_value * len(p_values) <= alpha for p_value in p_values.values())
        verdict = "scale_dependent" if elsewhere else "no_interaction"
    elif check.crossover_p_value is not None and check.crossover_p_value <= alpha:
        verdict = "survives"
    elif any(p_value > alpha for p_value in p_values.values()):
        verdict = "scale_dependent"
    else:
        verdict = "survives" if every_scale else "undetermined"
    return check.model_copy(update={"verdict": verdict})
