"""Replicates of a scan: the trait's values change places among samples that were genotyped alike.

Where covariates or single loci must keep their effects, an arrangement is as likely as those effects make it (the
conditional permutation of Berrett et al., 2020). That holds whatever the trait's distribution, and whoever was typed.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from twolocus.engine import spans
from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.cells import summarise
from twolocus.engine.compiled import kernel
from twolocus.engine.data.traits import rescaled
from twolocus.engine.resampling import generator
from twolocus.engine.scan.mapping.genome import Genome

FEWEST_IN_STRATUM = 10
DISTINCT_MARKERS = 0.03
"""Two sets of samples were genotyped differently if this share of the markers is mostly called in just one of them."""
SEARCH_STEP = 4.0
MOST_LOCI, SAMPLES_FOR_LOCUS = 12, 20
KEPT_MEAN, KEPT_VARIANCE = 0.5, 0.2
"""A locus is kept if its p-value is below this, divided by the number of markers."""
PARTNERS = 12
RIDGE = 0.05
SWEEPS = 40


def genotyping_patterns(called: Flags) -> Ints:
    """Markers by samples. The samples are halved again and again, for as long as the halves were genotyped differently."""
    patterns, waiting = np.zeros(called.shape[1], np.int64), [np.arange(called.shape[1])]
    called = called[:: 1 + len(called) // 500]
    while waiting:
        members = waiting.pop()
        own = called[:, members]
        centred = own - own.mean(axis=1, keepdims=True)
        side = centred[(centred**2).sum(axis=1).argmax()] > 0
        for _ in range(4 * (0 < side.sum() < len(side))):
            scores = (centred[:, side].mean(axis=1) - centred[:, ~side].mean(axis=1)) @ centred
            side = scores > (scores[side].mean() + scores[~side].mean()) / 2
        if min(side.sum(), (~side).sum()) >= FEWEST_IN_STRATUM:
            gaps = np.abs(own[:, side].mean(axis=1) - own[:, ~side].mean(axis=1))
            if np.mean(gaps > 0.75) >= DISTINCT_MARKERS:
                patterns[members[side]] = patterns.max() + 1
                waiting += [members[side], members[~side]]
    return patterns


@dataclass(frozen=True)
class Shuffle:
    strata: Ints
    features: Floats
    """Functions of the trait, by samples."""
    tilts: Floats
    """An arrangement's log chance is the sum of each sample's tilts times the features of the value that it gets."""

    def draw(self, trait: Floats, seed: int, stream: str, replicates: range) -> Floats:
        order = np.lexsort((self.tilts[0], self.strata))
        bounds = np.append(0, np.cumsum(np.bincount(self.strata)))
        features, tilts = (np.ascontiguousarray(each[:, order].T) for each in (self.features, self.tilts))
        drawn = np.empty((len(replicates), len(trait)))
        for row, replicate in zip(drawn, replicates, strict=True):
            row[order] = trait[
                order[_arrangement(bounds, features, tilts, generator(seed, stream, replicate))]
            ]
        return drawn


@dataclass(frozen=True)
class Nulls:
    of_nothing: Shuffle
    of_interaction: Shuffle | None
    """It keeps the effects of single loci too, if there are any."""
    mean_loci: list[str]
    variance_loci: list[str]


def fit_nulls(genome: Genome, strata: Ints, of_x: bool) -> Nulls:
    names, terms = _candidates(genome, of_x)
    scores = genome.trait if genome.binary else rescaled("rank_normal", genome.trait)
    features, covariates = np.array([scores] if genome.binary else [scores, scores**2]), genome.covariates
    count = sum(int(each.calls.any(axis=1).sum()) for each in genome.chromosomes)
    means, residuals = _chosen(terms, covariates, scores, strata, KEPT_MEAN / count)
    variances = (
        [] if genome.binary else _chosen(terms, covariates, residuals**2, strata, KEPT_VARIANCE / count)[0]
    )

    def shuffle(of_mean: list[int], of_variance: list[int]) -> Shuffle:
        designs = [
            np.column_stack([covariates, *terms[places].reshape(-1, len(strata))])
            for places in (of_mean + of_variance, of_variance)
        ]
        return Shuffle(strata, features, _tilts(designs[: len(features)], features, strata))

    with_loci = shuffle(means, variances) if means or variances else None
    return Nulls(shuffle([], []), with_loci, [names[i] for i in means], [names[i] for i in variances])


def _candidates(genome: Genome, of_x: bool) -> tuple[list[str], Floats]:
    """Places by two terms by samples. A locus between markers has to be one, or its markers would seem to interact."""
    names, terms = list[str](), []
    for chromosome, on_x in zip(genome.chromosomes, genome.on_x, strict=True):
        if of_x or not on_x:
            chromosome = chromosome.on_grid(SEARCH_STEP * genome.mapped)
            chances = genome.chances(chromosome)[0]
            names += [marker.name for marker in chromosome.markers]
            terms.append(
                np.stack(
                    [chances[:, -1] - chances[:, 0], chances[:, 1] * (chances.shape[1] - 2)],
                    axis=1,
                    dtype=np.float32,
                )
            )
    return names, np.concatenate(terms)


def _chosen(
    terms: Floats, covariates: Floats, values: Floats, strata: Ints, least: float
) -> tuple[list[int], Floats]:
    """Places, strongest first, by score tests within strata; and the residuals that they leave."""
    _, means, squares = summarise(strata, values)
    sds = np.sqrt(squares / np.bincount(strata))[strata]
    known = np.column_stack([np.eye(len(means))[strata], covariates]) * sds[:, None]
    basis = spans.range_of(known) if sds.any() else known[:, :0]
    residuals, terms = (values - means[strata]) / sds.clip(1e-100), terms * sds.astype(np.float32)
    chosen, floor = list[int](), 1e-3 * float(sds @ sds) / len(sds)
    while True:
        residuals = residuals - basis @ (residuals @ basis)
        terms -= terms @ basis.astype(np.float32) @ basis.T.astype(np.float32)
        first, second = terms.swapaxes(0, 1)
        second -= (
            first
            * (np.einsum("pi,pi->p", first, second) / (np.einsum("pi,pi->p", first, first) + floor))[:, None]
        )
        informations = np.einsum("pti,pti->pt", terms, terms)
        gains = ((terms @ residuals.astype(np.float32)) ** 2 / (informations + floor)).sum(axis=1) / max(
            residuals.var(), 1e-12
        )
        p_values = special.chdtrc((informations > 10 * floor).sum(axis=1).clip(1), gains.astype(np.float64))
        best = int(np.lexsort((-gains, p_values))[0])
        if p_values[best] > least or len(chosen) >= min(MOST_LOCI, len(values) // SAMPLES_FOR_LOCUS):
            return chosen, residuals * sds
        chosen.append(best)
        basis = spans.range_of(terms[best, informations[best] > floor].T.astype(np.float64))


def _tilts(designs: list[Floats], features: Floats, strata: Ints) -> Floats:
    """Each feature's, from the chances that two samples have their own values and not each other's (Liang and Qin, 2000)."""
    size = len(strata)
    designs = [
        spans.range_of(each - each.mean(axis=0)) * math.sqrt(size) if each.size else each for each in designs
    ]
    random, ones = generator(0, "partners"), np.argsort(strata, kind="stable")
    others = np.concatenate([np.lexsort((random.random(size), strata)) for _ in range(PARTNERS)])
    ones = np.tile(ones, PARTNERS)
    gaps = np.hstack(
        [
            (x[ones] - x[others]) * (t[ones] - t[others])[:, None]
            for x, t in zip(designs, features, strict=True)
        ]
    )
    slopes, ridge = np.zeros(gaps.shape[1]), RIDGE * PARTNERS * np.eye(gaps.shape[1])
    for _ in range(50 * bool(len(slopes))):
        swapped = special.expit(-gaps @ slopes)
        step = np.linalg.solve(
            (gaps.T * (swapped * (1 - swapped))) @ gaps + ridge, swapped @ gaps - ridge @ slopes
        )
        slopes += step
        if np.abs(step).max() < 1e-6:
            break
    return np.array(
        [x @ each for x, each in zip(designs, np.split(slopes, [designs[0].shape[1]]), strict=False)]
    )


@kernel
def _arrangement(bounds: Ints, features: Floats, tilts: Floats, random: np.random.Generator) -> Ints:
    """By Metropolis's swaps, from the observed one. Samples are in order of stratum, and then of their first tilt."""
    held, even = np.arange(len(tilts)), not tilts.any()
    for stratum in range(len(bounds) - 1):
        start, size = bounds[stratum], bounds[stratum + 1] - bounds[stratum]
        for sweep in range(1 if even else SWEEPS):
            # Strong tilts refuse most distant partners, so some sweeps look near by.
            reach = size if sweep % 2 == 0 else max(size >> 1 + sweep // 2 % 5, 2)
            for place in range(size):
                offset = int(random.random() * (size - place if even else reach))
                one, other, gain = start + place, start + (place + offset) % size, 0.0
                for term in range(tilts.shape[1]):
                    gain += (tilts[one, term] - tilts[other, term]) * (
                        features[held[other], term] - features[held[one], term]
                    )
                if gain >= 0 or random.standard_exponential() > -gain:
                    held[one], held[other] = held[other], held[one]
    return held
