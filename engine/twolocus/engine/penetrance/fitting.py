"""One way to fit any model, to one table of counts or to many."""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import product

import numpy as np
from scipy import special

from twolocus.engine import links, spans
from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.binomial import BinomialRows
from twolocus.engine.errors import InputError
from twolocus.engine.models.expression import allelic_penetrances, internal_penetrances, layout_of
from twolocus.engine.models.mechanisms import AllelicModel, ClassicalModel, PenetranceModel
from twolocus.engine.penetrance import allelic, classical
from twolocus.engine.penetrance.counts import (
    CELLS,
    MOST_STEPS,
    TOLERANCE,
    Counts,
    Unknowns,
    best_log_likelihoods,
    lost_by_pooling,
    pooled,
)

SCALES: dict[str, links.Scale] = {
    "additive": "identity",
    "multiplicative": "log",
    "heterogeneity": "log_complement",
    "liability": "probit",
}
"""Every other classical model has the logit."""
KERNEL_LINKS = {"identity": classical.IDENTITY, "logit": classical.LOGIT, "probit": classical.PROBIT}
NO_FIRSTS = np.empty((0, 0))

# Starts are (p_A, q_A, p_B, q_B, p_ext as a share of the overall penetrance). The small p with a p_ext near
# the mean find weak effects, whose optima lie in a narrow strip beside the fit with no effect at all.
STARTS = np.array(
    [
        (0.1, 0.05, 0.1, 0.05, 0.2),
        (0.5, 0.5, 0.5, 0.5, 0.5),
        (0.1, 0.05, 0.5, 0.95, 0.95),
        (0.5, 0.95, 0.1, 0.05, 0.95),
        (0.02, 0.2, 0.98, 0.02, 0.98),
        (0.98, 0.02, 0.02, 0.2, 0.98),
        (0.9, 0.95, 0.5, 0.05, 0.95),
        (0.5, 0.05, 0.9, 0.95, 0.95),
        (0.9, 0.05, 0.9, 0.05, 0.9),
        (0.9, 0.95, 0.9, 0.95, 0.3),
        (0.1, 0.95, 0.5, 0.05, 0.2),
        (0.5, 0.05, 0.1, 0.95, 0.2),
    ]
)


@dataclass(frozen=True)
class Optimum:
    deviance: float
    slots: Floats


def fit_tables(
    model: PenetranceModel,
    affected: Floats,
    total: Floats,
    oversampling: float = 1.0,
    firsts: Floats = NO_FIRSTS,
    enough: Floats | float = -1.0,
    *,
    near: bool = False,
) -> tuple[Floats, Floats]:
    """The deviance and the slots for each row of counts, by the search that all tests use.

    It may begin at each table's row of `firsts`, and may end early with a deviance below `enough`. If the
    tables are `near` their firsts, as those drawn from them are, two further starts find what all would.
    """
    if isinstance(model, ClassicalModel):
        return fit_classical(model, affected, total, oversampling)
    starts = starts_for(model, oversampling)
    if near:
        starts = starts[[1, 3 * len(starts) // 4]] if len(starts) > 2 else starts[:0]
    return AllelicSearch(model, affected, total, oversampling).run(starts, firsts, enough)


class AllelicSearch:
    def __init__(self, model: AllelicModel, affected: Floats, total: Floats, oversampling: float) -> None:
        self._rule, order = _layout(model, total.shape[1] // CELLS)
        self._tables = affected.take(order, 1), total.take(order, 1), float(oversampling)
        self.bounds = model.bounds(total.shape[1] // CELLS)

    def run(
        self, starts: Floats, firsts: Floats = NO_FIRSTS, enough: Floats | float = -1.0
    ) -> tuple[Floats, Floats]:
        limits = np.full(len(self._tables[0]), enough, np.float64)
        return allelic.fit_tables(self._rule, self.bounds, starts, *self._tables, firsts, limits)


@lru_cache(maxsize=1024)
def _layout(model: AllelicModel, strata: int) -> tuple[Floats, Ints]:
    rule, order = layout_of(model.family, model.actions, model.threshold)
    return rule, (CELLS * np.arange(strata)[:, None] + order).ravel()


def best_fit(model: PenetranceModel, counts: Counts) -> Optimum:
    """The optimum to report, from a far wider search."""
    tables = counts.affected[None], counts.total[None], counts.oversampling
    if isinstance(model, ClassicalModel) or _has_one_optimum(model, counts.oversampling):
        deviances, slots = fit_tables(model, *tables)
    else:
        wide = np.vstack([starts_for(model, counts.oversampling), _wide_starts(model.bounds()[1].tobytes())])
        deviances, slots = AllelicSearch(model, *tables).run(wide)
    return Optimum(float(deviances[0]), slots[0])


def fit_unknowns(model: PenetranceModel, unknowns: Unknowns, counts: Counts) -> tuple[Floats, Counts, float]:
    """The slots, the table that is expected under them, and the log likelihood. `counts` is that of the saturated fit."""
    slots, height = best_fit(model, counts).slots, -np.inf
    for _ in range(MOST_STEPS):
        shown = counts.shown(np.nan_to_num(penetrances(model, slots, counts.occupied)))
        before, (counts, height) = height, unknowns.expected(shown, counts)
        if height - before < 100 * TOLERANCE:
            break
        slots = fit_tables(
            model, counts.affected[None], counts.total[None], counts.oversampling, slots[None]
        )[1][0]
    return slots, counts, height


@lru_cache(maxsize=1024)
def starts_for(model: AllelicModel, oversampling: float = 1.0) -> Floats:
    """If cases were oversampled the trait may be rare, so further starts have as small a p as would make it so."""
    starts = STARTS[:2] if _has_one_optimum(model, oversampling) else STARTS
    starts = starts[np.sort(np.unique(np.clip(starts, *model.bounds()), axis=0, return_index=True)[1])]
    if oversampling <= 1:
        return starts
    acting = [2 * each.locus for each in model.actions if not each.inhibits]
    # Where both loci are needed, either can be the one that makes it rare.
    choices = [acting, acting[:1], acting[1:]] if model.family == "complementary" else [acting]
    factors = np.array([_shrinking(model, slots, 0.5 / oversampling) for slots in choices])
    return np.vstack([(starts[:, None] * factors).reshape(-1, 5)[:: 1 + len(choices) // 2], starts[:2]])


def _shrinking(model: AllelicModel, slots: list[int], penetrance: float) -> Floats:
    """The factors, on these slots, that bring a middling start down to about this penetrance."""
    factors = np.ones((45, 5))
    factors[:, slots] = 0.6 ** np.arange(len(factors))[:, None]
    reached = (
        internal_penetrances(model, np.clip(STARTS[1] * each, *model.bounds())).mean() for each in factors
    )
    return np.asarray(factors[next((place for place, mean in enumerate(reached) if mean < penetrance), -1)])


def fit_seconds(model: PenetranceModel, strata: int = 1, oversampling: float = 1.0) -> float:
    """About what one table costs `fit_tables`."""
    if isinstance(model, ClassicalModel):
        return 3e-6 if strata == 1 else 1e-4 * strata
    return 6e-6 * strata * (2 if _has_one_optimum(model, oversampling) else len(STARTS))


def _has_one_optimum(model: AllelicModel, oversampling: float) -> bool:
    """Independent action is convex in log(1 - penetrance), and CAM4 only parts one cell from the rest."""
    fully_masked = {(name, 1) for name in model.masking_parameters().values()}
    convex = model.family in ("independent", "one_locus", "cumulative") and model.threshold in (1, 4)
    return convex and oversampling == 1 and fully_masked.issuperset(model.fixed)


@cache
def _wide_starts(upper_bounds: bytes) -> Floats:
    p, q, external = (0.01, 0.15, 0.5, 0.8, 0.99), (0.02, 0.98), (0.2, 0.98)
    grid = np.array(list(product(p, q, p, q, external)))
    return np.unique(np.minimum(grid, np.frombuffer(upper_bounds)), axis=0)


def fit_classical(
    model: ClassicalModel,
    affected: Floats,
    total: Floats,
    oversampling: float = 1.0,
    pull: tuple[int, float] | None = None,
) -> tuple[Floats, Floats]:
    """`pull` names a slot and a value to draw it towards, which needs a table without strata."""
    scale, lost = SCALES.get(model.name, "logit"), np.zeros(len(total))
    if len(model.loci) < 2:
        lost = lost_by_pooling(affected, total, model.loci)
        affected, total = pooled(affected, model.loci), pooled(total, model.loci)
    if total.shape[1] > CELLS:
        deviances, slots = _fit_by_regression(model, scale, affected, total, oversampling)
        return deviances + lost, slots
    a, b = _references(np.asarray(total.any(axis=0)))
    plus, minus = [a, 1, 2, 3 + b, 3 + b], [3 + b, a, a, 4, 5]
    # On the logit scale, oversampling only shifts the baseline.
    shifts = np.array([np.log(oversampling) * (scale == "logit"), 0, 0, 0, 0])
    of_events = {"logit": 1.0, "log_complement": 1 / oversampling}.get(scale, float(oversampling))
    spring = (plus[pull[0]], minus[pull[0]], pull[1] + shifts[pull[0]]) if pull else classical.NO_PULL
    events = total - affected if scale == "log_complement" else affected
    link = KERNEL_LINKS.get(scale, classical.LOG), of_events
    deviances, levels = classical.fit_tables(link, np.array(events), np.array(total), spring)
    slots, stalled = levels[:, plus] - levels[:, minus] - shifts, np.isnan(deviances)
    if stalled.any() and not pull:
        deviances[stalled], slots[stalled] = _fit_by_regression(
            model, scale, affected[stalled], total[stalled], oversampling
        )
    return deviances + lost, slots


def _fit_by_regression(
    model: ClassicalModel, scale: links.Scale, affected: Floats, total: Floats, oversampling: float
) -> tuple[Floats, Floats]:
    """Thirty times as slow, but it takes strata, and the roughest tables of a very rare trait."""
    design = classical_design(model, np.asarray(total.any(axis=0)))
    deviances, slots, bases = np.full(len(total), np.nan), np.zeros((len(total), design.shape[1])), {}
    for row, seen in enumerate(total > 0):
        if (key := seen.tobytes()) not in bases:
            bases[key] = spans.span(design[seen]), np.linalg.pinv(design[seen])
        try:
            fit = BinomialRows.of_table(affected[row, seen], total[row, seen], scale, oversampling).fit(
                bases[key][0]
            )
        except InputError:
            continue
        deviances[row], slots[row] = fit.deviance, bases[key][1] @ fit.parameters
    return np.maximum(deviances + 2 * best_log_likelihoods(affected, total), 0), slots


def _references(occupied: Flags) -> tuple[int, int]:
    """The first genotype that is seen at each locus."""
    a, b = np.divmod(np.flatnonzero(occupied) % CELLS, 3)
    return int(a.min()), int(b.min())


def classical_design(model: ClassicalModel, occupied: Flags) -> Floats:
    """The first stratum's baseline, an indicator for each genotype after its locus's reference, and the other baselines."""
    return _design(model.loci, len(occupied), _references(occupied))


@cache
def _design(loci: tuple[int, ...], count: int, references: tuple[int, int]) -> Floats:
    strata, *genotypes = np.unravel_index(np.arange(count), (count // CELLS, 3, 3))
    first, *others = (strata == stratum for stratum in range(count // CELLS))
    effects = [
        (genotypes[locus] == level) & (level > references[locus]) & (locus in loci)
        for locus in (0, 1)
        for level in (1, 2)
    ]
    return np.column_stack([first, *effects, *others]).astype(np.float64)


def penetrances(model: PenetranceModel, slots: Floats, occupied: Flags) -> Floats:
    """A classical model is not held to [0, 1] in empty cells, and gives NaN there."""
    if isinstance(model, AllelicModel):
        return allelic_penetrances(model, slots).clip(0, 1)
    predictors = np.where(occupied, classical_design(model, occupied) @ slots, np.nan)
    return np.asarray(np.clip(links.from_scale(SCALES.get(model.name, "logit"), predictors), 0, 1))


def deviances_at(shown: Floats, affected: Floats, total: Floats) -> Floats:
    """Of each table, with these chances of being affected."""
    fitted = special.xlogy(affected, shown) + special.xlog1py(total - affected, -shown)
    return np.asarray(2 * (best_log_likelihoods(affected, total) - fitted.sum(axis=-1)))
