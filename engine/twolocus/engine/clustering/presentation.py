"""A genotype clustering, shown."""

from functools import partial

import numpy as np

from twolocus.engine.clustering.result import STABLE, GenotypeClusteringResult
from twolocus.engine.reports.phrases import adjustment_of, resampling_of
from twolocus.engine.reports.presentation import Chart, Options, Presentation, Sheet, flat
from twolocus.engine.reports.style import WIDTH, Canvas, series, short

MOST_NAMED = 100
MIXTURE = (
    "Li L, Borges S, Robarge JD, Shen C, Desta Z, Flockhart D (2010). A penalized mixture model approach in "
    "genotype/phenotype association analysis for quantitative phenotypes. Cancer Informatics 9:93–103."
)
RPM = (
    "Culverhouse R, Klein T, Shannon W (2004). Detecting epistatic interactions contributing to quantitative traits. "
    "Genetic Epidemiology 27:141–152."
)
HATCHES = ["", "////", "....", "\\\\\\\\", "xxxx"]


def present(result: GenotypeClusteringResult, options: Options) -> Presentation:
    loci = " and ".join(locus.name for role in "abcdef" if (locus := getattr(result, role)))
    spread = "values, with a bar at their mean" if result.genotypes[0].values else "mean and SD"
    caption = (
        f"A: each genotype's {spread}. B: each cluster's normal density, times its share of "
        f"the samples. C: each genotype's membership probabilities. A † marks a stability below {STABLE}."
    )
    sheets = {
        "clusters": Sheet("The clusters.", result.clusters, "cluster sample_size mean sd genotypes"),
        "genotypes": Sheet(
            "The genotypes. Stability is the share of resampled data sets in which one keeps its cluster.",
            lambda: (
                flat(genotype)
                | {"membership": genotype.memberships[genotype.cluster - 1].probability}
                | {f"membership_{each.cluster}": each.probability for each in genotype.memberships}
                for genotype in result.genotypes
            ),
            "name sample_size mean sd cluster membership stability",
            name="Genotype",
        ),
    }
    if result.steps:
        headings = {"cluster_count": "Clusters", "summed_p_value": "Summed p", "accepted": "More accepted"}
        columns = "cluster_count statistic p_value summed_p_value accepted"
        sheets["steps"] = Sheet(
            "Each number of clusters, tested against more.", result.steps, columns, **headings
        )
    if result.covariates:
        columns, headings = "name estimate standard_error", {"name": "Term", "estimate": "Slope"}
        sheets["covariates"] = Sheet(
            "The covariates, within genotypes.", result.covariates, columns, **headings
        )
    cited = [RPM if options["method"] == "rpm" else MIXTURE]
    charts = {"clusters": Chart(caption, partial(_draw_panels, result))}
    title = f"Clusters of {loci} by {result.trait_name}"
    return Presentation(title, charts, sheets, _methods(result, options, loci), cited, result.exclusions)


def _methods(result: GenotypeClusteringResult, options: Options, loci: str) -> str:
    adjusted = adjustment_of(options)
    methods = f"The {len(result.genotypes)} genotypes of {loci} in {result.sample_size:,} samples were clustered by {result.trait_name}{adjusted}, with "
    calibrated = resampling_of(
        options, "permutation" if options["calibration"] == "permutation" else "a parametric bootstrap", ""
    )
    if options["method"] == "rpm":
        comparison = options["comparison"].replace("_", "–").title()
        methods += f"the restricted partition method (Culverhouse et al. 2004) and {comparison} comparisons at {options['alpha']:g}."
        methods += f" Its R² was tested by {calibrated}." if result.steps else ""
    else:
        variances = "one common variance" if options["common_variance"] else "a variance for each component"
        methods += f"a penalised normal mixture (Li et al. 2010) that had {variances}, and a further penalty that keeps variances from 0."
        methods += (
            f" Clusters were added while the summed p-values of penalised likelihood-ratio tests stayed within "
            f"{options['alpha']:g}; each test was calibrated by {calibrated}."
            if result.steps
            else " The number of clusters was set in advance."
        )
    measured = any(genotype.stability is not None for genotype in result.genotypes)
    return methods + " The stability of each assignment was measured by refitting resampled data." * measured


def _draw_panels(result: GenotypeClusteringResult, figure: Canvas) -> None:
    genotypes = sorted(result.genotypes, key=lambda genotype: (genotype.cluster, genotype.mean))
    height = 0.6 + 0.165 * min(max(len(genotypes), 8), MOST_NAMED)
    figure.set_size_inches(WIDTH, height + 2)
    grid = figure.add_gridspec(2, 2, width_ratios=[3, 1], height_ratios=[height, 1.4])
    values = figure.add_subplot(grid[0, 0])
    densities, bars = (
        figure.add_subplot(grid[1, 0], sharex=values),
        figure.add_subplot(grid[0, 1], sharey=values),
    )
    places = np.arange(len(genotypes))

    handles, filled = {}, np.zeros(len(genotypes))
    for index, cluster in enumerate(result.clusters):
        members = [
            (place, genotype)
            for place, genotype in enumerate(genotypes)
            if genotype.cluster == cluster.cluster
        ]
        points = np.array(
            [(each.value, place) for place, genotype in members for each in genotype.values]
        ).reshape(-1, 2)
        [handles[f"Cluster {cluster.cluster}"]] = values.plot(
            *points.T, linestyle="", markersize=3.5, alpha=0.7, markeredgewidth=0, **series(index)
        )
        for place, genotype in (member for member in members if not member[1].values):
            values.errorbar(genotype.mean, place, xerr=genotype.sd, **series(index))
        shares = np.array([genotype.memberships[index].probability for genotype in genotypes])
        bars.barh(
            places,
            shares,
            left=filled,
            color=series(index)["color"],
            hatch=HATCHES[index % 5],
            edgecolor="white",
            linewidth=0,
        )
        filled = filled + shares
        if cluster.sd and cluster.sample_size:
            z = np.linspace(-3.2, 3.2, 129)
            density = cluster.sample_share * np.exp(-z * z / 2) / (cluster.sd * np.sqrt(2 * np.pi))
            densities.plot(cluster.mean + cluster.sd * z, density, markevery=[64], **series(index))
    values.plot([genotype.mean for genotype in genotypes], places, "|", color="black", markersize=8)

    names = [
        f"{short(g.name)}{'†' * (g.stability is not None and g.stability < STABLE)} ({g.sample_size})"
        for g in genotypes
    ]
    named = slice(None if len(genotypes) <= MOST_NAMED else 0)
    values.set_yticks(places[named], names[named], fontsize=7.5)
    values.set(ylim=(-0.7, len(genotypes) - 0.3), title="A  Values by genotype (samples)")
    values.grid(axis="y", color="#eeeeee")
    densities.set(xlabel=short(result.trait_name, 60), ylabel="Density", title="B  Clusters", ylim=(0, None))
    bars.set(xlim=(0, 1), title="C  Membership")
    bars.tick_params(left=False, labelleft=False)
    key = figure.add_subplot(grid[1, 1])
    key.axis("off")
    key.legend(list(handles.values())[:8], list(handles)[:8], loc="center left", markerscale=1.6, fontsize=8)
