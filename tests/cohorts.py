"""Cohorts with a known truth, for the tests and checks of planning, pooling and batches."""

import numpy as np
import pandas as pd
from scipy import special

import twolocus as tl

A, B = np.array(["AA", "AG", "GG"]), np.array(["CC", "CT", "TT"])
STATUS, LEVEL = {"column": "status", "affected": 1}, {"column": "level", "type": "quantitative"}


def cohort(rng, size, interaction=0.0, main=0.2, frequencies=(0.4, 0.45), baseline=0.0):
    a, b = (rng.binomial(2, each, size) for each in frequencies)
    predictors = baseline + main * (a + (b > 0)) + interaction * (a - 1) * (b - 1)
    status = 1 * (rng.random(size) < special.expit(predictors))
    return pd.DataFrame(
        {"rs1": A[a], "rs2": B[b], "status": status, "level": predictors + rng.normal(size=size)}
    )


def analysed(frame, trait=STATUS, **fields):
    return tl.interaction_test(
        frame, **{"a": "rs1", "b": "rs2", "trait": trait, "replicates": 0, "seed": 1} | fields
    )
