"""A genotype clustering, shown."""

from functools import partial

from twolocus.engine.clustering.axes import draw_panels
from twolocus.engine.clustering.result import SCALE_NAMES, STABLE, GenotypeClusteringResult
from twolocus.engine.reports.phrases import adjustment_of, joined, resampling_of
from twolocus.engine.reports.presentation import Chart, Options, Presentation, Row, Sheet, flat

MIXTURE = (
    "Li L, Borges S, Robarge JD, Shen C, Desta Z, Flockhart D (2010). A penalized mixture model approach in "
    "genotype/phenotype association analysis for quantitative phenotypes. Cancer Informatics 9:93–103."
)
RPM = (
    "Culverhouse R, Klein T, Shannon W (2004). Detecting epistatic interactions contributing to quantitative traits. "
    "Genetic Epidemiology 27:141–152."
)


def present(result: GenotypeClusteringResult, options: Options) -> Presentation:
    loci = " and ".join(locus.name for locus in result.loci())
    spread = "values, with a bar at their centre" if result.genotypes[0].values else "mean and SD"
    at = joined([each.in_words() for each in result.reference_covariates or ()])
    caption = (
        f"A: each genotype's {spread}{f', adjusted to {at}' * bool(at)}. {'An open mark is a limit. ' * bool(result.censored_count)}"
        "B: each cluster's normal density on the scale that was clustered, times its share of the samples"
        f"{'; under it, its median and 95% range' * bool(result.model)}. "
        f"C: each genotype's membership probabilities. A † marks a stability below {STABLE}."
    )
    sheets = {
        "clusters": Sheet(
            "The clusters."
            + f" The median and the 95% range are those of one measurement{f', at {at}' * bool(at)}."
            * bool(result.model),
            result.clusters,
            f"cluster sample_size {'median lower upper' if result.model else 'mean sd'} censored genotypes",
            lower="95% from",
            upper="to",
            censored="Beyond a limit",
        ),
        "genotypes": Sheet(
            "The genotypes. Stability is the share of resampled data sets in which one keeps its cluster."
            + " Its placement also draws on the other genotypes that share its alleles." * bool(result.model),
            lambda: (
                flat(genotype)
                | {"membership": genotype.memberships[genotype.cluster - 1].probability}
                | {f"membership_{each.cluster}": each.probability for each in genotype.memberships}
                for genotype in result.genotypes
            ),
            "name sample_size mean sd cluster membership stability placement_cluster",
            name="Genotype",
            placement_cluster="Placement",
        ),
    }
    if result.steps:
        headings = {"cluster_count": "Clusters", "summed_p_value": "Summed p", "accepted": "More accepted"}
        columns = "cluster_count statistic p_value summed_p_value accepted"
        sheets["steps"] = Sheet(
            "Each number of clusters, tested against more.", result.steps, columns, **headings
        )
    if result.covariates:
        columns = "name estimate standard_error log_sd_slope"
        headings = {"name": "Term", "estimate": "Slope", "log_sd_slope": "Slope of log SD"}
        sheets["covariates"] = Sheet(
            "The covariates, within genotypes.", result.covariates, columns, **headings
        )
    sheets |= _further_sheets(result)
    cited = [RPM if options["method"] == "rpm" else MIXTURE]
    charts = {"clusters": Chart(caption, partial(draw_panels, result))}
    title = f"Clusters of {loci} by {result.trait_name}"
    return Presentation(title, charts, sheets, _methods(result, options, loci), cited, result.exclusions)


def _further_sheets(result: GenotypeClusteringResult) -> dict[str, Sheet]:
    sheets = {}
    if result.alleles:
        sheets["alleles"] = Sheet(
            f"What one copy of each allele adds in place of the reference, on {SCALE_NAMES.get(result.transform or '', 'the scale of the trait')}, with 95% intervals.",
            result.alleles,
            "locus name copies role effect effect_lower effect_upper fold_change activity_score activity_score_lower activity_score_upper",
            name="Allele",
        )
    if result.outliers:
        sheets["outliers"] = Sheet(
            "The gross outliers.",
            result.outliers,
            "sample value genotype sole left_out",
            sole="No ordinary value",
        )
    if known := result.reference_groups:
        rows: dict[str, Row] = {}
        for cell in known.table:
            rows.setdefault(cell.group, {"group": cell.group})[f"cluster_{cell.cluster}"] = cell.sample_size
        caption = f"The samples by reference group and cluster. The adjusted Rand index is {known.adjusted_rand_index:.2f}."
        sheets["reference-groups"] = Sheet(caption, rows.values, " ".join(rows[known.table[0].group]))
    if known and known.disagreements:
        sheets["disagreements"] = Sheet(
            "The genotypes whose cluster holds mostly another reference group, and the probability that this is so.",
            known.disagreements,
            "name sample_size group cluster group_of_cluster probability",
            name="Genotype",
        )
    return sheets


def _preparation(result: GenotypeClusteringResult) -> str:
    chosen = SCALE_NAMES.get(result.transform or "", "the scale as measured")
    tail = "an F test of normal scores" if result.genotypes[0].values else "an F test"
    followed = joined([each.name for each in result.covariates if each.log_sd_slope])
    terms = [each.name for each in result.covariates]
    bent = joined([name for name in terms if name.startswith("log(") or name.endswith("^2")])
    sentences = (
        (
            result.transform_chosen,
            f"Values were clustered on {chosen}, which was chosen by the mixture's likelihood.",
        ),
        (
            any(each.left_out for each in result.outliers or ()),
            "Values over six robust SDs from the rest of their genotype were left out.",
        ),
        (result.censored_count, "Values beyond a limit were treated as censored."),
        (bent, f"The covariates' terms included {bent}."),
        (followed, f"The log of the SD was linear in {followed}."),
        (
            result.fitted_cluster_count,
            "Clusters whose medians were closer than a stated difference were merged.",
        ),
        (result.alleles, "Allele effects came from least squares on the allele counts."),
        (
            result.p_value_asymptotic is not None,
            f"Where no replicate reached the first statistic, the p-value for any effect is that of {tail}.",
        ),
    )
    return "".join(f" {sentence}" for applies, sentence in sentences if applies)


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
    return (
        methods
        + _preparation(result)
        + " The stability of each assignment was measured by refitting resampled data." * measured
    )
