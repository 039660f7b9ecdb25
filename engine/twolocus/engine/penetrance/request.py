"""The request of a penetrance fit."""

from typing import Any, Literal

from pydantic import Field

from twolocus.engine.data.request import ObservedRequest
from twolocus.engine.schema import Alpha, Confidence, Design, Label, Replicates


class PenetranceFitRequest(ObservedRequest):
    design: Design = "population"
    """A cross weighs the internal share by Mendelian frequencies. Case-control samples are refused."""
    models: list[Label] | None = Field(None, min_length=1, max_length=100)
    """Names from `GET /v1/models`. By default, all 69 for two loci and all four for one."""
    phenotype: Literal["affected", "unaffected", "both"] = "affected"
    """The outcome that the acting alleles lead to."""
    full_masking: bool = False
    """Fix the masking allele's penetrance at 1 in every recessive model, as a backcross always does."""
    replicates: Replicates = 1000
    """Bootstrap replicates; 0 leaves the asymptotic p-values alone."""
    alpha: Alpha = 0.05
    """A model fits if its goodness-of-fit p-value is above this."""
    confidence: Confidence = 0.95


# Deaths in the Listeria cross of Boyartchuk et al. (2001), by the genotypes at D5M357 and D13M147.
_DEATHS = {"AA": (5, 8), "AH": (7, 18), "AB": (0, 4), "HA": (22, 23), "HH": (11, 23), "HB": (6, 9)}
_DEATHS |= {"BA": (13, 13), "BH": (12, 12), "BB": (5, 6)}

LISTERIA: dict[str, Any] = {
    "cells": [
        {"a": cell[0], "b": cell[1], "affected": dead, "total": total}
        for cell, (dead, total) in _DEATHS.items()
    ],
    "a": {"name": "D5M357"},
    "b": {"name": "D13M147"},
    "design": "f2",
    "seed": 1,
}
