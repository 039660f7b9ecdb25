"""The set of models that holds the truth, what its members agree on, and their average."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy import special

from twolocus.engine import spans
from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.cells import exact_interval
from twolocus.engine.models.expression import internal_penetrances
from twolocus.engine.models.mechanisms import AllelicModel, PenetranceModel
from twolocus.engine.penetrance.counts import Counts
from twolocus.engine.penetrance.description import Solution
from twolocus.engine.penetrance.fitting import best_fit, classical_design
from twolocus.engine.penetrance.identifiability import slopes_at
from twolocus.engine.penetrance.result import Agreement, LocusAgreement
from twolocus.engine.penetrance.study import Candidate, PenetranceStudy

PENALTY, SET_WIDTH, LEAST_FIT = 1.5, 6.0, 0.005
"""Found by simulation to give the shortest sets that held each of a hundred random truths nine times in ten."""

SAME_FIT = 1e-3
"""A deviance on a table of expected counts."""
COMPLETE = 0.1
"""Penetrances this near 0 and 1 make two classes."""
SIXTEENTHS = np.outer([1, 2, 1], [1, 2, 1]).ravel()
RATIOS = {9: "9:7", 7: "9:7", 15: "15:1", 1: "15:1", 13: "13:3", 3: "13:3"}


def is_plausible(deviances: Floats, sizes: Floats, cells: int | Ints) -> Flags:
    """Along the first axis. AIC's own penalty would drop a classical truth too often, and keep too many small models."""
    scores = deviances + PENALTY * sizes
    return np.asarray(
        (scores <= scores.min(axis=0) + SET_WIDTH)
        & (special.chdtrc(np.maximum(cells - sizes, 1), deviances) > LEAST_FIT)
    )


def can_give(candidate: Candidate, risks: Floats, counts: Counts) -> bool:
    """Whether some parameters of the model give the occupied cells these penetrances."""
    expected = Counts(counts.shown(risks) * counts.total, counts.total, counts.loci, counts.oversampling)
    return best_fit(candidate.model, candidate.counts(expected)).deviance < SAME_FIT


def agreement_of(
    study: PenetranceStudy,
    members: Sequence[tuple[Candidate, Solution, int]],
    labels: Sequence[str],
    *,
    both_matter: bool,
) -> Agreement:
    """The members are best first, each with its number of parameters."""
    least = min(size for _, _, size in members)
    smallest = [place for place, (_, _, size) in enumerate(members) if size == least]
    tied = [at for at in smallest if members[at][1].deviance < members[smallest[0]][1].deviance + SAME_FIT]
    # Of two names for one table, the textbooks use that with dominant alleles.
    place = min(tied, key=lambda at: _recessive_count(members[at][0].model))
    simplest, risks = members[place][0], np.array(members[place][1].risks)
    all_seen = all(study.counts.genotypes_seen(locus).all() for locus in range(study.counts.loci))
    alone = (
        (len(simplest.model.loci) > 1 or not both_matter)
        and (all_seen or len({_mechanism(members[at][0].model) for at in tied}) == 1)
        and all(can_give(other, risks, study.counts) for other, _, _ in members)
    )
    allelic = [candidate for candidate, _, _ in members if isinstance(candidate.model, AllelicModel)]
    families = {candidate.model.family for candidate, _, _ in members}
    return Agreement(
        loci=[_on_locus(study, locus, members, allelic) for locus in range(study.counts.loci)],
        family=families.pop() if len(families) == 1 else None,
        stands_alone=labels[place] if alone else None,
        ratio=_ratio(simplest.model, simplest.events(risks), study.counts) if alone else None,
    )


def _recessive_count(model: PenetranceModel) -> float:
    return sum(action.recessive for action in model.actions) if isinstance(model, AllelicModel) else np.inf


def _mechanism(model: PenetranceModel) -> str:
    """Accumulation to a threshold of one allele is independent action by another name."""
    return (
        "independent"
        if model.family == "cumulative" and getattr(model, "threshold", None) == 1
        else model.family
    )


def _on_locus(
    study: PenetranceStudy,
    locus: int,
    members: Sequence[tuple[Candidate, Solution, int]],
    allelic: list[Candidate],
) -> LocusAgreement:
    names, sizes = study.names[locus], np.moveaxis(study.counts.total.reshape(-1, 3, 3), 1 + locus, 0)
    weights = [
        1 / (1 / sizes[low].clip(1e-9) + 1 / sizes[high].clip(1e-9)) * (sizes[[low, high]] > 0).all(axis=0)
        for low, high in ((0, 1), (1, 2), (0, 2))
    ]
    directions = set()
    for _, solution, _ in members:
        risks = np.moveaxis(np.reshape(solution.risks, (-1, 3, 3)), 1 + locus, 0)
        steps = np.array(
            [
                (weight * (risks[high] - risks[low])).sum()
                for weight, (low, high) in zip(weights, ((0, 1), (1, 2), (0, 2)), strict=True)
            ]
        )
        # The heterozygote may stray a little beyond the homozygotes, by chance.
        clear = np.abs(steps).max() > 1e-6 * risks.max() and abs(steps.sum()) > 0.6 * np.abs(steps).sum()
        directions.add(int(np.sign(steps.sum())) * bool(clear))
    found = LocusAgreement(locus="ab"[locus], name=names.locus)
    if directions in ({1}, {-1}):
        found.risk_allele = names.alleles[max(directions.pop(), 0)]
    models = [each.model for each in allelic if isinstance(each.model, AllelicModel)]
    actions = [action for model in models for action in model.actions if action.locus == locus]
    if (
        len(actions) == len(models)
        and len({action.allele for action in actions}) == 1
        and len({each.phenotype for each in allelic}) == 1
    ):
        found.acting_allele, named = names.alleles[actions[0].allele - 1], {model.name for model in models}
        if study.counts.genotypes_seen(locus).all() and all(
            _mechanism(model) != "cumulative" for model in models
        ):
            if all(action.recessive for action in actions):
                found.dominance = "recessive"
            elif all(model.made_dominant(locus).name in named for model in models):
                found.dominance = "dominant"
    return found


def _ratio(model: PenetranceModel, fitted: Floats, counts: Counts) -> str | None:
    """That of the two classes in an F2, if the model's penetrances are as good as complete."""
    if (
        not isinstance(model, AllelicModel)
        or len(model.loci) < 2
        or not all(counts.genotypes_seen(locus).all() for locus in (0, 1))
    ):
        return None
    for of_a, of_b in product((0, 1), repeat=2):
        table = internal_penetrances(model, np.clip([1.0, of_a, 1.0, of_b, 0.0], *model.bounds()))
        if np.abs(np.tile(table, counts.strata) - fitted).max() <= COMPLETE:
            return RATIOS.get(round(table @ SIXTEENTHS))
    return None


def averaged(
    study: PenetranceStudy, members: Sequence[tuple[Candidate, Solution, float]]
) -> tuple[Floats, Floats, Floats]:
    """The occupied cells' penetrances by the members' weights, and their limits.

    A cell's variance is that within the models plus that between them (Buckland et al., 1997). It gives a number of
    samples that would tell as much, and the limits are the exact ones for so many.
    """
    counts, seen = study.counts, study.counts.occupied
    weights = np.array([weight for _, _, weight in members])
    weights, sizes = weights / weights.sum(), study.known_share * counts.total[seen]
    shown = np.array([counts.shown(np.array(solution.risks))[seen] for _, solution, _ in members])
    mean = weights @ shown
    padded = (sizes * mean + 0.5) / (sizes + 1)
    leverages = np.array(
        [_leverages(candidate, solution, counts, padded) for candidate, solution, _ in members]
    )
    effective = 1 / (weights @ (leverages / sizes + (shown - mean) ** 2 / (padded * (1 - padded)))).clip(
        1e-12
    )
    lower, upper = np.transpose(
        [
            exact_interval(size * share, size, study.request.confidence)
            for size, share in zip(effective, mean, strict=True)
        ]
    )
    return counts.behind(mean), counts.behind(lower), counts.behind(upper)


def _leverages(candidate: Candidate, solution: Solution, counts: Counts, shown: Floats) -> Floats:
    """How far each cell's fit rests on its own samples, as if no parameter were at a bound."""
    model, seen = candidate.model, counts.occupied
    if isinstance(model, AllelicModel):
        risks = counts.behind(shown)
        slots = np.clip(
            0.999 * np.array(solution.slots) + 0.0005 * risks.mean(), *model.bounds(counts.strata)
        )
        slopes = slopes_at(model, slots)[seen] / (risks * (1 - risks))[:, None]
    else:
        slopes = classical_design(model, seen)[seen]
    weighted = np.sqrt(counts.total[seen] * shown * (1 - shown))[:, None] * slopes
    return np.asarray((spans.range_of(weighted) ** 2).sum(axis=1))
