"""The parametric bootstrap: redraw each cell's affected count from a fit, and refit."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.penetrance.fitting import best_fit, fit_seconds, fit_tables, penetrances
from twolocus.engine.penetrance.study import Candidate, PenetranceStudy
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


def bootstrap(study: PenetranceStudy, replicates: range) -> Tallies:
    pairs, fits, nested = study.nested_pairs(), [], {}
    for candidate in study.candidates():
        affected = _tables(study, _fitted_risks(study, candidate), replicates)
        misfit = _deviances(study, candidate, affected)
        fits.append(_tally(misfit))
        for reduced, full in pairs:
            if reduced == candidate:
                nested[reduced, full] = _tally(np.maximum(misfit - _deviances(study, full, affected), 0))
    counts = study.counts
    without_effect = _tables(study, np.full(9, counts.affected.sum() / counts.total.sum()), replicates)
    return Tallies(
        fits, [nested[pair] for pair in pairs], _tally(no_effect_deviance(without_effect, counts.total))
    )


def replicate_deviances(study: PenetranceStudy, candidate: Candidate, replicates: range) -> Floats:
    return _deviances(study, candidate, _tables(study, _fitted_risks(study, candidate), replicates))[1:]


def _fitted_risks(study: PenetranceStudy, candidate: Candidate) -> Floats:
    slots = best_fit(candidate.model, candidate.counts(study.counts)).slots
    return candidate.events(
        np.nan_to_num(penetrances(candidate.model, slots, study.counts.occupied)), np.ones(9)
    )


def _tables(study: PenetranceStudy, risks: Floats, replicates: range) -> Floats:
    """Row 0 is the observed table, so it meets exactly the search that the replicates do."""
    total = study.counts.total
    # Every model draws from one stream, and rounding residue is cleared, so equal fits draw equal tables.
    risks = np.where(risks * total < 1e-6, 0, np.where((1 - risks) * total < 1e-6, 1, risks))
    runs = blocks(study.request.seed, "penetrance", replicates)
    return np.vstack(
        [study.counts.affected, *(rng.binomial(total.astype(np.int64), risks, (n, 9)) for rng, n in runs)]
    )


def _deviances(study: PenetranceStudy, candidate: Candidate, affected: Floats) -> Floats:
    total = np.tile(study.counts.total, (len(affected), 1))
    return fit_tables(candidate.model, candidate.events(affected, total), total)[0]


def _tally(statistics: Floats) -> Tally:
    return Tally.of(statistics[0], statistics[1:])


def no_effect_deviance(affected: Floats, total: Floats) -> Floats:
    """The deviance of one penetrance for all cells, for each row of counts."""
    expected = total * affected.sum(axis=-1, keepdims=True) / total.sum(axis=-1, keepdims=True)
    terms = special.kl_div(affected, expected) + special.kl_div(total - affected, total - expected)
    return np.asarray(np.maximum(2 * terms.sum(axis=-1), 0))


def replicate_seconds(study: PenetranceStudy) -> float:
    return sum(
        fit_seconds(candidate.model)
        for candidate in [*study.candidates(), *(full for _, full in study.nested_pairs())]
    )
