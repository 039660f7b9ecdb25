"""What is asked of a table of counts, and the models that follow from it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.errors import NoAnswerError
from twolocus.engine.penetrance.counts import Counts
from twolocus.engine.penetrance.identifiability import parameter_count
from twolocus.engine.penetrance.models import AllelicModel, Model, catalogue, model_named
from twolocus.engine.resampling import fewest_replicates

Design = Literal["f2", "backcross", "population"]
Phenotype = Literal["affected", "unaffected"]


@dataclass(frozen=True)
class Candidate:
    """A model, with the outcome that it treats as the phenotype."""

    model: Model
    phenotype: Phenotype = "affected"

    def events(self, affected: Floats, total: Floats) -> Floats:
        return affected if self.phenotype == "affected" else total - affected

    def counts(self, counts: Counts) -> Counts:
        return Counts(self.events(counts.affected, counts.total), counts.total, counts.loci)


@dataclass(frozen=True)
class Study:
    """No `models` means all of them. `full_masking` fixes q at 1 in every recessive model."""

    counts: Counts
    models: tuple[str, ...] = ()
    phenotypes: tuple[Phenotype, ...] = ("affected",)
    design: Design = "population"
    full_masking: bool = False
    replicates: int = 1000
    alpha: float = 0.05
    confidence: float = 0.95
    seed: int = 0

    def __post_init__(self) -> None:
        if 0 < self.replicates < fewest_replicates(self.alpha):
            raise NoAnswerError(
                f"A verdict at alpha {self.alpha} needs {fewest_replicates(self.alpha)} replicates."
            )
        self.design_frequencies()

    def candidates(self) -> list[Candidate]:
        loci = self.counts.loci
        models = [
            self._masked(model_named(name, loci)) for name in dict.fromkeys(self.models or catalogue(loci))
        ]
        return [Candidate(model, phenotype) for phenotype in self.phenotypes for model in models]

    def _masked(self, model: Model) -> Model:
        """Two genotypes cannot tell p from q, so there q is 1, as in the paper."""
        if not isinstance(model, AllelicModel):
            return model
        seen = self.counts.genotypes_seen
        return model.fixing(
            {q: 1.0 for i, q in model.masking_parameters().items() if self.full_masking or not seen(i).all()}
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
        if self.design == "population":
            return self.counts.total / float(self.counts.total.sum())
        return np.outer(self._mendelian(0), self._mendelian(1)).ravel()

    def _mendelian(self, locus: int) -> tuple[float, float, float]:
        if locus >= self.counts.loci:
            return 1, 0, 0
        if self.design == "f2":
            return 0.25, 0.5, 0.25
        first, _, last = self.counts.genotypes_seen(locus)
        if first and last:
            raise NoAnswerError(
                f"Locus {'ab'[locus]} shows both homozygotes, which a backcross cannot produce."
            )
        return (0, 0.5, 0.5) if last else (0.5, 0.5, 0)
