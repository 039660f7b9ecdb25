"""Data for interaction tests, as DataFrames.

A row is a cell if there is a `total`. Otherwise it is a sample, with the loci a and b, the trait y, which is
binary if it holds booleans, and the covariates x0, x1 and so on.
"""

import numpy as np
import pandas as pd
from scipy import stats

import twolocus as tl
from twolocus.engine.interaction.request import InteractionTestRequest

A, B = np.repeat(np.arange(3), 3), np.tile(np.arange(3), 3)


def binary_table(affected, totals, a=A, b=B):
    totals = np.broadcast_to(np.ravel(totals), len(a))
    return pd.DataFrame({"a": a, "b": b, "total": totals, "affected": np.ravel(affected)})


def summaries(means, sds, totals, a=A, b=B):
    return pd.DataFrame({"a": a, "b": b, "total": totals, "mean": means, "sd": sds})


def cohort(a, b, y, covariates=None):
    columns = () if covariates is None else covariates.T
    return pd.DataFrame({"a": a, "b": b, "y": y} | {f"x{i}": column for i, column in enumerate(columns)})


def kinds(codes):
    """Labels that are read as the genotypes of a multi-allelic locus."""
    return np.char.add("kind", codes.astype(str))


def samples(seed, size=400, *, binary, covariates=2, genotypes=(3, 3), confounded=True):
    """Unless `confounded`, the covariates are exactly uncorrelated with the cells, and no guard adds terms."""
    random = np.random.default_rng(seed)
    a, b = (random.integers(count, size=size) for count in genotypes)
    columns = random.normal(size=(size, covariates))
    if confounded:
        columns += 0.3 * a[:, None]
    elif covariates:
        columns -= pd.DataFrame(columns).groupby([a, b]).transform("mean").to_numpy()
    signal = random.normal(0, 0.3, genotypes)[a, b] + columns @ random.normal(0, 0.2, covariates)
    values = signal + random.logistic(size=size)
    loci = (codes if count == 3 else kinds(codes) for codes, count in zip((a, b), genotypes, strict=True))
    return cohort(*loci, values > 0.3 if binary else values + 20, columns)


def even_errors(size, distribution=stats.norm):
    """As evenly spread as a sample can be, in every stretch of it, so that F is not given up by chance."""
    return distribution.ppf((np.arange(size) * 0.6180339887 + 0.3) % 1)


def is_binary(data):
    return "affected" in data if "total" in data else data.y.dtype == bool


def is_diallelic(locus):
    return locus.dtype.kind == "i"


def covariates_of(data):
    return data.filter(regex="^x")


def fields_of(data):
    """Those of a request that say how to read the data, with a seed."""
    fields = {role: {"genotypes": [0, 1, 2]} if is_diallelic(data[role]) else {} for role in "ab"}
    if "total" in data:
        return fields | {"cells": data.to_dict("records"), "seed": 0}
    trait = {"affected": "true"} if is_binary(data) else {"type": "quantitative"}
    loci = {role: locus | {"column": role} for role, locus in fields.items()}
    return loci | {"trait": trait | {"column": "y"}, "covariates": list(covariates_of(data)), "seed": 0}


def analyse(data, **fields):
    return tl.interaction_test(None if "total" in data else data, **fields_of(data) | fields)


def loaded(data, **fields):
    """The first stage, which examines the data."""
    request = InteractionTestRequest(**fields_of(data) | fields)
    return tl.interaction_test.prepare(request, None if "total" in data else tl.read(data))


def examined(data, **fields):
    """The stage that resamples or, if no test needs that, the result."""
    return loaded(data, **fields).combine(iter(()))


def named(items):
    return {item.name: item for item in items}


def codes(result):
    return {note.code for note in result.notes}
