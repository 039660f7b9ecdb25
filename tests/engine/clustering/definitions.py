"""The methods as the papers state them, a sample at a time, with no regard for speed."""

from itertools import pairwise

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import norm, studentized_range


def log_densities(groups, values, weights, means, variances):
    each = norm.logpdf(values[:, None], means, np.sqrt(variances))
    return np.log(weights) + np.array([each[groups == g].sum(axis=0) for g in np.unique(groups)])


def penalized_log_likelihood(groups, values, weights, means, variances):
    ratios = values.var() / variances
    return (
        logsumexp(log_densities(groups, values, weights, means, variances), axis=1).sum()
        + np.log(len(weights) * weights).sum()
        - (ratios - np.log(ratios) - 1).sum() / len(values)
    )


def em_step(groups, values, weights, means, variances, common_variance=False):
    memberships = softmax(log_densities(groups, values, weights, means, variances), axis=1)
    each, strength = memberships[groups], 2 / len(values)
    means = values @ each / each.sum(axis=0)
    squares = (each * (values[:, None] - means) ** 2).sum(axis=0) + strength * values.var()
    sizes = each.sum(axis=0) + strength
    variances = np.full(len(means), squares.sum() / sizes.sum()) if common_variance else squares / sizes
    return (memberships.sum(axis=0) + 1) / sum(memberships.shape), means, variances


def p_value_of_pair(low, high, clusters, comparison):
    if comparison == "tukey_kramer":
        df = sum(len(cluster) - 1 for cluster in clusters)
        variance = sum(len(cluster) * cluster.var() for cluster in clusters) / df
        error = variance / len(low) + variance / len(high)
    else:
        a, b = low.var(ddof=1) / len(low), high.var(ddof=1) / len(high)
        error, df = a + b, (a + b) ** 2 / (a**2 / (len(low) - 1) + b**2 / (len(high) - 1))
    return studentized_range.sf((high.mean() - low.mean()) / np.sqrt(error / 2), len(clusters), df)


def restricted_partition(groups, values, alpha, comparison):
    """The groups of each cluster, by rising mean."""
    members = sorted(([g] for g in np.unique(groups)), key=lambda one: values[groups == one[0]].mean())
    while True:
        clusters = [values[np.isin(groups, each)] for each in members]
        gaps = [high.mean() - low.mean() for low, high in pairwise(clusters)]
        for i in np.argsort(gaps):
            if p_value_of_pair(clusters[i], clusters[i + 1], clusters, comparison) >= alpha:
                members[i : i + 2] = [sorted(members[i] + members[i + 1])]
                break
        else:
            return members
