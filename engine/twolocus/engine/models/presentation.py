"""Models in words, and conversions and power, shown."""

from typing import TYPE_CHECKING

from twolocus.engine.models.parameterizations import INTERACTION_EFFECTS
from twolocus.engine.models.replies import WithVariance
from twolocus.engine.reports.phrases import listed
from twolocus.engine.reports.presentation import Options, Presentation, Sheet, flat

if TYPE_CHECKING:
    from twolocus.engine.models.conversion import ConversionResult
    from twolocus.engine.models.power import PowerResult
from twolocus.engine.schema import CROSSES

EPI2LOC = (
    "Walters RK, Laurin C, Lubke GH (2014). Epi2Loc: an R package to investigate two-locus epistatic models. "
    "Twin Research and Human Genetics 17:272–278."
)


def truth_of(options: Options) -> str:
    model = options["model"]
    if origin := model.get("origin"):
        return (
            f"the {origin['name']} model"
            if "name" in origin
            else f"the model fitted to {origin['sample_size']:,} samples"
        )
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


def name_of_test(tested: list[str], df: int) -> str:
    return f"{df}-d.f. test of {'interaction' if tuple(tested) == INTERACTION_EFFECTS else ', '.join(tested)}"


def variance_sheet(result: WithVariance, caption: str) -> Sheet:
    shares = dict(result.variance_shares or ())
    rows = [
        {"effect": name, "variance": size, "share": shares.get(name)}
        for name, size in result.variance_components or ()
        if size is not None
    ]
    return Sheet(caption, lambda: rows, "effect variance share")


def present_conversion(result: "ConversionResult", options: Options) -> Presentation:
    model, caption = result.model, f"The model in the {result.model.form} form."
    named = model.effects or model.components or model.shares or ()
    rows = list(map(flat, model.cells or ())) or [{"effect": name, "value": value} for name, value in named]
    sheets = {"model": Sheet(caption, lambda: rows, "a b effect value")}
    if result.variance:
        sheets["variance"] = variance_sheet(result, f"The variance, on the {result.variance.scale} scale.")
    for name in ("marginals", "standard_errors", "covariance", "design_matrix"):
        if entries := getattr(result, name):
            sheets[name.replace("_", "-")] = Sheet(f"The {name.replace('_', ' ')}.", entries)
    methods = f"We rewrote {truth_of(options)} in the {model.form} form (see Walters et al. 2014)."
    return Presentation("A two-locus model, converted", {}, sheets, methods, [EPI2LOC])


def present_power(result: "PowerResult", options: Options) -> Presentation:
    columns = "sample_size power alpha df noncentrality"
    sheets = {"power": Sheet("The test.", lambda: [result.model_dump(include=set(columns.split()))], columns)}
    if effect := result.detectable_effect:
        sheets["detectable-cells"] = Sheet(
            "The model at the smallest detectable effect.", effect.cells, "a b value"
        )
    simulated = " and, since some cells are rare, by simulation" * (
        result.power < (result.power_asymptotic or 0)
    )
    methods = (
        f"We planned under {full_truth_of(options)}. The power of the {name_of_test(result.test, result.df)}, with effects in the "
        f"{result.parameterization} parameterisation on the {result.link} scale, was found from its noncentral distribution (see Walters et al. 2014){simulated}."
    )
    return Presentation("Power and sample size", {}, sheets, methods, [EPI2LOC])
