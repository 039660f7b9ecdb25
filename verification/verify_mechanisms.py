"""Whether a penetrance fit names only what is there, and whether its set and its intervals hold the truth."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr

import twolocus as tl
from tests.engine.penetrance import definitions as slow
from verification.checks import Check, monte_carlo_range

A, B = np.divmod(np.arange(9), 3)
FREQUENCIES = {
    "f2": np.outer([1, 2, 1], [1, 2, 1]).ravel() / 16,
    "backcross": (A < 2) * (B < 2) / 4,
    "population": np.outer([0.49, 0.42, 0.09], [0.3, 0.5, 0.2]).ravel(),
}


@dataclass(frozen=True)
class Truth:
    name: str
    risks: np.ndarray
    size: int
    design: str = "f2"
    loci: str = "both"

    @classmethod
    def allelic(cls, name: str, theta: list[float], *rest) -> "Truth":
        return cls(name, slow.penetrances(slow.shows_phenotype(name), np.array(theta)), *rest)

    def fit(self, seed: int):
        rng, fields = np.random.default_rng([self.size, len(self.name), seed]), {"design": self.design}
        frequencies = FREQUENCIES.get(self.design, FREQUENCIES["population"])
        if self.design == "case_control":
            fields["prevalence"] = frequencies @ self.risks
            affected, healthy = (
                rng.multinomial(self.size // 2, frequencies * each / (frequencies @ each))
                for each in (self.risks, 1 - self.risks)
            )
        else:
            affected, healthy = np.split(
                rng.multinomial(
                    self.size, np.append(frequencies * self.risks, frequencies * (1 - self.risks))
                ),
                2,
            )
        cells = slow.cells_of(slow.counts_of(affected, affected + healthy))
        return tl.fit_penetrance(cells=cells, **fields, replicates=99, seed=seed, cores=1)


TRUTHS = [
    Truth("no_effect", np.full(9, 0.25), 150, loci="none"),
    Truth.allelic("recessive(b2)", [0, 0, 0.8, 0.6, 0.1], 120, "f2", "b"),
    Truth("locus_a", np.array([0.004, 0.008, 0.02])[A], 1500, "case_control", "a"),
    Truth.allelic("IAM(A2/b1)", [0, 0.45, 0.6, 0.8, 0.05], 100),
    Truth.allelic("COM(A1/b2)", [0.8, 0, 0.5, 0.85, 0.08], 300),
    Truth.allelic("IM(A2c/b2i)", [0, 0.7, 0.7, 0.9, 0.15], 600, "population"),
    Truth.allelic("CAM2(a2/b2)", [0, 0.6, 0, 0.7, 0.1], 200, "backcross"),
    Truth.allelic("CAM3(a1/b2)", [0.8, 0, 0, 0.8, 0.1], 1000),
    Truth.allelic("COM(A2/B2)", [0, 0.12, 0, 0.15, 0.006], 2000, "case_control"),
    Truth("liability", ndtr(np.array([-0.9, -0.1, 0.3])[A] + np.array([0, 0.2, 1.0])[B]), 100),
    Truth("additive", 0.1 + np.array([0, 0.3, 0.35])[A] + np.array([0, 0.15, 0.4])[B], 400),
    Truth("logistic", expit(-5 + 0.5 * A + 0.6 * (B > 0)), 2000, "case_control"),
]


def checks(quick: bool) -> Iterator[Check]:
    count = 30 if quick else 200
    least, most = monte_carlo_range(0.9, count)[0], monte_carlo_range(0.05, count)[1]
    for truth in TRUTHS[1:4:2] if quick else TRUTHS:
        results, name = (
            [truth.fit(seed) for seed in range(count)],
            f"{truth.name}, {truth.design} of {truth.size}",
        )
        needed = np.array([result.loci_needed for result in results])
        if truth.loci == "both":
            yield Check(f"{name}: both loci found", np.mean(needed == "both"))
        else:
            yield Check(
                f"{name}: an idle locus said to matter",
                np.mean(~np.isin(needed, ["none", truth.loci])),
                at_most=most,
            )
        sets = [[model.name for model in result.models if model.plausible] for result in results]
        yield Check(
            f"{name}: the set holds it", np.mean([truth.name in each for each in sets]), at_least=least
        )
        yield Check(f"{name}: models in the set", np.mean(list(map(len, sets))))
        named = [_named(result) for result in results]
        yield Check(f"{name}: named rightly", np.mean([truth.name in each for each in named]))
        yield Check(
            f"{name}: named wrongly",
            np.mean([bool(each) and truth.name not in each for each in named]),
            at_most=monte_carlo_range(0.1, count)[1],
        )
        rejected = [
            model.fits is False for result in results for model in result.models if model.name == truth.name
        ]
        yield Check(f"{name}: rejected", np.mean(rejected), at_most=monte_carlo_range(0.06, count)[1])
        covered = [
            cell.averaged_lower <= truth.risks[3 * int(cell.a) + int(cell.b)] <= cell.averaged_upper
            for result in results
            for cell in result.cells
            if cell.averaged is not None
        ]
        yield Check(f"{name}: averaged intervals cover", np.mean(covered), at_least=0.92)


def _named(result) -> list[str]:
    """The model that the summary gives as its finding, with those that are identical to it."""
    if "stands alone" not in result.summary:
        return []
    model = next(model for model in result.models if model.name == result.agreement.stands_alone)
    return [model.name, *model.identical_to]
