"""Ordinary studies in which something other than an interaction could pass for one.

Each gives a DataFrame with the markers m0, m1 and so on, the trait y, and the fields that its analysis needs. With an
`effect`, carriers at both m0 and m1 get that much more.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri


def study(markers, liability, effect, binary=0.0, fields=None, **columns):
    """`binary` is the share affected, or 0 for a measurement."""
    y = liability + effect * (markers[0] > 0) * (markers[1] > 0)
    trait = {"affected": "true"} if binary else {"type": "quantitative"}
    calls = {f"m{index}": marker for index, marker in enumerate(markers)}
    values = y > np.quantile(y, 1 - binary) if binary else y
    return pd.DataFrame(calls | {"y": values} | columns), {"trait": trait | {"column": "y"}} | (fields or {})


def unlinked(random, size, count=16, frequencies=(0.25, 0.5)):
    return random.binomial(2, random.uniform(*frequencies, (count, 1)), (count, size))


def offspring(random, fathers, mothers, count):
    frequencies = random.uniform(0.25, 0.5, (count, 1, 1))
    gametes = []
    for parents in (fathers, mothers):
        alleles = random.random((count, parents.max() + 1, 2)) < frequencies
        gametes.append(
            np.where(random.random((count, len(parents))) < 0.5, *alleles[:, parents].transpose(2, 0, 1))
        )
    return np.sum(gametes, axis=0)


def shared_errors(random, groups, shared):
    return np.sqrt(shared) * random.normal(size=groups.max() + 1)[groups] + np.sqrt(
        1 - shared
    ) * random.normal(size=len(groups))


def sibships(random, effect, families=60, sizes=(2, 14), shared=0.5, binary=0.0):
    family = np.repeat(np.arange(families), random.integers(*sizes, families, endpoint=True))
    markers = offspring(random, family, family, 16)
    liability = 0.3 * markers[0] + shared_errors(random, family, shared)
    return study(markers, liability, effect, binary, {"related_by": "family"}, family=family)


def visits(random, effect, patients=200, shared=0.7, spread=1.0, binary=0.0):
    """Each patient's id repeats one to six times. `spread` is the SD per allele of m1."""
    patient = np.repeat(np.arange(patients), random.integers(1, 7, patients))
    markers = unlinked(random, patients)[:, patient]
    liability = 0.3 * markers[0] + spread ** markers[1] * shared_errors(random, patient, shared)
    return study(markers, liability, effect, binary, id=patient)


def polygenic(random, markers, heritability):
    value = random.normal(size=len(markers) - 2) @ markers[2:]
    noise = random.normal(size=markers.shape[1])
    return np.sqrt(heritability) * (value - value.mean()) / value.std() + np.sqrt(1 - heritability) * noise


def herd(random, effect, sires=8, dams=40, size=400, binary=0.0):
    """Full and half sibs, whom only 800 markers reveal. Half of the causal variants are not typed."""
    mothers = random.integers(dams, size=size)
    markers = offspring(random, mothers % sires, mothers, 1600)
    return study(markers[:800], polygenic(random, markers, 0.7), effect, binary)


def inbred_panel(random, effect, lines=150, plants=3):
    """Lines from five diverged stocks, each grown several times."""
    frequencies = random.beta(2, 2, (1200, 5))
    line = np.repeat(np.arange(lines), plants)
    of_lines = 2 * (random.random((1200, lines)) < frequencies[:, np.arange(lines) % 5])
    liability = polygenic(random, of_lines, 0.8)[line] + 0.7 * random.normal(size=len(line))
    return study(of_lines[:600, line], liability, effect, fields={"related_by": "line"}, line=line)


def ancestry(random, effect, size=1500, gradient=0.4, modifier=0.3, binary=0.0):
    """Admixture changes the allele frequencies and the effect of m0. It is one of four covariates."""
    share = random.random(size)
    slopes = np.vstack([[gradient], [gradient], random.uniform(-gradient, gradient, (14, 1))])
    markers, others = random.binomial(2, 0.4 + slopes * (share - 0.5)), random.normal(size=(3, size))
    liability = (
        share + 3.5 * modifier * (share - 0.5) * markers[0] + 0.3 * others[0] + random.normal(size=size)
    )
    covariates = {"admixture": share} | dict(zip(("age", "weight", "dose"), others, strict=True))
    return study(markers, liability, effect, binary, {"covariates": list(covariates)}, **covariates)


def one_variant(random, effect, size=3000, haplotypes=(0.45, 0.15, 0.1, 0.3), binary=0.0):
    """An untyped additive variant lies on a third of one haplotype of m0 and m1. No map is given."""
    haplotype = random.choice(4, (2, size), p=haplotypes)
    causal = ((haplotype == 2) & (random.random((2, size)) < 0.7)).sum(axis=0)
    markers = np.vstack(
        [(haplotype // 2).sum(axis=0), (haplotype % 2).sum(axis=0), unlinked(random, size, 14)]
    )
    return study(markers, 0.8 * causal + random.normal(size=size), effect, binary)


def flanked_locus(random, effect, size=600, recombination=0.15):
    """In an F2, a dominant locus lies between m0 and m1."""
    middle = random.integers(2, size=(2, size))
    flanks = middle ^ (random.random((2, 2, size)) < recombination)
    markers = np.vstack([flanks.sum(axis=1), unlinked(random, size, 14, (0.5, 0.5))])
    liability = 1.5 * middle.any(axis=0) + random.normal(size=size)
    return study(markers, liability, effect, fields={"design": "f2"})


def variance_loci(random, effect, size=500, factors=(1.4, 0.7)):
    """m2 and m3 multiply the SD, and m0 changes the mean."""
    markers = unlinked(random, size, frequencies=(0.2, 0.35))
    sds = factors[0] ** markers[2] * factors[1] ** markers[3]
    return study(markers, 0.6 * markers[0] + sds * random.normal(size=size), effect)


def censored(random, effect, size=400, below=0.35, spread=1.0, families=0):
    """The lowest values are written as less than a limit."""
    family = np.arange(size) % (families or size)
    markers = offspring(random, family, family, 2)
    errors = spread ** markers[1] * shared_errors(random, family, 0.4)
    frame, fields = study(markers, 0.8 * markers[0] + 0.6 * markers[1] + errors, effect, FID=family)
    limit = round(1.1 + ndtri(below), 1)
    return frame.assign(y=np.where(frame.y < limit, f"<{limit}", frame.y.astype(str))), fields


def exposed(random, effect, size=600, binary=0.0):
    """A skewed exposure goes with m0, bends the trait and widens it. `effect` is per allele and unit."""
    markers = unlinked(random, size, 2)
    dose = random.gamma(4, 0.5, size) + 0.4 * markers[0]
    errors = random.logistic(size=size) if binary else (0.5 + 0.3 * dose) * random.normal(size=size)
    liability = 0.3 * markers[0] + 2 * np.log(dose) + effect * markers[0] * dose + errors
    return study(markers, liability, 0, binary, {"exposure": {"column": "dose"}}, dose=dose)


def survival(random, effect, size=2500):
    """Hazards multiply, and follow-up ends while many are still alive."""
    markers = unlinked(random, size, 2)
    frame, _ = study(markers, 0.7 * markers.sum(axis=0) + np.log(random.weibull(1.2, size)), effect)
    return frame.assign(y=np.exp(frame.y)), {"trait": {"column": "y", "transform": "log", "ceiling": 2.1}}


def crossover(random, effect, patients=150):
    """Two visits off a treatment and two on. Patients differ in their response, but not by genotype."""
    patient, treated = np.divmod(np.arange(4 * patients), 4)
    markers, treated = unlinked(random, patients, 2)[:, patient], treated // 2
    response = random.normal(1, 0.8, patients)[patient] + effect * markers[0]
    liability = (
        random.normal(size=patients)[patient] + response * treated + 0.6 * random.normal(size=len(patient))
    )
    return study(
        markers, liability, 0, fields={"exposure": {"column": "treated"}}, id=patient, treated=treated
    )


def hidden_ancestry(random, effect, size=500):
    """m0 acts in one of two populations only, which 600 markers reveal."""
    population, frequencies = np.arange(size) % 2, random.beta(4, 4, (600, 2))
    frequencies[:2] = [[0.4, 0.45], [0.25, 0.6]]
    markers = random.binomial(2, frequencies[:, population])
    return study(markers, 0.8 * population * markers[0] + random.normal(size=size), effect)


def star_alleles(random, effect, size=2500):
    """m0 has three alleles, and an untyped additive variant lies on one of its haplotypes with m1."""
    haplotype = random.choice(6, (2, size), p=[0.35, 0.1, 0.1, 0.2, 0.1, 0.15])
    stars, copies = np.sort(1 + haplotype // 2, axis=0), (haplotype % 2).sum(axis=0)
    liability = 0.5 * (haplotype == 3).sum(axis=0) + random.normal(size=size)
    frame, fields = study(np.vstack([stars[1] > 1, copies]), liability, effect)
    return frame.assign(m0=[f"*{one}/*{other}" for one, other in stars.T]), fields
