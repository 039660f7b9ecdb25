"""Clustering of values as a lab measures them, and what it then says of alleles and of new patients."""

from dataclasses import replace

import numpy as np
import pandas as pd

from twolocus.engine.resampling import generator
from verification.checks import Check, monte_carlo_range
from verification.pharmacogenetic_data import (
    ACTIVITIES,
    NAMES,
    PAIRS,
    PHENOTYPES,
    SHARES,
    Cohort,
    recovered,
    true_clusters,
)

COHORTS = {
    "as measured": Cohort(),
    "one value 1,000 times too large": Cohort(slips=(1000,)),
    "slips of 100, 1,000 and 1/1,000": Cohort(slips=(100, 1000, 0.001)),
    "a fifth below the limit": Cohort(below_limit=0.2),
    "the same, and age shifts the level": Cohort(below_limit=0.2, age_slope=-0.3),
    "age changes the SD": Cohort(age_slope=-0.3, age_spread=0.3),
    "three visits each, a slip, and a tenth below the limit": Cohort(
        visits=3, slips=(1000,), below_limit=0.1
    ),
    "an eighth of the values 1,000 times too large": Cohort(slips=(1000,) * 25),
    "in proportion to a dose that goes with genotype": Cohort(age_slope=0.7, dosed=True),
    "80 people": Cohort(80),
}
RARE = 2
"""A diplotype with at most so many samples."""


def draws(cohort, count, name=""):
    for index in range(count):
        random = generator(2, f"{cohort}{name}", index)
        yield random, cohort.clustered(cohort.study(random))


def robustness(name, cohort, count):
    false = np.mean([result.cluster_count > 1 for _, result in draws(replace(cohort, step=0), 2 * count)])
    yield Check(f"{name}: false clusters", false, at_most=monte_carlo_range(0.055, 2 * count)[1])
    found, inside = [], []
    for random, result in draws(cohort, count):
        found.append(recovered(result))
        patients = cohort.people(random, random.choice(len(PAIRS), 100, p=SHARES))
        answers, levels = result.predict(patients[["gene", "age"]]).table, patients.level.str[0]
        inside.extend(((answers.lower <= levels) & (levels <= answers.upper))[answers.lower.notna()])
    yield Check(
        f"{name}: recovered",
        np.mean(found),
        at_least=0.75 if cohort.size > 100 and len(cohort.slips) < 10 else 0.5,
    )
    yield Check(f"{name}: new patients in their range", np.mean(inside), 0.925, 0.97)


def rare_and_extreme(size, count):
    """A further diplotype lies 10 SD above the highest phenotype."""
    cohort, kept = Cohort(), []
    for index in range(count):
        random = generator(2, f"extreme {size}", index)
        levels = 20 * np.exp(2 * cohort.step + cohort.sd * (10 + random.normal(size=size)))
        extra = pd.DataFrame({"patient": 1000 + np.arange(size), "gene": "*1/*1x3", "level": levels.round(1)})
        result = cohort.clustered(pd.concat([cohort.study(random), extra], ignore_index=True))
        kept.append(result.clusters[-1].genotypes == ["*1/*1x3"] and result.cluster_count == 4)
    return Check(f"an extreme diplotype of {size} is a fourth cluster by itself", np.mean(kept), at_least=0.8)


def clean_data(count):
    same = []
    for index in range(count):
        random = generator(2, "clean", index)
        frame = Cohort().study(random)
        phenotypes = PHENOTYPES[[NAMES.tolist().index(name) for name in frame.gene]]
        frame["level"] = 30 + 20 * phenotypes + (5 + 2 * phenotypes) * random.normal(size=len(frame))
        default, paper = (Cohort().clustered(frame, robust=robust) for robust in (True, False))
        same.append(default.clusters == paper.clusters)
    return Check("positive normal data get the paper's fit", np.mean(same), at_least=0.95)


def placements(name, sd, count, *, alleles_add):
    """The right ones among rare diplotypes, and among those never seen."""
    cohort, rare, unseen = Cohort(sd=sd), [], []
    for index in range(count):
        random = generator(2, f"placements {name}", index)
        phenotypes = PHENOTYPES if alleles_add else random.permutation(np.arange(len(PAIRS)) % 3)
        result = cohort.clustered(cohort.study(random, phenotypes), cluster_count=3, replicates=0)
        for each, truth in zip(result.genotypes, true_clusters(result, phenotypes), strict=True):
            rare += [(each.cluster == truth, each.placement.cluster == truth)] * (each.sample_size <= RARE)
        answers = result.predict(pd.DataFrame({"gene": NAMES})).table
        unseen.extend((answers.cluster == phenotypes + 1)[answers.basis == "alleles"])
    own, borrowed = np.mean(rare, axis=0)
    yield Check(f"{name}: rare diplotypes right by their own values", own)
    yield Check(
        f"{name}: by their placement", borrowed, at_least=own + (0.2 * (1 - own) if alleles_add else -0.01)
    )
    yield Check(f"{name}: unseen diplotypes right", np.mean(unseen), at_least=0.75 if alleles_add else None)


def graded(name, cohort, count):
    covered, scored, called = [], [], []
    for _, result in draws(cohort, count):
        called.append(result.graded.fits_as_well)
        for each in (each for each in result.alleles if each.effect is not None and not each.role):
            activity = ACTIVITIES[int(each.name[1:]) - 1]
            covered.append(each.effect_lower <= cohort.step * (activity - 1) <= each.effect_upper)
            if each.activity_score_lower is not None:
                scored.append(each.activity_score_lower <= activity <= each.activity_score_upper)
    yield Check(f"{name}: allele effects covered", np.mean(covered), 0.925, 0.975)
    yield Check(f"{name}: activity scores covered", np.mean(scored), 0.925, 0.975)
    yield Check(f"{name}: the graded model fits as well", np.mean(called), at_least=0.9)


def checks(quick):
    count = 40 if quick else 200
    for name in ["three visits each, a slip, and a tenth below the limit"] if quick else COHORTS:
        yield from robustness(name, COHORTS[name], count)
    yield from placements("alleles add", 0.45, count, alleles_add=True)
    if quick:
        return
    yield from placements("alleles add, noisy", 0.7, count, alleles_add=True)
    yield from placements("alleles do not add", 0.45, count, alleles_add=False)
    yield from placements("alleles do not add, noisy", 0.7, count, alleles_add=False)
    yield from (rare_and_extreme(size, count // 2) for size in (2, 3, 5))
    yield clean_data(count)
    yield from graded("graded, 200 people", Cohort(graded=True), count)
    yield from graded("graded, three tenths below the limit", Cohort(graded=True, below_limit=0.3), count)
    yield from graded("graded, 2,000 people", Cohort(2000, graded=True), count // 2)
    yield from graded(
        "graded, three visits, a tenth below the limit", Cohort(graded=True, visits=3, below_limit=0.1), count
    )
    for size, most in ((200, None), (1000, 0.05)):
        called = np.mean([result.graded.fits_as_well for _, result in draws(Cohort(size), count // 2)])
        yield Check(f"three phenotypes, {size} people: the graded model fits as well", called, at_most=most)
