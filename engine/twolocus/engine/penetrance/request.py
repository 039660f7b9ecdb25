"""The request of a penetrance fit."""

from typing import Any, Literal

from pydantic import Field

from twolocus.engine.data.request import ObservedRequest
from twolocus.engine.errors import InputError
from twolocus.engine.schema import Alpha, Confidence, Label, ObservedDesign, Replicates


class PenetranceFitRequest(ObservedRequest):
    design: ObservedDesign | None = None
    """How the samples were chosen. It can be left out only if the file shows a cross."""
    prevalence: float | None = Field(None, ge=1e-9, le=1 - 1e-9)
    """The share affected in the population that a case-control sample came from."""
    strata: Label | None = None
    """A column of backgrounds, such as sex or batch, each of which gets its own p_ext or baseline. With `samples`, a key of their `covariates`."""
    models: list[Label] | None = Field(None, min_length=1, max_length=100)
    """Names from `GET /v1/models`; by default all."""
    phenotype: Literal["affected", "unaffected", "both"] = "affected"
    """The outcome that the acting alleles lead to."""
    full_masking: bool = False
    """Fix the masking allele's penetrance at 1 in every recessive model, as a backcross always does."""
    replicates: Replicates = 1000
    """Bootstrap replicates; 0 leaves the asymptotic p-values alone. A model whose verdict is in doubt gets more."""
    alpha: Alpha = 0.05
    """A model fits if its goodness-of-fit p-value is above this. The loci are tested at it too."""
    confidence: Confidence = 0.95

    def check(self, *, shows_cross: bool) -> None:
        if self.prevalence is not None and self.design not in (None, "case_control"):
            raise InputError(
                f"A prevalence is for cases and controls, and the design {self.design} is unselected.",
                "/prevalence",
            )
        if self.design == "case_control" and self.prevalence is None:
            raise InputError(
                "Penetrances cannot be read off case-control counts without the prevalence.", "/prevalence"
            )
        if self.design is None and self.prevalence is None and not shows_cross:
            raise InputError(
                "Give the design: a cross such as f2 or backcross, population for an unselected sample, or "
                "case_control with the prevalence. Penetrances depend on how the samples were chosen.",
                "/design",
            )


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
