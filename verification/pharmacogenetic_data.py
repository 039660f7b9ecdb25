"""Simulated studies of a drug-metabolising gene, with values as a lab would send them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import twolocus as tl

ACTIVITIES = np.array([1, 0, 1, 0.5, 0, 0.5, 1, 0, 1, 0.5])
FREQUENCIES = np.array([0.33, 0.24, 0.14, 0.09, 0.06, 0.04, 0.03, 0.03, 0.02, 0.02])
"""Of the made-up alleles *1 to *10."""
PAIRS = np.array([(one, other) for one in range(10) for other in range(one, 10)])
NAMES = np.array([f"*{one + 1}/*{other + 1}" for one, other in PAIRS])
SHARES = FREQUENCIES[PAIRS].prod(axis=1) * (2 - (PAIRS[:, 0] == PAIRS[:, 1]))
SCORES = ACTIVITIES[PAIRS].sum(axis=1)
PHENOTYPES = np.digitize(SCORES, [0.25, 1.25])


@dataclass(frozen=True)
class Cohort:
    """The log of the level is normal within each of three phenotypes."""

    size: int = 200
    step: float = 1.2
    sd: float = 0.45
    age_slope: float = 0.0
    age_spread: float = 0.0
    visits: int = 1
    slips: tuple[float, ...] = ()
    below_limit: float = 0.0
    dosed: bool = False
    """What is sent as the age is a dose, on which the log of the level depends through its log."""
    graded: bool = False
    """The level follows the activity score itself."""

    def people(self, random, diplotypes, phenotypes=PHENOTYPES):
        """One row each, and `visits` values."""
        age = random.normal(size=len(diplotypes)) + 0.4 * (PAIRS[diplotypes] == 1).sum(axis=1)
        errors = random.normal(size=(len(age), 1)) * 0.8 + random.normal(size=(len(age), self.visits)) * 0.6
        means = self.step * (SCORES if self.graded else phenotypes)[diplotypes] + self.age_slope * age
        levels = 20 * np.exp(means[:, None] + self.sd * np.exp(self.age_spread * age)[:, None] * errors)
        return pd.DataFrame(
            {
                "gene": NAMES[diplotypes],
                "age": np.exp(age) if self.dosed else 55 + 10 * age,
                "level": list(levels),
            }
        )

    def study(self, random, phenotypes=PHENOTYPES):
        people = self.people(random, random.choice(len(PAIRS), self.size, p=SHARES), phenotypes)
        rows = people.explode("level").reset_index(names="patient")
        levels = rows.level.to_numpy(float)
        levels[: len(self.slips) * self.visits : self.visits] *= self.slips
        limit = float(f"{np.quantile(levels, self.below_limit):.3g}") if self.below_limit else 0
        return rows.assign(level=[f"<{limit}" if level < limit else f"{level:.5g}" for level in levels])

    def clustered(self, frame, **fields):
        usual = {"replicates": 199, "stability": False, "seed": 1, "cores": 1, "related_by": "patient"}
        usual["covariates"] = ["age"] * bool(self.age_slope or self.age_spread)
        return tl.cluster_genotypes(frame, **{"a": "gene", "trait": "level"} | usual | fields)


def true_clusters(result, phenotypes=PHENOTYPES):
    """Of its genotypes, from 1."""
    return np.array([phenotypes[NAMES.tolist().index(each.name)] + 1 for each in result.genotypes])


def recovered(result):
    """Three clusters, with nine samples in ten in the right one."""
    found, sizes = np.array([(each.cluster, each.sample_size) for each in result.genotypes]).T
    return result.cluster_count == 3 and np.average(found == true_clusters(result), weights=sizes) >= 0.9
