"""One way to fit any model, to one table of counts or to many."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy import special

from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.models.expression import allelic_penetrances
from twolocus.engine.models.mechanisms import AllelicModel, ClassicalModel, PenetranceModel
from twolocus.engine.penetrance import allelic, classical

CELLS = 9
"""Cell 3a + b holds the samples with a copies of allele 2 at locus A and b copies at locus B."""


LINKS = {
    "additive": classical.IDENTITY,
    "multiplicative": classical.LOG,
    "heterogeneity": classical.LOG,
    "logistic": classical.LOGIT,
    "liability": classical.PROBIT,
}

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
class Counts:
    """Affected and total samples in each of the nine cells. One locus uses the cells with b = 0."""

    affected: Floats
    total: Floats
    loci: int = 2

    @property
    def occupied(self) -> Flags:
        return self.total > 0

    def genotypes_seen(self, locus: int) -> Flags:
        return np.asarray(self.occupied.reshape(3, 3).any(axis=1 - locus))

    def saturated_log_likelihood(self) -> float:
        affected, total = self.affected[self.occupied], self.total[self.occupied]
        healthy = total - affected
        log_choices = -np.log1p(total) - special.betaln(affected + 1, healthy + 1)
        return float(
            np.sum(
                log_choices
                + special.xlogy(affected, affected / total)
                + special.xlogy(healthy, healthy / total)
            )
        )


@dataclass(frozen=True)
class Optimum:
    deviance: float
    slots: Floats


def fit_tables(model: PenetranceModel, affected: Floats, total: Floats) -> tuple[Floats, Floats]:
    """The deviance and the slots for each row of nine counts, by the search that all tests use."""
    if isinstance(model, ClassicalModel):
        return fit_classical(model, affected, total)
    return fit_allelic(model, model.bounds(), starts_for(model), affected, total)


def best_fit(model: PenetranceModel, counts: Counts) -> Optimum:
    """The optimum to report, from a far wider search."""
    tables = counts.affected[None], counts.total[None]
    if isinstance(model, ClassicalModel) or _has_one_optimum(model):
        deviances, slots = fit_tables(model, *tables)
    else:
        deviances, slots = fit_allelic(
            model, model.bounds(), _wide_starts(model.bounds()[1].tobytes()), *tables
        )
    return Optimum(float(deviances[0]), slots[0])


def starts_for(model: AllelicModel) -> Floats:
    return STARTS[:2] if _has_one_optimum(model) else STARTS


def fit_seconds(model: PenetranceModel) -> float:
    """About what one table costs `fit_tables`."""
    return 7e-6 * (len(starts_for(model)) if isinstance(model, AllelicModel) else 0.5)


def _has_one_optimum(model: AllelicModel) -> bool:
    """Independent action is convex in log(1 - penetrance), and CAM4 only parts one cell from the rest."""
    fully_masked = {(name, 1) for name in model.masking_parameters().values()}
    return model.family != "inhibition" and model.threshold in (1, 4) and fully_masked.issuperset(model.fixed)


@cache
def _wide_starts(upper_bounds: bytes) -> Floats:
    p, q, external = (0.01, 0.15, 0.5, 0.8, 0.99), (0.02, 0.98), (0.2, 0.98)
    grid = np.array(list(product(p, q, p, q, external)))
    return np.vstack([STARTS, np.unique(np.minimum(grid, np.frombuffer(upper_bounds)), axis=0)])


def fit_allelic(
    model: AllelicModel, bounds: Floats, starts: Floats, affected: Floats, total: Floats
) -> tuple[Floats, Floats]:
    order = model.cell_order()
    return allelic.fit_tables(model.rule(), bounds, starts, affected.take(order, 1), total.take(order, 1))


def fit_classical(
    model: ClassicalModel, affected: Floats, total: Floats, pull: tuple[int, float] | None = None
) -> tuple[Floats, Floats]:
    """`pull` names a slot and a value to draw it towards."""
    a, b = _references(np.asarray(total.any(axis=0)))
    plus, minus = [a, 1, 2, 3 + b, 3 + b], [3 + b, a, a, 4, 5]
    spring = (plus[pull[0]], minus[pull[0]], pull[1]) if pull else classical.NO_PULL
    events = total - affected if model.name == "heterogeneity" else affected
    deviances, levels = classical.fit_tables(LINKS[model.name], np.array(events), np.array(total), spring)
    return deviances, levels[:, plus] - levels[:, minus]


def _references(occupied: Flags) -> tuple[int, int]:
    """The first genotype that is seen at each locus."""
    a, b = np.divmod(np.flatnonzero(occupied), 3)
    return int(a.min()), int(b.min())


def classical_design(occupied: Flags) -> Floats:
    """A baseline, and an indicator for each genotype after the reference of its locus."""
    columns = [np.ones(CELLS, dtype=np.bool_)]
    for genotypes, reference in zip(np.divmod(np.arange(CELLS), 3), _references(occupied), strict=True):
        columns += [(genotypes == level) & (level > reference) for level in (1, 2)]
    return np.column_stack(columns).astype(np.float64)


def penetrances(model: PenetranceModel, slots: Floats, occupied: Flags) -> Floats:
    """A classical model is not held to [0, 1] in empty cells, and gives NaN there."""
    if isinstance(model, AllelicModel):
        return allelic_penetrances(model, slots)
    predictor = np.where(occupied, classical_design(occupied) @ slots, np.nan)
    inverse_link = {
        "additive": np.positive,
        "multiplicative": np.exp,
        "heterogeneity": lambda eta: -np.expm1(eta),
        "logistic": special.expit,
        "liability": special.ndtr,
    }[model.name]
    return np.asarray(np.clip(inverse_link(predictor), 0, 1))  # type: ignore[operator]
