"""A table of counts, and the models that a request asks to fit to it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.data.accounting import Account
from twolocus.engine.errors import InputError
from twolocus.engine.models.mechanisms import AllelicModel, PenetranceModel, catalogue, model_named
from twolocus.engine.penetrance.fitting import CELLS, Counts
from twolocus.engine.penetrance.identifiability import parameter_count
from twolocus.engine.penetrance.request import PenetranceFitRequest

Phenotype = Literal["affected", "unaffected"]


@dataclass(frozen=True)
class Candidate:
    """A model, with the outcome that it treats as the phenotype."""

    model: PenetranceModel
    phenotype: Phenotype = "affected"

    def events(self, affected: Floats, total: Floats) -> Floats:
        return affected if self.phenotype == "affected" else total - affected

    def counts(self, counts: Counts) -> Counts:
        return Counts(self.events(counts.affected, counts.total), counts.total, counts.loci)


@dataclass(frozen=True)
class PenetranceStudy:
    counts: Counts
    request: PenetranceFitRequest
    account: Account

    def genotypes(self) -> dict[int, dict[str, Any]]:
        """The labels of each cell that these loci can have."""
        a, b = self.account.a, self.account.b
        labels = [{"a": x, "b": y} for x in a.genotypes for y in (b.genotypes if b else [None])]
        return dict(zip(range(0, CELLS, 1 if b else 3), labels, strict=True))

    def candidates(self) -> list[Candidate]:
        loci, phenotype = self.counts.loci, self.request.phenotype
        names = enumerate(self.request.models or catalogue(loci))
        models = dict.fromkeys(
            self._masked(model_named(name, loci, f"/models/{index}")) for index, name in names
        )
        phenotypes: list[Phenotype] = ["affected", "unaffected"] if phenotype == "both" else [phenotype]
        return [Candidate(model, phenotype) for phenotype in phenotypes for model in models]

    def _masked(self, model: PenetranceModel) -> PenetranceModel:
        """Two genotypes cannot tell p from q, so there q is 1, as in the paper."""
        if not isinstance(model, AllelicModel):
            return model
        seen = self.counts.genotypes_seen
        return model.fixing(
            {
                q: 1.0
                for i, q in model.masking_parameters().items()
                if self.request.full_masking or not seen(i).all()
            }
        )

    def nested_pairs(self) -> list[tuple[Candidate, Candidate]]:
        """Each (dominant, recessive) pair of candidates that differ by one free q."""
        candidates = self.candidates()
        by_name = {(candidate.model.name, candidate.phenotype): candidate for candidate in candidates}
        occupied = self.counts.occupied
        pairs = []
        for full in candidates:
            if not isinstance(model := full.model, AllelicModel):
                continue
            for locus, masking in model.masking_parameters().items():
                reduced = by_name.get((model.made_dominant(locus).name, full.phenotype))
                if not reduced or masking in dict(model.fixed):
                    continue
                if parameter_count(model, occupied) > parameter_count(reduced.model, occupied):
                    pairs.append((reduced, full))
        return pairs

    def design_frequencies(self) -> Floats:
        """Mendelian cell frequencies for a cross of unlinked loci, and observed ones for a population."""
        if self.request.design == "population":
            return self.counts.total / float(self.counts.total.sum())
        return np.outer(self._mendelian(0), self._mendelian(1)).ravel()

    def _mendelian(self, locus: int) -> tuple[float, float, float]:
        if locus >= self.counts.loci:
            return 1, 0, 0
        if self.request.design == "f2":
            return 0.25, 0.5, 0.25
        first, _, last = self.counts.genotypes_seen(locus)
        if first and last:
            raise InputError(
                f"Locus {'ab'[locus]} shows both homozygotes, which a backcross cannot produce.", "/design"
            )
        return (0, 0.5, 0.5) if last else (0.5, 0.5, 0)
