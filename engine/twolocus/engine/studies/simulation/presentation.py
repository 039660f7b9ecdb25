"""A simulation, shown."""

from functools import partial

from twolocus.engine.models.presentation import EPI2LOC, full_truth_of
from twolocus.engine.reports.presentation import Chart, Options, Presentation, Sheet
from twolocus.engine.reports.style import draw_cells
from twolocus.engine.studies.shares import INTERVALS, with_limits
from twolocus.engine.studies.simulation.result import SimulationResult


def present(result: SimulationResult, options: Options) -> Presentation:
    measure = "Share affected" if result.trait_type == "binary" else "Mean"
    points = {(cell.a, cell.b): with_limits(cell, "mean") for cell in result.cells}
    loci = [(f"Copies of allele 2 at {locus}", list("012")) for locus in "AB"]
    errors = f" and {options['errors']} errors" * (result.trait_type != "binary")
    caption = f"{measure} by genotype over all the data sets. {INTERVALS}"
    columns = "a b total frequency model_mean mean mean_lower mean_upper"
    cells = Sheet("All the data sets together.", result.cells, columns, model_mean="Model", mean=measure)
    return Presentation(
        "Simulated data",
        {"cells": Chart(caption, partial(draw_cells, points, loci, measure))},
        {"cells": cells},
        f"We simulated {result.extent} with a {result.trait_type} trait{errors} (see Walters et al. 2014) from {full_truth_of(options)}, with "
        f"{result.noise_markers:,} unlinked markers of no effect, and calls missing at random at the rate {options['missing_rate']:g}.",
        [EPI2LOC],
        result.exclusions if result.a else None,
        ["data.csv", "dataset-1.csv"],
    )
