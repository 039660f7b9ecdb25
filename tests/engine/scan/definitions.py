"""The slow, obvious scan: two regressions on the samples of each pair. It shares no code with the engine."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import linalg, special, stats

TESTS = ("interaction", "additive_by_additive", "overall")


class Comparison(NamedTuple):
    statistic: float
    df: int
    residual_df: int | None
    p_value: float


def pair_tests(markers, trait, covariates, test):
    """Each pair that has a test, by the names of its markers."""
    found = {}
    for (i, a), (j, b) in itertools.combinations(enumerate(markers), 2):
        called = (a >= 0) & (b >= 0)
        reduced, full = designs(a[called], b[called], covariates[called], test)
        if comparison := compare(reduced, full, trait[called]):
            found[f"m{i}", f"m{j}"] = comparison
    return found


def designs(a, b, covariates, test):
    """Orthonormal bases of the reduced and the full model, so that their widths are their ranks."""
    none = [np.ones(len(a)), covariates]
    both = [*none, a == 1, a == 2, b == 1, b == 2]
    cells = [*none, (3 * a + b)[:, None] == np.arange(9)]
    models = {"interaction": (both, cells), "additive_by_additive": (both, [*both, a * b])}
    return [linalg.orth(np.column_stack(model), 1e-9) for model in models.get(test, (none, cells))]


def compare(reduced, full, trait):
    df, residual_df = full.shape[1] - reduced.shape[1], len(trait) - full.shape[1]
    if df == 0:
        return None
    if trait.dtype == bool:
        statistic = max(deviance(reduced, trait) - deviance(full, trait), 0)
        return Comparison(statistic, df, None, stats.chi2.sf(statistic, df))
    if residual_df == 0:
        return None
    more, fewer = (np.sum((trait - basis @ (trait @ basis)) ** 2) for basis in (reduced, full))
    statistic = (more - fewer) / df / (fewer / residual_df)
    return Comparison(statistic, df, residual_df, stats.f.sf(statistic, df, residual_df))


def deviance(design, affected):
    """Of a logistic regression, by reweighted least squares. Under separation it is the limit."""
    signed = np.where(affected, 1, -1)[:, None] * design

    def at(slopes):
        return -2 * special.log_expit(signed @ slopes).sum()

    slopes = np.zeros(design.shape[1])
    for _ in range(500):
        margins = np.clip(signed @ slopes, -60, 600)
        roots = np.sqrt(special.expit(margins) * special.expit(-margins))
        step = np.linalg.lstsq(roots[:, None] * signed, np.exp(-margins / 2), rcond=1e-12)[0]
        before = at(slopes)
        slopes = next((slopes + step / 2**k for k in range(60) if at(slopes + step / 2**k) < before), slopes)
        if before - at(slopes) < 1e-11:
            return at(slopes)
    raise AssertionError("The regression did not converge")
