"""The parametric bootstrap: draw tables from a fit, and refit those that could matter.

A table's deviance at the parameters that drew it bounds its refitted deviance from above. Where that is below the
observed one already, as it mostly is, no fit is needed. A search ends as soon as it gets below, too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import optimize, special

from twolocus.engine.arrays import Floats
from twolocus.engine.penetrance.counts import Counts
from twolocus.engine.penetrance.description import Solution
from twolocus.engine.penetrance.fitting import deviances_at, fit_seconds, fit_tables
from twolocus.engine.penetrance.study import Candidate, PenetranceStudy
from twolocus.engine.resampling import BLOCK, TIE_TOLERANCE, Tally, blocks

IN_DOUBT = 0.01
"""A verdict is in doubt while a p-value of just alpha would give so extreme a tally more often than this."""
MOST_MULTIPLE, MOST_REPLICATES = 20, 50_000
"""How far a doubtful model's replicates may grow."""


@dataclass(frozen=True)
class Replicas:
    """The tables that are drawn from one fit."""

    affected: Floats
    total: Floats
    bounds: Floats

    @classmethod
    def of(cls, counts: Counts, risks: Floats, runs: Iterator[tuple[np.random.Generator, int]]) -> "Replicas":
        shown = counts.shown(risks)
        if counts.oversampling == 1:
            # Rounding residue is cleared, so that equal fits draw equal tables.
            drawn = np.where(
                shown * counts.total < 1e-6, 0, np.where((1 - shown) * counts.total < 1e-6, 1, shown)
            )
            affected = np.vstack(
                [
                    rng.binomial(counts.total.astype(np.int64), drawn, (count, len(drawn)))
                    for rng, count in runs
                ]
            )
            total = np.tile(counts.total, (len(affected), 1))
        else:
            sizes, frequencies = (
                (counts.affected.sum(), (counts.total - counts.affected).sum()),
                _population(counts, risks),
            )
            groups = [
                (int(size), each / each.sum())
                for size, each in zip(sizes, (frequencies * risks, frequencies * (1 - risks)), strict=True)
            ]
            affected, controls = np.hstack(
                [[rng.multinomial(*group, BLOCK)[:count] for group in groups] for rng, count in runs]
            )
            total = (affected + controls).astype(np.float64)
        cases = affected.astype(np.float64)
        return cls(cases, total, deviances_at(shown, cases, total))

    def deviances(
        self, candidate: Candidate, counts: Counts, slots: Floats, enough: float, *, near: bool = False
    ) -> tuple[Floats, Floats]:
        """With the slots. One that is below `enough` may be only a bound."""
        deviances, found = self.bounds.copy(), np.tile(slots, (len(self.bounds), 1))
        if (open_ := ~(deviances < enough)).any():
            tables = candidate.events(self.affected[open_], self.total[open_]), self.total[open_]
            oversampling = candidate.counts(counts).oversampling
            deviances[open_], found[open_] = fit_tables(
                candidate.model, *tables, oversampling, found[open_], enough, near=near
            )
        return deviances, found

    def tally(self, candidate: Candidate, counts: Counts, solution: Solution) -> Tally:
        return Tally.of(
            solution.deviance,
            self.deviances(candidate, counts, np.array(solution.slots), _below(solution.deviance))[0],
        )

    def nested_tallies(
        self, reduced: Candidate, counts: Counts, solution: Solution, fulls: Sequence[tuple[Candidate, float]]
    ) -> list[Tally]:
        """Against each larger model, with the gain that it made on the observed table."""
        least = min((_below(gain) for _, gain in fulls if _below(gain) > 0), default=np.inf)
        misfits, slots = self.deviances(reduced, counts, np.array(solution.slots), least, near=True)
        tallies = []
        for full, gain in fulls:
            gains, open_ = np.zeros(len(misfits)), misfits >= _below(gain)
            if _below(gain) > 0 and open_.any():
                total, oversampling = self.total[open_], full.counts(counts).oversampling
                events, enough = full.events(self.affected[open_], total), misfits[open_] - gain
                gains[open_] = (
                    misfits[open_]
                    - fit_tables(full.model, events, total, oversampling, slots[open_], enough, near=True)[0]
                )
            tallies.append(Tally.of(gain, gains))
        return tallies


def _below(statistic: float) -> float:
    """What is less than this does not tie with it."""
    return statistic - 2 * TIE_TOLERANCE * max(1.0, statistic)


def _population(counts: Counts, risks: Floats) -> Floats:
    """The cells' frequencies: the likeliest that give these penetrances the prevalence, if any do."""
    cases = counts.affected.sum()
    prevalence = cases / (cases + counts.oversampling * (counts.total.sum() - cases))

    def frequencies(log_oversampling: float) -> Floats:
        return np.asarray(counts.total / (1 + np.expm1(log_oversampling) * risks))

    def surplus(log_oversampling: float) -> float:
        return float(frequencies(log_oversampling) @ (risks - prevalence))

    given = float(np.log(counts.oversampling))
    solvable = surplus(given - 5) > 0 > surplus(given + 5)
    return frequencies(optimize.brentq(surplus, given - 5, given + 5) if solvable else given)


def replicas_of(study: PenetranceStudy, solution: Solution, replicates: range) -> Replicas:
    """Every model draws from one stream."""
    return Replicas.of(
        study.as_called, np.array(solution.risks), blocks(study.request.seed, "penetrance", replicates)
    )


def bootstrap(
    study: PenetranceStudy,
    candidates: Sequence[Candidate],
    solutions: Sequence[Solution],
    nested: Sequence[tuple[int, int]],
    replicates: range,
) -> list[Tally]:
    """Those of the candidates, and then of the `nested` pairs of them."""
    counts, fits, of_pairs, drawn = (
        study.as_called,
        [],
        dict[tuple[int, int], Tally](),
        dict[bytes, Replicas](),
    )
    for place, (candidate, solution) in enumerate(zip(candidates, solutions, strict=True)):
        # Many poor models come down to one and the same fit.
        if (key := special.logit(solution.risks).round(5).tobytes()) not in drawn:
            drawn[key] = replicas_of(study, solution, replicates)
        fits.append(drawn[key].tally(candidate, counts, solution))
        if pairs := [pair for pair in nested if pair[0] == place]:
            fulls = [(candidates[full], solution.deviance - solutions[full].deviance) for _, full in pairs]
            of_pairs |= zip(pairs, drawn[key].nested_tallies(candidate, counts, solution, fulls), strict=True)
    return fits + [of_pairs[pair] for pair in nested]


def is_in_doubt(tally: Tally, alpha: float) -> bool:
    tails = (
        special.bdtr(tally.exceedances, tally.replicates, alpha),
        special.bdtrc(tally.exceedances - 1, tally.replicates, alpha),
    )
    return bool(min(tails) > IN_DOUBT)


def most_replicates(replicates: int) -> int:
    return min(MOST_MULTIPLE * replicates, MOST_REPLICATES)


def settled(study: PenetranceStudy, candidate: Candidate, solution: Solution, tally: Tally) -> Tally:
    """The replicates are doubled for as long as the verdict is in doubt."""
    start, most = -(-tally.replicates // BLOCK) * BLOCK, most_replicates(study.request.replicates)
    draw = partial(replicas_of, study, solution)
    while is_in_doubt(tally, study.request.alpha) and start < most:
        tally += draw(range(start, min(2 * start, most))).tally(candidate, study.as_called, solution)
        start *= 2
    return tally


def replicate_seconds(
    study: PenetranceStudy, candidate: Candidate, solution: Solution, gain: float | None = None
) -> float:
    """For the test of its fit or, with the observed `gain`, for a nested test."""
    counts = study.counts
    refitted = special.chdtrc(counts.occupied.sum(), solution.deviance if gain is None else max(gain, 0))
    each = fit_seconds(candidate.model, counts.strata, counts.oversampling)
    return float(
        1e-6 * counts.strata + each * refitted * (0.3 if gain is None else 0.5 * (gain > TIE_TOLERANCE))
    )
