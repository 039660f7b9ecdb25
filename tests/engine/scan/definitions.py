"""The slow, obvious scan, and data that are hard on a fast one."""

import itertools

import numpy as np
from hypothesis import reject

from twolocus.engine.interaction.binary import BinaryFits
from twolocus.engine.interaction.hypotheses import hypotheses
from twolocus.engine.interaction.inputs import Locus, Observations, Options
from twolocus.engine.interaction.layout import Layout
from twolocus.engine.interaction.quantitative import QuantitativeTrait

TESTS = ("interaction", "additive_by_additive", "overall")


def awkward(seed, size, count, binary, width):
    """Rare and linked markers, missing calls, a duplicate, a strong locus and skewed covariates."""
    rng = np.random.default_rng(seed)
    markers = rng.binomial(2, rng.uniform(0.03, 0.6, (count, 1)), (count, size))
    for index in range(1, count, 3):
        markers[index] = np.where(rng.random(size) < rng.uniform(0.5, 1), markers[index - 1], markers[index])
    covariates = np.column_stack([rng.exponential(size=size), rng.random(size) < 0.3, rng.normal(size=size)])
    covariates = covariates[:, :width]
    trait = rng.uniform(0, 2) * (markers[0] > 0) + rng.uniform(0, 2) * (markers[1] == markers[2])
    trait += covariates @ rng.normal(size=width) + rng.logistic(size=size)
    markers[rng.random((count, size)) < rng.choice([0, 0, 0.05, 0.4, 0.7], (count, 1))] = -1
    markers[-1] = markers[-2]
    return markers, 1.0 * (trait > np.quantile(trait, rng.uniform(0.1, 0.9))) if binary else trait, covariates


def interaction_tests(markers, trait, covariates, binary, test):
    """Each pair that has a test, as the interaction test of that pair alone gives it."""
    found = {}
    for a, b in itertools.combinations(range(len(markers)), 2):
        called = (markers[a] >= 0) & (markers[b] >= 0)
        if np.ptp(trait[called]) == 0:
            reject()
        loci = Locus(markers[a, called]), Locus(markers[b, called])
        data = Observations(*loci, trait[called], binary, covariates=covariates[called])
        layout = Layout.of(data)
        fits = BinaryFits.of(data, layout, Options()) if binary else QuantitativeTrait.of(data, layout)
        comparison = fits.compare(hypotheses(data, layout, {}, Options())[TESTS.index(test)])
        if comparison.statistic is not None:
            found[a, b] = comparison
    return found
