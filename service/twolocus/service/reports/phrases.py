"""A request's options, as phrases for a methods paragraph."""

from twolocus.service.reports.presentation import Options

CROSSES = {"f2": "an F2 intercross", "backcross": "a backcross"}


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def listed(values: list[float]) -> str:
    return ", ".join(f"{value:g}" for value in dict.fromkeys(values))


def resampling_of(options: Options, how: str, otherwise: str) -> str:
    return f"{how} ({options['replicates']:,} replicates)" if options.get("replicates") else otherwise


def adjustment_of(options: Options) -> str:
    return f", adjusted for {', '.join(options['covariates'])}" if options.get("covariates") else ""


def status_of(options: Options) -> str:
    """The sentence that defines a binary trait, if the request did."""
    trait = options.get("trait", {})
    for field, relation in (
        ("affected", "was"),
        ("affected_below", "was below"),
        ("affected_above", "was above"),
    ):
        if field in trait:
            return f"A sample counted as affected if {trait.get('column', 'its value')} {relation} {trait[field]}. "
    return ""


def truth_of(options: Options) -> str:
    model = options["model"]
    return f"the {model['name']} model" if "name" in model else f"a model given in the {model['form']} form"


def full_truth_of(options: Options) -> str:
    """The model with its figures, and the population."""
    model = options["model"]
    figures = {
        name: model[name]
        for name in ("link", "mean", "prevalence", "heritability", "residual_sd")
        if name in model
    }
    for part in ("parameters", "levels", "effects", "components", "shares"):
        figures |= model.get(part, {})
    details = [f"{name} {value}" for name, value in figures.items()]
    for what, cells in (("cell values", model.get("cells")), ("cell SDs", options.get("cell_sds"))):
        if cells:
            in_order = sorted(cells, key=lambda cell: (cell["a"], cell["b"]))
            details.append(f"{what} {', '.join(format(cell['value'], 'g') for cell in in_order)}")
    return truth_of(options) + f" ({'; '.join(details)})" * bool(details) + f" in {_population_of(options)}"


def _population_of(options: Options) -> str:
    population = options.get("population", {})
    if cross := CROSSES.get(population.get("cross", options.get("design"))):
        fraction = population.get("recombination_fraction", 0.5)
        return f"{cross} with {'unlinked loci' if fraction == 0.5 else f'a recombination fraction of {fraction:g}'}"
    frequencies = options.get("frequencies") or [population.get(locus, {}).get("frequency") for locus in "ab"]
    if all(frequencies):
        return f"a population in Hardy–Weinberg equilibrium, with allele frequencies {listed(frequencies)}"
    return (
        "samples with the genotypes of an uploaded dataset"
        if "dataset_id" in options
        else "a population with given genotype frequencies"
    )
