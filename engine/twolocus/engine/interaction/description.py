"""A sample described: its cells, and whether its loci go together."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.cells import MEAN, sample_sds, summarise
from twolocus.engine.data.loci import CodedLocus
from twolocus.engine.data.observations import Observations
from twolocus.engine.interaction.design import CellLayout, diallelic
from twolocus.engine.interaction.estimates import Fitted, against_reference
from twolocus.engine.interaction.odds import odds_ratio, through
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import (
    EffectEstimate,
    ExposureGradient,
    GenotypeCell,
    LocusAssociation,
)


def population_cells(
    data: Observations, layout: CellLayout, request: InteractionTestRequest
) -> tuple[Floats, Floats]:
    """Each cell's frequency, and its mean or penetrance. A prevalence undoes the selection of cases."""
    if not data.binary:
        return layout.counts / layout.counts.sum(), summarise(
            layout.cell_of_row, data.values, layout.row_sizes(data)
        )[MEAN]
    cases = layout.sums(data.values)
    controls = layout.counts - cases
    if request.prevalence is not None:
        cases = request.prevalence * cases / cases.sum()
        controls = (1 - request.prevalence) * controls / controls.sum()
    return (cases + controls) / (cases + controls).sum(), cases / (cases + controls)


def cell_table(
    data: Observations,
    layout: CellLayout,
    saturated: Fitted,
    log_odds: Fitted,
    request: InteractionTestRequest,
) -> list[GenotypeCell]:
    """For a binary trait, `log_odds` is the saturated fit under the logit link."""
    frequencies, means = population_cells(data, layout, request)
    adjustable, confidence = not layout.covariates.confounded.any(), request.confidence
    contrasts, cells = against_reference(saturated, layout), np.eye(len(means), len(saturated.parameters))
    levels = log_odds.estimate(cells, confidence, adjustable)
    figures: dict[str, Any] = {"total": layout.counts.round(), "frequency": frequencies}
    figures["contrast"] = saturated.estimate(contrasts, confidence, adjustable)
    if data.binary:
        figures["affected"] = layout.sums(data.values).round()
        figures["odds_ratio"] = list(map(odds_ratio, log_odds.estimate(contrasts, confidence, adjustable)))
        figures["fitted"] = [through(special.expit, level) for level in levels]
        figures |= {"penetrance": means} if request.describes_population else {}
    else:
        figures["fitted"] = [through(float, level) for level in levels]
        if data.censoring is None:
            summaries = summarise(layout.cell_of_row, data.values, layout.row_sizes(data), data.squares)
            figures |= {"mean": means, "sd": sample_sds(summaries)}
        if layout.covariates.varying.size:
            figures["adjusted_mean"] = [level.estimate for level in levels]
    return [
        GenotypeCell(
            a=data.a.labels[a],
            b=data.b.labels[b],
            **{name: of_cells[cell] for name, of_cells in figures.items()},
        )
        for cell, (a, b) in enumerate(zip(layout.a, layout.b, strict=True))
    ]


def exposure_gradient(
    data: Observations, layout: CellLayout, saturated: Fitted, confidence: float
) -> ExposureGradient | None:
    if not (gradient := data.gradient):
        return None
    highs, cells = np.flatnonzero(layout.b), np.eye(len(layout.counts), len(saturated.parameters))
    contrasts = (cells[highs] - cells[highs - 1]) / (gradient.high - gradient.low)
    slopes = [
        EffectEstimate(name=data.a.labels[genotype], **dict(slope))
        for genotype, slope in zip(layout.a[highs], saturated.estimate(contrasts, confidence), strict=True)
    ]
    return ExposureGradient(low=gradient.low, high=gradient.high, slopes=slopes)


def association(counts: Floats, diallelic: bool, among: str = "all") -> LocusAssociation:
    """Pearson's χ² of the table of counts, and for diallelic loci the correlation of their allele counts."""
    size = counts.sum()
    joint = counts / size
    a, b = joint.sum(axis=1), joint.sum(axis=0)
    df_a, df_b = int(np.count_nonzero(a)) - 1, int(np.count_nonzero(b)) - 1
    if df_a * df_b == 0:
        return LocusAssociation(among=among, df=0)
    expected = np.outer(a, b)
    possible = expected > 0
    statistic = float(size * ((joint - expected)[possible] ** 2 / expected[possible]).sum())
    correlation = None
    if diallelic:
        x, y = np.arange(3) - a @ np.arange(3), np.arange(3) - b @ np.arange(3)
        correlation = float(np.clip(x @ joint @ y / math.sqrt((a @ x**2) * (b @ y**2)), -1, 1))
    p_value = float(special.chdtrc(df_a * df_b, statistic))
    cramers_v = min(math.sqrt(statistic / size / min(df_a, df_b)), 1.0)
    return LocusAssociation(
        among=among,
        df=df_a * df_b,
        statistic=statistic,
        p_value_asymptotic=p_value,
        cramers_v=cramers_v,
        correlation=correlation,
    )


def association_in(
    data: Observations, layout: CellLayout, request: InteractionTestRequest
) -> LocusAssociation:
    if data.gradient:
        halves = CodedLocus(
            (data.gradient.shares > data.gradient.shares.mean()).astype(np.int64), data.b.echo
        )
        layout = CellLayout.of(replace(data, loci=[data.a, halves], gradient=None), layout.candidates)
    # A sample counts as far as its genotypes are known.
    known = layout.candidates.weights @ layout.candidates.weights / layout.size if layout.candidates else 1.0
    if data.binary and (request.design == "case_control" or request.prevalence is not None):
        # An interaction itself associates the loci among cases.
        controls = layout.counts - layout.sums(data.values)
        return association(known * layout.table(controls), diallelic(data), "controls")
    return association(known * layout.table(layout.counts), diallelic(data))
