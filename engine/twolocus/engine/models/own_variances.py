"""The test that stands in for F where cells may differ in variance, for many data sets at once.

Each cell's misfit to the reduced model is a t statistic, and counts as the χ² of equal tail area (Wallace, 1959).
So a rare cell is believed only as far as its own few samples allow, and the sum keeps χ²'s tail far out.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from twolocus.engine.arrays import Flags, Floats

PRIOR_DF = 1.0
"""The weight of the pooled variance in each cell's own."""

UNEQUAL = 0.2
"""The p-value of Bartlett's test below which no variance is pooled."""

RARE = 0.25
"""Of the average cell's size. Among cells that are all small, unequal variances do F little harm."""

MOST_UNCHECKED_DF = 2.5
STANDS_OUT, LEANED_ON = 2.0, 0.15
"""A rare cell with fewer d.f. could be wide unnoticed. It is not pooled if its z and its share of the test pass these."""


def moderated(squares: Floats, dfs: Floats, pooled: Floats | float) -> Floats:
    """A cell that looks narrow is drawn towards the pooled variance. One that looks wide is taken at its word."""
    return np.maximum((squares + PRIOR_DF * pooled) / (dfs + PRIOR_DF), squares / np.maximum(dfs, PRIOR_DF))


@dataclass(frozen=True)
class Contrasts:
    tested: Floats
    """Cells by contrasts, for all data sets or for each. Orthonormal, and those of F whatever the variances: weighted fits of both models would test others."""
    others: Floats | None = None
    """All other directions, if they are at hand. They may be far fewer."""

    def misfits(self, values: Floats, variances: Floats) -> Floats:
        """The least change of each data set's values, by weighted squares, that leaves nothing in `tested`."""
        if self.others is not None and self.others.shape[1] < self.tested.shape[-1]:
            weighted = self.others.T / variances[:, None, :]
            fitted = np.linalg.solve(weighted @ self.others, weighted @ values[..., None])[..., 0]
            return np.asarray(values - fitted @ self.others.T)
        across = self.tested.swapaxes(-1, -2)
        pulls = np.linalg.solve((across * variances[:, None, :]) @ self.tested, across @ values[..., None])
        return np.asarray(variances * (self.tested @ pulls)[..., 0])

    def plain_misfits(self, values: Floats) -> Floats:
        return np.asarray((self.tested @ (self.tested.swapaxes(-1, -2) @ values[..., None]))[..., 0])


@dataclass(frozen=True)
class CellErrors:
    values: Floats
    """Data sets by cells: the mean, times the root of the cell's size."""
    squares: Floats
    dfs: Floats
    pooled: Floats
    """A column of variances."""
    pooled_df: Floats | float
    skews: Floats | float = 0.0
    """Of the values."""

    def unsafe_to_pool(self, contrasts: Contrasts, cell_count: int) -> Flags:
        shares = (contrasts.tested**2).sum(axis=-1)
        stands_out = contrasts.plain_misfits(self.values) ** 2 > STANDS_OUT**2 * self.pooled * shares
        sizes = self.dfs + 1
        rare = sizes < RARE * sizes[..., :cell_count].mean(axis=-1, keepdims=True)
        unchecked = rare & (self.dfs < MOST_UNCHECKED_DF) & (shares > LEANED_ON)
        return np.asarray((stands_out & unchecked) | (self._bartlett(cell_count) < UNEQUAL)[:, None])

    def statistics(self, contrasts: Contrasts, own: Flags) -> Floats:
        """To be compared with χ². The cells that are not marked as `own` have the pooled variance."""
        variances = np.where(own, moderated(self.squares, self.dfs, self.pooled), self.pooled)
        dfs = np.where(own, np.maximum(self.dfs + PRIOR_DF / 2, PRIOR_DF), np.maximum(self.pooled_df, 1))
        misfits = contrasts.misfits(self.values, variances)
        # A second fit gives less weight to a rare cell that is far out, so that it does not drag the others along.
        reweighted = (dfs * self._unskewed(variances, misfits) + misfits**2) / (dfs - 0.5)
        misfits = contrasts.misfits(self.values, reweighted)
        squared_ts = misfits**2 / self._unskewed(variances, misfits)
        return np.asarray(((dfs - 0.5) * np.log1p(squared_ts / dfs)).sum(axis=1))

    def _unskewed(self, variances: Floats, misfits: Floats) -> Floats:
        """With skewed errors, a cell that falls short of its mean also looks too narrow, and the other way round.

        That other way is allowed for by half, which in simulations held the level best.
        """
        shortfall = -2 / 3 * self.skews * misfits / np.sqrt(variances)
        return np.asarray(variances * np.where(shortfall > 0, 1 + shortfall, 1 / (1 + np.abs(shortfall) / 2)))

    def _bartlett(self, cell_count: int) -> Floats:
        dfs = np.broadcast_to(self.dfs, self.values.shape)[:, :cell_count]
        counted = dfs > 0.5
        squares = np.maximum(self.squares[:, :cell_count], 1e-12 * self.pooled) * counted
        dfs, df = dfs * counted, np.maximum(counted.sum(axis=1) - 1, 1)
        whole, inverses = dfs.sum(axis=1).clip(1e-9), counted / dfs.clip(0.5)
        statistics = special.xlogy(whole, squares.sum(axis=1) / whole) - special.xlogy(
            dfs, squares * inverses
        ).sum(axis=1)
        correction = 1 + (inverses.sum(axis=1) - 1 / whole) / (3 * df)
        return np.asarray(special.chdtrc(df, np.maximum(statistics, 0) / correction))


def default_p_values(sizes: Floats, means: Floats, squares: Floats, reduced: Floats, full: Floats) -> Floats:
    """The interaction test's, for normal data sets by cells, none of them empty. The models are bases over the cells."""
    root, df = np.sqrt(sizes), full.shape[1] - reduced.shape[1]
    nested = np.hstack([reduced, np.linalg.svd(full - reduced @ (reduced.T @ full))[0][:, :df]])
    fitted = np.linalg.qr(root[..., None] * nested)[0]
    contrasts, values = Contrasts(fitted[..., reduced.shape[1] :]), root * means
    left = ((values - Contrasts(fitted).plain_misfits(values)) ** 2).sum(axis=1) + squares.sum(axis=1)
    residual_df = sizes.sum(axis=1) - full.shape[1]
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = (contrasts.plain_misfits(values) ** 2).sum(axis=1) / df / (left / residual_df)
    p_values: Floats = special.fdtrc(df, residual_df, ratios)
    pooled_df = (sizes - 1).sum(axis=1, keepdims=True)
    pooled = np.where(pooled_df > 0, squares.sum(axis=1, keepdims=True) / pooled_df.clip(1), 1.0)
    errors = CellErrors(values, squares, sizes - 1, pooled, pooled_df)
    own = errors.unsafe_to_pool(contrasts, sizes.shape[1]) & (pooled_df > 0)
    return np.where(own.any(axis=1), special.chdtrc(df, errors.statistics(contrasts, own)), p_values)
