"""Data that are hard on a fast scan, and two ways to scan arrays. A negative call is missing."""

import numpy as np
import pandas as pd

import twolocus as tl
from twolocus.engine.bitsets import pack_calls
from twolocus.engine.mixed import Relatedness
from twolocus.engine.scan.genotypes import Genotypes
from twolocus.engine.scan.null import fit_null
from twolocus.engine.scan.packed import PackedScan
from twolocus.engine.scan.request import PairScanRequest


def awkward(seed, size, count, binary, width):
    """Rare and linked markers, missing calls, a duplicate, a strong locus and skewed covariates."""
    rng = np.random.default_rng(seed)
    markers = rng.binomial(2, rng.uniform(0.03, 0.6, (count, 1)), (count, size))
    for index in range(1, count, 3):
        markers[index] = np.where(rng.random(size) < rng.uniform(0.5, 1), markers[index - 1], markers[index])
    covariates = np.column_stack([rng.exponential(size=size), rng.random(size) < 0.3, rng.normal(size=size)])
    covariates = covariates[:, :width]
    trait = rng.uniform(0, 2) * (markers[0] > 0) + rng.uniform(0, 2) * (markers[1] == markers[2])
    trait += covariates @ rng.normal(size=width) + rng.logistic(size=size)
    markers[rng.random((count, size)) < rng.choice([0, 0, 0.05, 0.4, 0.7], (count, 1))] = -1
    markers[-1] = markers[-2]
    return markers, trait > np.quantile(trait, rng.uniform(0.1, 0.9)) if binary else trait, covariates


def tabled(markers, trait, covariates=None, strata=None):
    """A DataFrame with the markers m0, m1 and so on, and the fields that scan it. Booleans are a binary trait."""
    calls = {f"m{index}": np.where(marker < 0, np.nan, marker) for index, marker in enumerate(markers)}
    adjusted = {} if covariates is None else {f"x{i}": column for i, column in enumerate(covariates.T)}
    frame = pd.DataFrame(calls | adjusted | {"y": trait} | ({} if strata is None else {"centre": strata}))
    return frame, {
        "markers": list(calls),
        "genotypes": [0, 1, 2],
        "trait": {"column": "y"}
        | ({"affected": "true"} if trait.dtype == bool else {"type": "quantitative"}),
        "covariates": list(adjusted),
        "strata": None if strata is None else "centre",
        "seed": 0,
    }


def scan(markers, trait, covariates=None, strata=None, **options):
    frame, fields = tabled(markers, trait, covariates, strata)
    return tl.scan_pairs(frame, **fields | options)


def null_of(study):
    """The null model of unrelated samples, and the scan to run with it."""
    return fit_null(study, Relatedness(), np.arange(len(study.trait)))


def packed(markers, trait, covariates=None, strata=None, sets=None, **options):
    """What the kernels take."""
    return PackedScan.of(
        PairScanRequest(**{"dataset_id": "arrays", "trait": {}, "seed": 0} | options),
        Genotypes.of(np.array_split(pack_calls(np.clip(markers, -1, 2).astype(np.uint8)), 3), len(trait)),
        trait.astype(np.float64),
        binary=trait.dtype == bool,
        covariates=np.empty((len(trait), 0)) if covariates is None else covariates,
        strata=strata,
        sets=tuple(np.isin(range(len(markers)), list(each)) for each in sets or [range(len(markers))] * 2),
        map_places=np.full((len(markers), 2), np.nan),
        crossed=False,
    ).with_loadings()
