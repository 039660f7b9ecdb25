"""The figure of a genotype clustering, whose axis is in the trait's own units."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.clustering.measurements import AS_MEASURED
from twolocus.engine.clustering.model import ClusterModel
from twolocus.engine.clustering.result import STABLE, ClusteredGenotype, GenotypeClusteringResult
from twolocus.engine.clustering.scales import Scale
from twolocus.engine.data.traits import rescaled
from twolocus.engine.reports.style import WIDTH, Canvas, series, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 100
HATCHES = ["", "////", "....", "\\\\\\\\", "xxxx"]


@dataclass(frozen=True)
class Layout:
    """Figures are on the scale that was clustered."""

    scale: Scale
    shift: float
    """From the covariates' means to their reference values."""
    curves: list[tuple[int, float, float, float]]
    """Each component's cluster, share, mean and SD."""
    centres: dict[str, float]
    chosen: str | None = None
    """The transform that the result's values have yet to get."""

    @classmethod
    def of(cls, result: GenotypeClusteringResult) -> "Layout":
        if result.model is None:
            curves = [(each.cluster, each.sample_share, each.mean, each.sd or 0) for each in result.clusters]
            return cls(Scale(), 0.0, curves, {each.name: each.mean for each in result.genotypes})
        model = ClusterModel(**result.model)
        [means], [sds] = model.moments(model.deviations({}, 1))
        figures = zip(
            model.components,
            model.centre + model.unit * model.of_components("mean"),
            model.unit * sds,
            strict=True,
        )
        pairs = zip(result.genotypes, model.genotypes, strict=True)
        return cls(
            model.scale.model_copy(update={"non_negative": False}),
            model.unit * (means[0] - model.components[0].mean),
            [(each.cluster, each.share, mean, sd) for each, mean, sd in figures],
            {named.name: model.centre + model.unit * known.mean for named, known in pairs},
            result.transform if result.transform_chosen and result.transform != AS_MEASURED else None,
        )

    def places(self, clustered: Any) -> Floats:
        return self.scale.to_units(np.array(clustered, np.float64) + self.shift)

    def places_of_values(self, values: Floats) -> Floats:
        return self.places(rescaled(self.chosen, values) if self.chosen else values)


def draw_panels(result: GenotypeClusteringResult, figure: Canvas) -> None:
    layout = Layout.of(result)
    genotypes = sorted(result.genotypes, key=lambda each: (each.cluster, layout.centres[each.name]))
    height = 0.6 + 0.165 * min(max(len(genotypes), 8), MOST_NAMED)
    figure.set_size_inches(WIDTH, height + 2.3)
    grid = figure.add_gridspec(2, 2, width_ratios=[3, 1], height_ratios=[height, 1.7])
    values = figure.add_subplot(grid[0, 0])
    densities, bars = (
        figure.add_subplot(grid[1, 0], sharex=values),
        figure.add_subplot(grid[0, 1], sharey=values),
    )
    _set_scale(values, layout.scale.transform)
    handles = _draw_values(values, result, genotypes, layout)
    _draw_clusters(densities, result, layout)
    _draw_memberships(bars, genotypes)
    key = figure.add_subplot(grid[1, 1])
    key.axis("off")
    key.legend(list(handles.values())[:8], list(handles)[:8], loc="center left", markerscale=1.6, fontsize=8)


def _set_scale(axes: "Axes", transform: str) -> None:
    from matplotlib import ticker

    if transform == "log":
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 3), numticks=9))
        axes.xaxis.set(
            major_formatter=ticker.StrMethodFormatter("{x:g}"), minor_formatter=ticker.NullFormatter()
        )
    elif transform == "sqrt":
        axes.set_xscale(
            "function", functions=(lambda x: np.sign(x) * np.abs(x) ** 0.5, lambda x: x * np.abs(x))
        )


def _draw_values(
    axes: "Axes", result: GenotypeClusteringResult, genotypes: list[ClusteredGenotype], layout: Layout
) -> dict[str, Any]:
    handles, rows = {}, np.arange(len(genotypes))
    for index, cluster in enumerate(result.clusters):
        members = [(row, each) for row, each in enumerate(genotypes) if each.cluster == cluster.cluster]
        points = [(one.value, row, bool(one.censored)) for row, each in members for one in each.values]
        values, heights, limits = np.reshape(points, (-1, 3)).T
        places, style = layout.places_of_values(values), series(index) | {"linestyle": "", "markersize": 3.5}
        axes.plot(
            places[limits > 0], heights[limits > 0], markerfacecolor="none", markeredgewidth=0.6, **style
        )
        [handles[f"Cluster {cluster.cluster}"]] = axes.plot(
            places[limits == 0], heights[limits == 0], alpha=0.7, markeredgewidth=0, **style
        )
        for row, each in (member for member in members if not member[1].values):
            axes.errorbar(each.mean, row, xerr=each.sd, **series(index))
    axes.plot(
        layout.places([layout.centres[each.name] for each in genotypes]),
        rows,
        "|",
        color="black",
        markersize=8,
    )
    names = [
        f"{short(g.name)}{'†' * (g.stability is not None and g.stability < STABLE)} ({g.sample_size})"
        for g in genotypes
    ]
    named = slice(None if len(genotypes) <= MOST_NAMED else 0)
    axes.set_yticks(rows[named], names[named], fontsize=7.5)
    axes.set(ylim=(-0.7, len(genotypes) - 0.3), title="A  Values by genotype (samples)")
    axes.grid(axis="y", color="#eeeeee")
    return handles


def _draw_clusters(axes: "Axes", result: GenotypeClusteringResult, layout: Layout) -> None:
    z, curves = np.linspace(-3.2, 3.2, 129), [each for each in layout.curves if each[3] and each[1] > 1e-6]
    tallest = max((share / sd for _, share, _, sd in curves), default=1)
    for cluster, share, mean, sd in curves:
        axes.plot(
            layout.places(mean + sd * z),
            share / sd / tallest * np.exp(-z * z / 2),
            color=series(cluster - 1)["color"],
        )
    for index, each in enumerate(result.clusters):
        if each.median is not None and each.sample_size:
            height = -0.08 - 0.4 * index / len(result.clusters)
            axes.plot(
                np.array([each.lower, each.median, each.upper]), [height] * 3, markevery=[1], **series(index)
            )
    name = result.trait_name
    if layout.scale.transform != AS_MEASURED:
        name = result.options.get("trait", {}).get("column", "trait")
    axes.set(xlabel=short(name, 60), ylabel="Density", title="B  Clusters", yticks=[])


def _draw_memberships(axes: "Axes", genotypes: list[ClusteredGenotype]) -> None:
    shares = np.array([[one.probability for one in each.memberships] for each in genotypes])
    for index, (own, ends) in enumerate(zip(shares.T, shares.cumsum(axis=1).T, strict=True)):
        style = {
            "color": series(index)["color"],
            "hatch": HATCHES[index % 5],
            "edgecolor": "white",
            "linewidth": 0,
        }
        axes.barh(np.arange(len(own)), own, left=ends - own, **style)
    axes.set(xlim=(0, 1), title="C  Membership")
    axes.tick_params(left=False, labelleft=False)
