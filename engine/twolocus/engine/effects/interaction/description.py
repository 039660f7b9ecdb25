"""The cell table, the genotype frequencies and the variance components of a sample."""

from dataclasses import replace

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.effects.interaction.estimates import Fitted, against_reference
from twolocus.engine.effects.interaction.hypotheses import diallelic
from twolocus.engine.effects.interaction.inputs import Observations, Options
from twolocus.engine.effects.interaction.layout import Layout
from twolocus.engine.effects.interaction.results import Association, Cell
from twolocus.engine.effects.links import Link
from twolocus.engine.effects.population import Population
from twolocus.engine.effects.variance import Variance, components, factor_components


def population_cells(data: Observations, layout: Layout, options: Options) -> tuple[Floats, Floats]:
    """Each cell's frequency, and its mean or penetrance. A prevalence undoes the selection of cases."""
    if not data.binary:
        sums = layout.sums(data.values if data.totals is None else data.values * data.totals)
        return layout.counts / layout.counts.sum(), sums / layout.counts
    cases = layout.sums(data.values)
    controls = layout.counts - cases
    if options.prevalence is not None:
        cases = options.prevalence * cases / cases.sum()
        controls = (1 - options.prevalence) * controls / controls.sum()
    return (cases + controls) / (cases + controls).sum(), cases / (cases + controls)


def cell_table(data: Observations, layout: Layout, saturated: Fitted, options: Options) -> list[Cell]:
    frequencies, means = population_cells(data, layout, options)
    names = ["contrast"] * len(means)
    adjustable = not layout.confounded.any()
    contrasts = saturated.estimate(
        names, against_reference(saturated, layout), options.confidence, adjustable
    )
    cells = [
        Cell(data.a.labels[a], data.b.labels[b], int(count), float(frequency), contrast)
        for a, b, count, frequency, contrast in zip(
            layout.a, layout.b, layout.counts, frequencies, contrasts, strict=True
        )
    ]
    if data.binary:
        return [
            replace(
                cell, affected=int(cases), penetrance=float(mean) if options.describes_population else None
            )
            for cell, cases, mean in zip(cells, layout.sums(data.values), means, strict=True)
        ]
    squares = (data.values - means[layout.cell_of_row]) ** 2
    if data.totals is not None and data.sds is not None:
        squares = data.totals * squares + np.maximum(data.totals - 1, 0) * data.sds**2
    sds = np.sqrt(layout.sums(squares) / np.maximum(layout.counts - 1, 1))
    return [
        replace(
            cell,
            mean=float(means[index]),
            sd=float(sds[index]) if cell.total > 1 else None,
            adjusted_mean=float(saturated.parameters[index]) if layout.varying.size and adjustable else None,
        )
        for index, cell in enumerate(cells)
    ]


def sample_variance(
    data: Observations,
    layout: Layout,
    saturated: Fitted,
    association: Association,
    residual: float | None,
    options: Options,
) -> Variance | None:
    """The components of the fitted cell means, unless these are biased by selection or not determined."""
    frequencies, means = population_cells(data, layout, options)
    joint = layout.table(frequencies)
    a, b = joint.sum(axis=1), joint.sum(axis=0)
    polymorphic = min(np.count_nonzero(a), np.count_nonzero(b)) > 1
    if not polymorphic or layout.confounded.any() or (data.binary and not options.describes_population):
        return None

    link: Link | None = options.link if data.binary else None
    contrasts = against_reference(saturated, layout)
    values = contrasts @ saturated.parameters
    if not saturated.finite(contrasts).all():
        if layout.varying.size:
            return None
        link, values = "identity", means

    # Independence can be assumed only if the data allow it and every cell that it implies has a mean.
    complete = len(frequencies) == np.count_nonzero(a) * np.count_nonzero(b)
    correlated = not complete or (association.p_value_asymptotic or 0.0) <= options.alpha
    joint = joint if correlated else np.outer(a, b)
    table = layout.table(values)
    parts = components(table, Population(joint)) if diallelic(data) else factor_components(table, joint)
    prevalence = float(frequencies @ means)
    return Variance.of(parts, correlated=correlated, link=link, prevalence=prevalence, residual=residual)
