"""Each allele's effect and activity score, and whether their sum fits as well as the clusters."""

from collections.abc import Iterator

import numpy as np
from natsort import natsorted

from twolocus.engine.arrays import Floats
from twolocus.engine.cells import MEAN, SIZE, SQUARES, pool
from twolocus.engine.clustering.alleles import Allele, Alleles
from twolocus.engine.clustering.graded import GradedModel
from twolocus.engine.clustering.grouping import Grouping
from twolocus.engine.clustering.partition import Partition
from twolocus.engine.clustering.request import GenotypeClusteringRequest
from twolocus.engine.clustering.result import AlleleEffect, GradedFit
from twolocus.engine.clustering.summaries import variance_explained
from twolocus.engine.data.labels import level_of
from twolocus.engine.errors import InputError

MISFITS = 0.05
AS_GOOD = 0.98
"""Of the variance that the clusters explain."""
CLEARLY_APART = 4.0
"""In standard errors, for two alleles to be the ends of a score."""


def named_allele(alleles: Alleles, request: GenotypeClusteringRequest, field: str) -> list[Allele]:
    """At each locus that has it."""
    if (name := getattr(request, field)) is None:
        return []
    found = [each for each in alleles.seen if _bare(each[1]) == _bare(name)]
    if not found:
        raise InputError(f"No sample has the allele {name!r}.", f"/{field}")
    return [each for each in found if each[1] == name] or found


class Activities:
    """Effects are on the scale that was clustered. Scores and the fit are on the scale on which alleles add best."""

    def __init__(self, grouping: Grouping, found: Partition) -> None:
        self._request, self._found = grouping.request, found
        self._alleles = Alleles.of(grouping.loci, grouping.genotypes)
        self._plain = plain = GradedModel.of(found, self._alleles.counts(grouping.genotypes))
        self._logged = grouping.scale.transform == "log"
        self._scale, self._best, self._fitted = (
            plain.on_best_scale(found.trait.scale)
            if self._logged
            else (grouping.scale.transform, plain, plain.fitted)
        )

    def fit(self) -> GradedFit | None:
        """None if it has a parameter for every genotype."""
        cells, model = self._found.trait.cells, self._best
        if not model.df:
            return None
        total = pool(cells, 0 * self._found.labels)[SQUARES, 0]
        explained = 1 - (cells[SQUARES].sum() + cells[SIZE] @ (cells[MEAN] - self._fitted) ** 2) / total
        by_clusters = variance_explained(pool(cells, self._found.labels))
        return GradedFit(
            scale=self._scale,
            variance_explained=max(explained, 0.0),
            lack_of_fit_p_value=model.p_value,
            df=model.df,
            fits_as_well=model.p_value > MISFITS or explained >= AS_GOOD * by_clusters,
        )

    def effects(self) -> Iterator[AlleleEffect]:
        alleles, copies = (
            self._alleles,
            dict(zip(self._alleles.seen, self._plain.sizes @ self._plain.counts, strict=True)),
        )
        for place, locus in enumerate(alleles.loci):
            if not alleles.paired[place]:
                continue
            own = [each for each in natsorted(alleles.seen) if each[0] == place]
            asked = [*named_allele(alleles, self._request, "reference_allele"), (place, "*1")]
            reference = next((each for each in asked if each in own), None) or max(
                own, key=copies.__getitem__
            )
            effects, scores = (self._pulls(model, own, reference) for model in (self._plain, self._best))
            null = self._null_allele(scores, reference)
            for allele in own:
                figures = self._effect(effects[allele]) if allele in effects else {}
                figures |= self._score(scores[allele], scores[null]) if allele in scores and null else {}
                role = {reference: "reference", null: "null"}.get(allele)
                yield AlleleEffect(
                    locus=locus.name, name=allele[1], copies=round(copies[allele]), role=role, **figures
                )

    def _pulls(self, model: GradedModel, own: list[Allele], reference: Allele) -> dict[Allele, Floats]:
        pulls = {
            each: model.contrast(self._alleles.seen[each], self._alleles.seen[reference]) for each in own
        }
        return {each: pull for each, pull in pulls.items() if pull is not None}

    def _null_allele(self, pulls: dict[Allele, Floats], reference: Allele) -> Allele | None:
        """The furthest that is sure, on the side where most differ. Further copies of the gene make no null."""
        named = [
            each
            for each in named_allele(self._alleles, self._request, "null_allele")
            if each[0] == reference[0]
        ]
        estimates = {
            each: self._best.estimate(pulls[each])
            for each in pulls
            if (each in named if named else "x" not in each[1])
        }
        clear = {
            each: (value, error)
            for each, (value, error) in estimates.items()
            if abs(value) > CLEARLY_APART * error
        }
        side = np.sign(sum(np.sign(value) for value, _ in clear.values()))
        if not clear or len(pulls) < 3:
            return None
        return max(
            clear, key=lambda each: (clear[each][0] * side >= 0, abs(clear[each][0]) - 2 * clear[each][1])
        )

    def _effect(self, pull: Floats) -> dict[str, float]:
        value, error = np.multiply(self._plain.estimate(pull), self._found.trait.scale).tolist()
        margin = error * self._plain.critical_value
        figures = {"effect": value, "effect_lower": value - margin, "effect_upper": value + margin}
        return figures | ({"fold_change": float(np.exp(min(value, 300)))} if self._logged else {})

    def _score(self, pull: Floats, of_null: Floats) -> dict[str, float]:
        """The interval is Fieller's, for a ratio."""
        model, pulls = self._best, np.array([pull, of_null])
        values = pulls @ model.means
        (c, b), (_, a) = (
            np.outer(values, values) - model.critical_value**2 * (pulls * model.variances) @ pulls.T
        )
        margin = np.sqrt(max(b * b - a * c, 0))
        ends = {"activity_score_lower": 1 - (b + margin) / a, "activity_score_upper": 1 - (b - margin) / a}
        return {"activity_score": 1 - values[0] / values[1]} | (ends if a > 0 else {})


def _bare(name: str) -> str:
    """Without a gene's name or a star before it."""
    return level_of(name).split("*", 1)[-1]
