"""Slow, obvious definitions that share no code with the engine, and the tables they are tried on."""

import itertools
import re

import numpy as np
from scipy import optimize, special

from twolocus.engine.penetrance.counts import Counts

PARAMETERS = ["p_a1", "p_a2", "p_b1", "p_b2", "p_ext"]


def counts_of(affected, total):
    return Counts(*np.array([affected, total], dtype=float).reshape(2, 9))


def cells_of(counts):
    """As a request gives them."""
    pairs = enumerate(zip(counts.affected, counts.total, strict=True))
    return [{"a": i // 3, "b": i % 3, "affected": int(sick), "total": int(n)} for i, (sick, n) in pairs]


# Deaths in the Listeria cross of Boyartchuk et al. (2001), D5M357 by D13M147.
LISTERIA = counts_of([[5, 7, 0], [22, 11, 6], [13, 12, 5]], [[8, 18, 4], [23, 23, 9], [13, 12, 6]])
# The Nf1 backcross of Reilly et al. (2006), D15Mit111 by D19Mit59.
NF1 = counts_of([[42, 28, 0], [30, 18, 0], [0, 0, 0]], [[61, 52, 0], [59, 57, 0], [0, 0, 0]])


def rough_tables(count, seed):
    """Tiny to huge samples, empty cells, cells at 0% and 100%, rare traits and no effect at all."""
    rng = np.random.default_rng(seed)
    tables = []
    for _ in range(count):
        a, b = ([(1 - q) ** 2, 2 * q * (1 - q), q * q] for q in rng.uniform(0.15, 0.85, 2))
        total = rng.multinomial(rng.choice([15, 120, 500, 5000, 10**6]), np.outer(a, b).ravel())
        shapes = [rng.random(9), rng.beta(0.3, 0.3, 9), np.full(9, rng.random()), 0.03 * rng.random(9)]
        risks = shapes[rng.integers(4)]
        affected = rng.binomial(total, risks if rng.random() < 0.5 else 1 - risks)
        tables.append(Counts(affected.astype(float), total.astype(float)))
    return tables


def deviance(penetrances, affected, total):
    expected = total * penetrances
    return 2 * (special.kl_div(affected, expected) + special.kl_div(total - affected, total - expected)).sum(
        -1
    )


# The parameter behind each of a cell's five coin tosses: two alleles at A, two at B, and external factors.
TOSSES = np.array([[int(a > 1), int(a > 0), 2 + (b > 1), 2 + (b > 0), 4] for a in range(3) for b in range(3)])
OUTCOMES = np.array(list(itertools.product([0, 1], repeat=5)))


def shows_phenotype(name):
    """For each cell and each outcome of its tosses, read from the model's name as the paper tells it."""
    family, inside = re.fullmatch(r"(\w+)\((.*)\)", name).groups()
    shows = np.zeros((9, 32), dtype=bool)
    for cell, (column, outcome) in itertools.product(range(9), enumerate(OUTCOMES)):
        expressed = [PARAMETERS[p] for p in TOSSES[cell][outcome == 1]]
        copies, acts = 0, {}
        for letter, allele, *role in inside.split("/"):
            own = expressed.count(f"p_{letter.lower()}{allele}")
            masked = letter.islower() and f"p_{letter}{3 - int(allele)}" in expressed
            copies += own
            acts[role[0] if role else letter] = own > 0 and not masked
        if family.startswith("CAM"):
            internal = copies >= int(family[3])
        elif family == "IM":
            internal = acts["c"] and not acts["i"]
        else:
            internal = (all if family == "COM" else any)(acts.values())
        shows[cell, column] = internal or "p_ext" in expressed
    return shows


def outcome_chances(theta):
    chances = np.ones((*theta.shape[:-1], 9, 1))
    for toss in range(5):
        heads = theta[..., TOSSES[:, toss], None]
        chances = np.stack([chances * (1 - heads), chances * heads], -1).reshape(*theta.shape[:-1], 9, -1)
    return chances


def penetrances(shows, theta):
    return np.clip((outcome_chances(theta) * shows).sum(-1), 0, 1)


def em_search(name, affected, total, starts=3, steps=60):
    """The least deviance of each table: the best of 5,000 random points, improved by the paper's EM."""
    shows = shows_phenotype(name)
    points = np.random.default_rng(0).beta(0.4, 0.4, (5000, 5)).clip(1e-4, 1 - 1e-4)
    risks = penetrances(shows, points).clip(1e-15, 1 - 1e-15)
    likelihood = affected @ np.log(risks).T + (total - affected) @ np.log1p(-risks).T
    theta = points[np.argsort(-likelihood)[:, :starts]]
    affected, total = affected[:, None], total[:, None]
    belongs = np.eye(5)[TOSSES]
    heads = np.einsum("ot,ctp->cop", OUTCOMES, belongs).reshape(-1, 5)
    for _ in range(steps):
        chances = outcome_chances(theta)
        risk = (chances * shows).sum(-1).clip(1e-15, 1 - 1e-15)
        samples = chances * np.where(
            shows, (affected / risk)[..., None], ((total - affected) / (1 - risk))[..., None]
        )
        theta = (samples.reshape(*theta.shape[:2], -1) @ heads / np.maximum(total @ belongs.sum(1), 1)).clip(
            0, 1
        )
    return deviance(penetrances(shows, theta), affected, total).min(1)


INVERSE_LINKS = {
    "additive": lambda eta: eta,
    "multiplicative": lambda eta: np.exp(np.minimum(eta, 1)),
    "heterogeneity": lambda eta: 1 - np.exp(np.minimum(eta, 1)),
    "logistic": special.expit,
    "liability": special.ndtr,
}
LIMITS = {"additive": (0, 1), "multiplicative": (-np.inf, 0), "heterogeneity": (-np.inf, 0)}
DESIGN = np.array([[1, a == 1, a == 2, b == 1, b == 2] for a in range(3) for b in range(3)], dtype=float)


def unbalanced_gradient(name, predictors, affected, total):
    """The part of the loss's gradient that the walls do not hold, for each sample.

    The problem is convex, so a feasible point at which this is 0 is the optimum (Karush, Kuhn and Tucker).
    """
    design, eta, sick, total = (x[total > 0] for x in (DESIGN, predictors, affected, total))
    risk, healthy = INVERSE_LINKS[name](eta), total - sick
    rise = {
        "additive": np.ones_like(eta),
        "multiplicative": risk,
        "heterogeneity": risk - 1,
        "logistic": risk * (1 - risk),
        "liability": np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi),
    }[name]
    slopes = rise * (healthy / np.maximum(1 - risk, 1e-300) - sick / np.maximum(risk, 1e-300))
    low, high = LIMITS.get(name, (-np.inf, np.inf))
    inwards = np.vstack([np.zeros(5), design[eta < low + 1e-5], -design[eta > high - 1e-5]])
    return optimize.nnls(inwards.T, slopes @ design / total.sum())[1]


def classical_search(name, counts, pinned=None):
    """A general constrained optimiser's deviance; `pinned` is (coefficient, value)."""
    design, affected, total = (x[counts.occupied] for x in (DESIGN, counts.affected, counts.total))
    constraints = [optimize.LinearConstraint(design, *LIMITS[name])] if name in LIMITS else []
    if pinned:
        constraints.append(optimize.LinearConstraint(np.eye(5)[pinned[0]], pinned[1], pinned[1]))

    def mean_deviance(beta):
        return (
            deviance(INVERSE_LINKS[name](design @ beta).clip(1e-14, 1 - 1e-14), affected, total) / total.sum()
        )

    start = [0.5 if name == "additive" else -0.5, 0, 0, 0, 0]
    found = optimize.minimize(mean_deviance, start, method="SLSQP", constraints=constraints, tol=1e-13)
    return found.fun * total.sum() if found.success else np.inf
