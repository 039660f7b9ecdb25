"""From fitted clusters to the model that places and predicts."""

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.cells import MEAN, SIZE
from twolocus.engine.clustering.alleles import Alleles
from twolocus.engine.clustering.borrowing import Borrowing
from twolocus.engine.clustering.grouping import Grouping
from twolocus.engine.clustering.mixture import normalised
from twolocus.engine.clustering.model import ClusterModel, Component, KnownGenotype
from twolocus.engine.clustering.partition import Partition
from twolocus.engine.clustering.request import GenotypeClusteringRequest

FEWEST_DF = 4
"""A cluster with fewer borrows the rest from the pooled variance."""
FEWEST_FOR_SHAPE = 80
NOT_NORMAL = 0.01
SHAPE_SCORES = np.linspace(-2, 2, 9)


def model_of(grouping: Grouping, found: Partition) -> ClusterModel:
    trait, mixture = found.trait, found.mixture
    counts = Alleles.of(grouping.loci, grouping.genotypes).counts(grouping.genotypes)
    borrowing, chances = (
        Borrowing(counts, trait.cells[MEAN], found.mean_variances, 0.0, 1.0),
        found.memberships,
    )
    if len(mixture.means) > 1:
        borrowing = Borrowing.fit(counts, trait.cells[MEAN], found.mean_variances)
    if borrowing.allele_variance:
        chances = normalised(
            np.log(borrowing.priors(mixture.weights, mixture.means, borrowing.left_out)) + found.log_densities
        )
    figures = zip(
        grouping.genotypes,
        trait.cells[MEAN].tolist(),
        found.mean_variances.tolist(),
        chances.tolist(),
        strict=True,
    )
    model = ClusterModel(
        scale=grouping.scale,
        centre=trait.centre,
        unit=trait.scale,
        components=_components(found),
        genotypes=[
            KnownGenotype(**dict(zip(KnownGenotype.model_fields, each, strict=True))) for each in figures
        ],
        allele_variance=borrowing.allele_variance,
        misfit_variance=borrowing.misfit_variance,
        terms=list(trait.slopes),
        covariates=grouping.covariates,
        central_spread=trait.central_spread,
        repeat_variance=trait.repeat_variance,
        shape=_shape(found),
        set_aside=grouping.set_aside,
        floor=grouping.floor,
        ceiling=grouping.ceiling,
    )
    for component, cluster in zip(
        model.components, _merged(model, grouping.request).argmax(axis=1), strict=True
    ):
        component.cluster = int(cluster) + 1
    return model


def _components(found: Partition) -> list[Component]:
    mixture, size = found.mixture, found.trait.sample_size
    sizes = (found.trait.cells[SIZE] @ found.memberships).clip(1e-9)
    dfs = (sizes - 1).clip(0) * (1 - len(found.trait.slopes) / size)
    squares, borrowed = sizes * mixture.variances, (FEWEST_DF - dfs).clip(0)
    variances = (squares + borrowed * squares.sum() / max(dfs.sum(), 1)) / (dfs + borrowed)
    precisions = (found.precisions @ found.memberships).clip(1)
    figures = mixture.weights, sizes / size, mixture.means, variances, variances / precisions, dfs + borrowed
    return [
        Component(**dict(zip(Component.model_fields, (number, *each), strict=True)))
        for number, each in enumerate(np.transpose(figures).tolist(), 1)
    ]


def _shape(found: Partition) -> list[tuple[float, float]]:
    """By Jarque and Bera's test. Censored values have no shape of their own to show."""
    samples, mixture = found.trait.samples, found.mixture
    if samples is None or len(samples.values) < FEWEST_FOR_SHAPE or samples.depths.any():
        return []
    own = found.labels[samples.groups]
    errors = (samples.values - mixture.means[own]) / samples.spreads / np.sqrt(mixture.variances[own])
    if not errors.std() > 0.5:
        return []
    scores = (errors - errors.mean()) / errors.std()
    statistic = len(scores) * ((scores**3).mean() ** 2 / 6 + ((scores**4).mean() - 3) ** 2 / 24)
    if special.chdtrc(2, statistic) > NOT_NORMAL:
        return []
    # The slight tilt parts tied quantiles.
    quantiles = np.quantile(errors, special.ndtr(SHAPE_SCORES), method="weibull") + 1e-6 * SHAPE_SCORES
    return list(zip(SHAPE_SCORES.tolist(), quantiles.tolist(), strict=True))


def _merged(model: ClusterModel, request: GenotypeClusteringRequest) -> Floats:
    """Components by clusters. The closest two neighbours are joined, for as long as any are too close."""
    merging = np.eye(len(model.components))
    while merging.shape[1] > 1 and (request.smallest_difference or request.smallest_ratio):
        medians = model.cluster_ranges(merging)[:, 0]
        gaps = np.full(len(medians) - 1, np.inf)
        if request.smallest_difference:
            gaps = np.abs(np.diff(medians)) / request.smallest_difference
        if request.smallest_ratio:
            gaps = np.minimum(
                gaps, np.abs(np.diff(np.log(medians.clip(1e-300)))) / np.log(request.smallest_ratio)
            )
        if gaps[closest := int(gaps.argmin())] >= 1:
            break
        merging[:, closest] += merging[:, closest + 1]
        merging = np.delete(merging, closest + 1, axis=1)
    return merging
