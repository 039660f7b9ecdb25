"""A sample described: its cells, its variance components, and whether its loci go together."""

import math
from typing import Any

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.cells import MEAN, sample_sds, summarise
from twolocus.engine.data.loading import Observations
from twolocus.engine.interaction.design import CellLayout, diallelic
from twolocus.engine.interaction.estimates import Fitted, against_reference
from twolocus.engine.interaction.request import InteractionTestRequest
from twolocus.engine.interaction.result import GenotypeCell, LocusAssociation
from twolocus.engine.links import Link
from twolocus.engine.models.population import Population
from twolocus.engine.models.replies import WithVariance
from twolocus.engine.models.variance import components, factor_components, split_variance


def population_cells(
    data: Observations, layout: CellLayout, request: InteractionTestRequest
) -> tuple[Floats, Floats]:
    """Each cell's frequency, and its mean or penetrance. A prevalence undoes the selection of cases."""
    if not data.binary:
        return layout.counts / layout.counts.sum(), summarise(layout.cell_of_row, data.values, data.sizes)[
            MEAN
        ]
    cases = layout.sums(data.values)
    controls = layout.counts - cases
    if request.prevalence is not None:
        cases = request.prevalence * cases / cases.sum()
        controls = (1 - request.prevalence) * controls / controls.sum()
    return (cases + controls) / (cases + controls).sum(), cases / (cases + controls)


def cell_table(
    data: Observations, layout: CellLayout, saturated: Fitted, request: InteractionTestRequest
) -> list[GenotypeCell]:
    frequencies, means = population_cells(data, layout, request)
    adjustable = not layout.covariates.confounded.any()
    contrasts = saturated.estimate(against_reference(saturated, layout), request.confidence, adjustable)
    figures: dict[str, Any]
    if data.binary:
        figures = {"affected": layout.sums(data.values)} | (
            {"penetrance": means} if request.describes_population else {}
        )
    else:
        figures = {
            "mean": means,
            "sd": sample_sds(summarise(layout.cell_of_row, data.values, data.sizes, data.squares)),
        }
        figures |= (
            {"adjusted_mean": saturated.parameters} if layout.covariates.varying.size and adjustable else {}
        )
    figures |= {"total": layout.counts, "frequency": frequencies, "contrast": contrasts}
    return [
        GenotypeCell(
            a=data.a.labels[a],
            b=data.b.labels[b],
            **{name: of_cells[cell] for name, of_cells in figures.items()},
        )
        for cell, (a, b) in enumerate(zip(layout.a, layout.b, strict=True))
    ]


def sample_variance(
    data: Observations,
    layout: CellLayout,
    saturated: Fitted,
    association: LocusAssociation,
    residual: float | None,
    request: InteractionTestRequest,
) -> WithVariance:
    """The components of the fitted cell means, unless these are biased by selection or not determined."""
    frequencies, means = population_cells(data, layout, request)
    joint = layout.table(frequencies)
    a, b = joint.sum(axis=1), joint.sum(axis=0)
    polymorphic = min(np.count_nonzero(a), np.count_nonzero(b)) > 1
    if (
        not polymorphic
        or layout.covariates.confounded.any()
        or (data.binary and not request.describes_population)
    ):
        return WithVariance()

    link: Link | None = request.binary_link if data.binary else None
    contrasts = against_reference(saturated, layout)
    values = contrasts @ saturated.parameters
    if not saturated.finite(contrasts).all():
        if layout.covariates.varying.size:
            return WithVariance()
        link, values = "identity", means

    # Independence can be assumed only if the data allow it and every cell that it implies has a mean.
    complete = len(frequencies) == np.count_nonzero(a) * np.count_nonzero(b)
    correlated = not complete or (association.p_value_asymptotic or 0.0) <= request.alpha
    joint = joint if correlated else np.outer(a, b)
    table = layout.table(values)
    parts = components(table, Population(joint)) if diallelic(data) else factor_components(table, joint)
    prevalence = float(frequencies @ means)
    return split_variance(parts, correlated=correlated, link=link, prevalence=prevalence, residual=residual)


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
    if data.binary and (request.design == "case_control" or request.prevalence is not None):
        # An interaction itself associates the loci among cases.
        controls = layout.counts - layout.sums(data.values)
        return association(layout.table(controls), diallelic(data), "controls")
    return association(layout.table(layout.counts), diallelic(data))
