"""The parametric bootstrap: redraw each cell's affected count from a fit, and refit."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.penetrance.fitting import best_fit, fit_tables, penetrances, starts_for
from twolocus.engine.penetrance.models import AllelicModel
from twolocus.engine.penetrance.study import Candidate, Study
from twolocus.engine.resampling import Tally, blocks


@dataclass(frozen=True)
class Tallies:
    """In the order of the study's candidates and nested pairs."""

    fits: list[Tally]
    nested: list[Tally]
    no_effect: Tally

    def __add__(self, other: "Tallies") -> "Tallies":
        return Tallies(
            [mine + theirs for mine, theirs in zip(self.fits, other.fits, strict=True)],
            [mine + theirs for mine, theirs in zip(self.nested, other.nested, strict=True)],
            self.no_effect + other.no_effect,
        )


def bootstrap(study: Study, replicates: range) -> Tallies:
    """Row 0 of every batch is the observed table, so it meets exactly the search that the replicates do."""
    counts, pairs = study.counts, study.nested_pairs()
    total = np.tile(counts.total, (1 + len(replicates), 1))

    def tables(risks: Floats) -> Floats:
        # Every model draws from one stream, so that equal fits get equal p-values.
        expected = risks * counts.total
        risks = np.where(expected < 1e-6, 0, np.where(counts.total - expected < 1e-6, 1, risks))
        sizes = counts.total.astype(np.int64)
        draws = (
            rng.binomial(sizes, risks, (n, 9)) for rng, n in blocks(study.seed, "penetrance", replicates)
        )
        return np.vstack([counts.affected, *draws])

    def deviances(candidate: Candidate, affected: Floats) -> Floats:
        return fit_tables(candidate.model, candidate.events(affected, total), total)[0]

    fits, nested = [], {}
    for candidate in study.candidates():
        slots = best_fit(candidate.model, candidate.counts(counts)).slots
        fitted = np.nan_to_num(penetrances(candidate.model, slots, counts.occupied))
        affected = tables(candidate.events(fitted, np.ones(9)))
        misfit = deviances(candidate, affected)
        fits.append(_tally(misfit))
        for reduced, full in pairs:
            if reduced == candidate:
                nested[reduced, full] = _tally(np.maximum(misfit - deviances(full, affected), 0))
    pooled = np.full(9, counts.affected.sum() / counts.total.sum())
    return Tallies(fits, [nested[pair] for pair in pairs], _tally(no_effect_deviance(tables(pooled), total)))


def _tally(statistics: Floats) -> Tally:
    return Tally.of(statistics[0], statistics[1:])


def no_effect_deviance(affected: Floats, total: Floats) -> Floats:
    """The deviance of one penetrance for all cells, for each row of counts."""
    expected = total * affected.sum(axis=-1, keepdims=True) / total.sum(axis=-1, keepdims=True)
    terms = special.kl_div(affected, expected) + special.kl_div(total - affected, total - expected)
    return np.asarray(np.maximum(2 * terms.sum(axis=-1), 0))


def searches_per_replicate(study: Study) -> int:
    """About how many descents one replicate costs."""
    fitted = [*study.candidates(), *(full for _, full in study.nested_pairs())]
    return sum(len(starts_for(c.model)) if isinstance(c.model, AllelicModel) else 1 for c in fitted)
