"""A table of counts, and the models that a request asks to fit to it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.data.accounting import Account
from twolocus.engine.errors import InputError
from twolocus.engine.models.mechanisms import (
    AllelicModel,
    LocusNames,
    PenetranceModel,
    catalogue,
    model_named,
)
from twolocus.engine.penetrance.counts import CELLS, Counts, Unknowns
from twolocus.engine.penetrance.identifiability import parameter_count
from twolocus.engine.penetrance.request import PenetranceFitRequest
from twolocus.engine.schema import CROSSES, INBRED_LINES

Phenotype = Literal["affected", "unaffected"]


@dataclass(frozen=True)
class Candidate:
    """A model, with the outcome that it treats as the phenotype."""

    model: PenetranceModel
    phenotype: Phenotype = "affected"

    def events(self, affected: Floats, total: Floats | float = 1.0) -> Floats:
        return affected if self.phenotype == "affected" else total - affected

    def counts(self, counts: Counts) -> Counts:
        return counts if self.phenotype == "affected" else counts.swapped()


@dataclass(frozen=True)
class PenetranceStudy:
    counts: Counts
    """Where genotypes are unknown, those that are expected with a penetrance for each cell."""
    request: PenetranceFitRequest
    account: Account
    strata: list[str] | None = None
    sex_linked: bool = False
    unknowns: Unknowns | None = None
    saturated: float = 0.0
    """The log likelihood of `unknowns` with those penetrances."""

    @cached_property
    def known_share(self) -> float:
        return self.unknowns.known_share(self.counts) if self.unknowns else 1.0

    @cached_property
    def as_called(self) -> Counts:
        """Whole counts that tell about as much as the data do, which are what is resampled."""
        if not self.unknowns:
            return self.counts
        total = np.maximum((self.known_share * self.counts.total).round(), self.counts.occupied)
        affected = (total * self.counts.affected / self.counts.total.clip(1e-300)).round()
        return Counts(affected, total, self.counts.loci, self.counts.oversampling)

    @cached_property
    def names(self) -> tuple[LocusNames, ...]:
        loci = (self.account.a, self.account.b)
        return tuple(LocusNames(locus.name, locus.alleles) for locus in loci if locus and locus.alleles)

    @cached_property
    def genotypes(self) -> dict[int, dict[str, Any]]:
        """The labels of each cell that these loci can have."""
        a, b = self.account.a, self.account.b
        labels = [
            {"a": x, "b": y, "stratum": stratum}
            for stratum in self.strata or list[str | None]([None])
            for x in a.genotypes
            for y in (b.genotypes if b else [None])
        ]
        return dict(zip(range(0, CELLS * self.counts.strata, 1 if b else 3), labels, strict=True))

    @cached_property
    def candidates(self) -> list[Candidate]:
        loci, phenotype = self.counts.loci, self.request.phenotype
        masked = [
            locus
            for locus in (0, 1)
            if self.request.full_masking or not self.counts.genotypes_seen(locus).all()
        ]
        models = [
            model_named(name, loci, f"/models/{index}")
            for index, name in enumerate(self.request.models or catalogue(loci))
        ]
        # Two genotypes cannot tell p from q, so there q is 1, as in the paper.
        models = [
            model.fully_masked(masked) if isinstance(model, AllelicModel) else model for model in models
        ]
        phenotypes: list[Phenotype] = ["affected", "unaffected"] if phenotype == "both" else [phenotype]
        return [Candidate(model, phenotype) for phenotype in phenotypes for model in dict.fromkeys(models)]

    @cached_property
    def nested_pairs(self) -> list[tuple[int, int]]:
        """The places of each (dominant, recessive) pair of candidates that differ by one free q."""
        places = {(each.model.name, each.phenotype): place for place, each in enumerate(self.candidates)}
        occupied, pairs = self.counts.occupied, []
        for full, candidate in enumerate(self.candidates):
            if not isinstance(model := candidate.model, AllelicModel):
                continue
            for locus, masking in model.masking_parameters().items():
                reduced = places.get((model.made_dominant(locus).name, candidate.phenotype))
                if reduced is None or masking in dict(model.fixed):
                    continue
                if parameter_count(model, occupied) > parameter_count(
                    self.candidates[reduced].model, occupied
                ):
                    pairs.append((reduced, full))
        return pairs

    @property
    def is_mendelian(self) -> bool:
        return self.request.design in CROSSES and not self.sex_linked

    @cached_property
    def design_frequencies(self) -> Floats:
        """Mendelian cell frequencies for a cross of unlinked loci, and otherwise those of the population."""
        counts = self.counts
        if not self.is_mendelian:
            sizes = counts.total - counts.affected + counts.affected / counts.oversampling
            return sizes / float(sizes.sum())
        shares = counts.total.reshape(-1, CELLS).sum(axis=1) / counts.total.sum()
        return np.outer(shares, np.outer(self._mendelian(0), self._mendelian(1))).ravel()

    def _mendelian(self, locus: int) -> tuple[float, float, float]:
        if locus >= self.counts.loci:
            return 1, 0, 0
        if self.request.design != "backcross":
            return (0.5, 0, 0.5) if self.request.design in INBRED_LINES else (0.25, 0.5, 0.25)
        return (0, 0.5, 0.5) if self.counts.genotypes_seen(locus)[2] else (0.5, 0.5, 0)

    def require_possible_genotypes(self) -> None:
        if not self.is_mendelian or self.request.design != "backcross":
            return
        for locus in range(self.counts.loci):
            if self.counts.genotypes_seen(locus)[::2].all():
                raise InputError(
                    f"Locus {'ab'[locus]} shows both homozygotes, which a backcross cannot produce.",
                    "/design",
                )
