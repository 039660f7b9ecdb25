"""A clustering study, shown."""

from twolocus.engine.clustering.presentation import MIXTURE, RPM
from twolocus.engine.models.presentation import full_truth_of
from twolocus.engine.reports.presentation import Chart, Options, Presentation, Sheet
from twolocus.engine.reports.style import WIDTH, Canvas, legend, series, with_interval
from twolocus.engine.studies.recovery.result import ClusteringStudyResult
from twolocus.engine.studies.shares import INTERVALS, with_limits


def present(result: ClusteringStudyResult, options: Options) -> Presentation:
    measures = {
        "power": "Power",
        "recovery": "Exact recovery",
        "recovery_without_test": "Recovery without the test",
        "adjusted_rand_index": "Adjusted Rand index",
    }

    def draw(figure: Canvas) -> None:
        figure.set_size_inches(WIDTH, 2.8)
        axes, handles = figure.subplots(), {}
        for index, method in enumerate(result.methods):
            places = [place + 0.16 * index - 0.08 for place in range(len(measures))]
            handles[method.name] = with_interval(
                axes, places, [with_limits(method, name) for name in measures], linestyle="", **series(index)
            )
        axes.set_xticks(
            range(len(measures)),
            [heading.replace(" the test", "\nthe test") for heading in measures.values()],
        )
        axes.set(ylim=(min(-0.03, axes.get_ylim()[0]), 1.03), xlim=(-0.5, len(measures) - 0.5))
        legend(figure, handles)

    choices = f" The mixture's calibration was {options['calibration']}." * ("mixture" in options["methods"])
    if "rpm" in options["methods"]:
        choices += f" RPM was tested by permutation, and merged cells by {options['comparison']} at {options.get('comparison_alpha', options['alpha']):g}."
    pooled = ", with first steps judged against replicates pooled across data sets" * options["pooled_null"]
    caption, columns = "Shares of the data sets, and the mean index.", " ".join(["name", *measures])
    shares = Sheet(caption, result.methods, columns, name="Method", **measures)
    return Presentation(
        "Power and recovery of genotype clustering",
        {"recovery": Chart(f"How each method fares. {INTERVALS}", draw)},
        {"recovery": shares, "cells": Sheet("The truth.", result.cells, "a b mean sd cluster")},
        f"We simulated {result.dataset_count:,} data sets of {result.sample_size:,} samples from {full_truth_of(options)}, with "
        f"{options['errors']} errors, following Li et al. (2010). Each was clustered at the level {options['alpha']:g} with "
        f"{result.replicates:,} replicates a test{pooled}, and the partition found was compared with the true one.{choices}",
        [MIXTURE, *[RPM] * ("rpm" in options["methods"])],
    )
