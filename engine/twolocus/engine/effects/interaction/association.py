"""Whether the two loci's genotypes go together."""

import math

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.effects.interaction.results import Association


def association(counts: Floats, diallelic: bool, among: str = "all") -> Association:
    """Pearson's χ² of the table of counts, and for diallelic loci the correlation of their allele counts."""
    size = counts.sum()
    joint = counts / size
    a, b = joint.sum(axis=1), joint.sum(axis=0)
    df_a, df_b = int(np.count_nonzero(a)) - 1, int(np.count_nonzero(b)) - 1
    if df_a * df_b == 0:
        return Association(among, 0)
    expected = np.outer(a, b)
    possible = expected > 0
    statistic = float(size * ((joint - expected)[possible] ** 2 / expected[possible]).sum())
    correlation = None
    if diallelic:
        x, y = np.arange(3) - a @ np.arange(3), np.arange(3) - b @ np.arange(3)
        correlation = float(np.clip(x @ joint @ y / math.sqrt((a @ x**2) * (b @ y**2)), -1, 1))
    p_value = float(special.chdtrc(df_a * df_b, statistic))
    cramers_v = min(math.sqrt(statistic / size / min(df_a, df_b)), 1.0)
    return Association(among, df_a * df_b, statistic, p_value, cramers_v, correlation)
