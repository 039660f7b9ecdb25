"""Gross outliers: values far from those of their own genotype. A genotype that is extreme as a whole has none."""

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.cells import MEAN, summarise
from twolocus.engine.clustering.spread import relative_sds, spread_slopes
from twolocus.engine.clustering.trait import NEGLIGIBLE

GROSS = 6.0
"""In SDs within genotypes, and more where few samples tell that SD."""
BY_CHANCE = 1e-3
"""Of a value being set aside in a normal data set."""
SHARE, EFFICIENCY = 0.9, 0.6
"""The SD comes from this quantile of the residuals' sizes, which follows a long tail as the median would not."""
FEWEST_DF = 4
FEWEST_FOR_OWN_SD, OWN_SDS = 4, 4.0
"""In a genotype with so many ordinary values, a value within so many of its own SDs is ordinary."""
UNLIKELY_SLIP = 0.01
"""If a slip would fall on a genotype seen once less often than this, such a genotype is taken to be truly extreme."""
MOST_SLIPS = 0.25
HUBER_STEPS = 12
ORDINARY, LEFT_OUT, KEPT = range(3)
"""The verdicts on a value. One that is kept is the only value of its genotype."""


def gross_outliers(
    groups: Ints, values: Floats, sides: Ints, standardised: Floats, within: Floats, between: Floats
) -> Ints:
    """Each sample's verdict. A censored value is one only if even its limit is too far out."""
    values = values - np.median(values)
    values = values / (np.abs(values).max() or 1.0)
    step = float(np.median(np.diff(np.unique(values)))) if np.ptp(values) else 0.0
    if not within.size:
        return _judged(groups, values, sides, np.ones(len(values)), step)
    effects, centres = np.zeros(within.shape[1]), _centres(groups, values)
    for _ in range(HUBER_STEPS):
        residuals = values - within @ effects - centres[groups]
        limit = 1.3 * np.quantile(np.abs(residuals), 1 - MOST_SLIPS)
        limited = residuals.clip(-limit, limit)
        effects, centres = effects + limited @ within, centres + summarise(groups, limited)[MEAN]
    adjusted = values - within @ effects - (between @ effects)[groups]
    kept = (_judged(groups, adjusted, sides, np.ones(len(values)), step) == ORDINARY) & (sides == 0)
    residuals = adjusted[kept] - summarise(groups[kept], adjusted[kept])[MEAN][groups[kept]]
    slopes = spread_slopes(groups[kept], residuals, standardised[kept])
    return _judged(groups, adjusted, sides, relative_sds(standardised, slopes), step)


def _judged(groups: Ints, values: Floats, sides: Ints, spreads: Floats, step: float) -> Ints:
    """`step` is the usual gap between different values, which rounding makes wide."""
    sizes, centres = np.bincount(groups), _centres(groups, values)
    # In a small genotype, the centre's own error adds to the distances.
    distances = (values - centres[groups]) / spreads / np.sqrt(1 + 4 / sizes[groups] ** 2)
    exact = np.sort(np.abs(distances[sides == 0]))[len(set(groups[(sides == 0) & (distances == 0)])) :]
    if len(exact) < FEWEST_DF:
        return np.full(len(values), ORDINARY)
    far = max(GROSS, -float(special.stdtrit(EFFICIENCY * len(exact), BY_CHANCE / 2 / len(values))))
    if (sd := _robust_sd(exact, far, step)) < NEGLIGIBLE * np.median(np.abs(values)) + 1e-300:
        return np.full(len(values), ORDINARY)
    near = np.abs(distances) <= far * sd
    counts, _, squares = summarise(groups[near], distances[near], count=len(sizes))
    own = np.sqrt(squares / (counts - 1).clip(1)) * (counts >= FEWEST_FOR_OWN_SD)
    gross = (np.abs(distances) > np.maximum(far * sd, OWN_SDS * own)[groups]) & (sides * distances >= 0)

    lone, margins, once = np.zeros(len(values), np.bool_), 2 * sd / np.sqrt(sizes), sizes == 1
    for side in (-1, 1):
        # Where slips are common they can make up a small genotype, which then vouches for no other.
        slips = np.count_nonzero(gross & (side * distances > 0)) / len(values)
        doubtful = np.bincount(sizes)[sizes] * special.bdtrc(sizes // 2, sizes, slips) > UNLIKELY_SLIP
        if len(reached := np.sort((side * centres - margins)[~doubtful])) < 2:
            continue
        # The others are compared with the furthest that any trusted genotype is sure to reach.
        others = np.where(~doubtful & (side * centres - margins == reached[-1]), reached[-2], reached[-1])
        reach = max(far * sd, np.ptp(centres[~doubtful & ~once]) if (~doubtful & ~once).any() else 0)
        beyond = (side * values - others[groups] > reach * spreads.clip(1)) & (sides != -side)
        astray = ((doubtful | once) & (side * centres - others > reach))[groups]
        # What would be gross in a large genotype must be so in a small one, or a long tail would collect in those.
        gross |= (
            beyond
            & (side * (values - centres[groups]) > far * sd * spreads)
            & (counts < FEWEST_FOR_OWN_SD)[groups]
        )
        gross, lone = gross & ~astray, lone | (astray & beyond)
    slip_is_likely = once.sum() * (gross.sum() + lone.sum()) > UNLIKELY_SLIP * len(values)
    lone &= len(np.unique(groups[~lone])) > 1
    return np.where(gross | (lone & (slip_is_likely | ~once[groups])), LEFT_OUT, KEPT * lone)


def _robust_sd(rising: Floats, far: float, step: float) -> float:
    """Among the distances that are not far by it. It starts from the median, so that a plate of slips cannot hide."""

    def among(count: int) -> float:
        return float(rising[int(SHARE * (count - 1))] / special.ndtri((1 + SHARE) / 2))

    count, reach = 0, far * max(rising[len(rising) // 2] / special.ndtri(0.75), step / 2)
    while (wider := int(np.searchsorted(rising, reach, "right"))) > count:
        count, reach = wider, far * max(among(wider), step / 2)
    sd = among(count if count >= (1 - MOST_SLIPS) * len(rising) else len(rising))
    return sd and max(sd, step / 2)


def _centres(groups: Ints, values: Floats) -> Floats:
    """Each group's middle value or, of two, the one nearer the middle of all."""
    sizes, rising, middle = np.bincount(groups), values[np.lexsort((values, groups))], np.median(values)
    starts = np.cumsum(sizes) - sizes
    lower, upper = rising[starts + (sizes - 1) // 2], rising[starts + sizes // 2]
    return np.where(np.abs(lower - middle) <= np.abs(upper - middle), lower, upper)
