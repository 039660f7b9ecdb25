"""Binomial regression on cells and covariates, under any link, for unselected or case-control samples."""

from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine import links, newton
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.errors import InputError
from twolocus.engine.links import Scale

LINK_CODES = {"logit": newton.LOGIT, "probit": newton.PROBIT, "identity": newton.IDENTITY}
LINK_CODES |= {"log": newton.LOG, "log_complement": newton.LOG_COMPLEMENT}


@dataclass(frozen=True)
class BinomialFit:
    parameters: Floats
    """Each cell's predictor, then each covariate's slope."""
    deviance: float
    """Up to a constant that all models of the same rows share."""


@dataclass(frozen=True)
class BinomialRows:
    """One row a cell or, where there are covariates, one row a sample."""

    cells: Ints
    covariates: Floats
    affected: Floats
    totals: Floats
    link: Scale
    oversampling: float = 1.0
    """How many times likelier a case is to be sampled than a control. The link is for the population."""
    blend: Floats | None = None
    """Rows by cells, if a row's predictor is a weighted mean of several cells' and not its own cell's."""

    @classmethod
    def of_table(cls, affected: Floats, totals: Floats, link: Scale, oversampling: float) -> "BinomialRows":
        count = len(totals)
        return cls(np.arange(count), np.empty((count, 0)), affected, totals, link, oversampling)

    def pooled(self) -> "BinomialRows":
        """With one row for each cell, if nothing else tells rows apart."""
        if self.covariates.size or self.blend is not None:
            return self
        return self.of_table(
            self.by_cell(self.affected), self.by_cell(self.totals), self.link, self.oversampling
        )

    def fit(self, basis: Floats, start: Floats | None = None) -> BinomialFit:
        """The fit in which the cells' predictors lie in the span of `basis`, which is orthonormal."""
        if self.blend is not None:
            return self._fit_blended(self.blend, basis)
        parameters = self._flat_start(len(basis)) if start is None else start.copy()
        deviance = newton.fit(self._packed(), _plain(basis), parameters)
        if np.isnan(deviance):
            raise InputError(f"The fit under the {self.link} link did not converge for these data.")
        return BinomialFit(parameters, deviance)

    def _fit_blended(self, blend: Floats, basis: Floats) -> BinomialFit:
        """To the kernel, all rows are then one cell, and the model's other terms are covariates."""
        terms = np.linalg.svd(basis - basis.mean(axis=0), full_matrices=False)[0][:, : basis.shape[1] - 1]
        covariates = np.column_stack([blend @ terms, self.covariates])
        fit = replace(self, cells=np.zeros_like(self.cells), covariates=covariates, blend=None).fit(np.eye(1))
        level, of_terms, slopes = np.split(fit.parameters, [1, basis.shape[1]])
        return BinomialFit(np.concatenate([level + terms @ of_terms, slopes]), fit.deviance)

    def likelihood_ratios(self, outcomes: Floats, reduced: Floats, full: Floats, start: Floats) -> Floats:
        """The statistic for each row of `outcomes` in place of `affected`."""
        if self.blend is not None:
            drawn = (replace(self, affected=affected) for affected in outcomes)
            return np.array([rows._likelihood_ratio(reduced, full) for rows in drawn])
        return newton.fit_many(self._packed(), _plain(outcomes), _plain(reduced), _plain(full), _plain(start))

    def _likelihood_ratio(self, reduced: Floats, full: Floats) -> float:
        try:
            return self.fit(reduced).deviance - self.fit(full).deviance
        except InputError:
            return np.nan

    def predictors(self, parameters: Floats) -> Floats:
        of_cells, slopes = np.split(parameters, [len(parameters) - self.covariates.shape[1]])
        own = of_cells[self.cells] if self.blend is None else self.blend @ of_cells
        return own + self.covariates @ slopes

    def chances(self, parameters: Floats) -> Floats:
        """Each row's chance of being affected, given that it was sampled."""
        penetrances = np.clip(links.from_scale(self.link, self.predictors(parameters)), 0, 1)
        return self.oversampling * penetrances / (self.oversampling * penetrances + (1 - penetrances))

    def weights(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Each row's expected information on its predictor, and its expected cases' slope along it."""
        predictors = self.predictors(parameters)
        penetrances = links.from_scale(self.link, predictors)
        slopes = links.slope(self.link, predictors)
        gains = self.totals * self.oversampling * slopes / (1 + (self.oversampling - 1) * penetrances) ** 2
        if self.link == "logit":
            return gains, gains
        tails = links.from_scale(self.link, -np.abs(predictors)) if self.link == "probit" else penetrances
        return gains * slopes / np.maximum(tails * (1 - tails), 1e-300), gains

    def by_cell(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.cells, values), dtype=np.float64)

    def information(self, weights: Floats) -> Floats:
        """On the parameters of a fit, as if each cell were free."""
        if self.blend is not None:
            design = np.column_stack([self.blend, self.covariates])
            return np.asarray((design.T * weights) @ design)
        of_cells = self.by_cell(weights)
        count = len(of_cells)
        information = np.diag(np.concatenate([of_cells, np.zeros(self.covariates.shape[1])]))
        for index, column in enumerate(self.covariates.T, start=count):
            weighted = weights * column
            information[:count, index] = self.by_cell(weighted)
            information[count:, index] = weighted @ self.covariates
            information[index] = information[:, index]
        return information

    def _flat_start(self, cell_count: int) -> Floats:
        cases, controls = self.affected.sum() + 0.5, (self.totals - self.affected).sum() + 0.5
        level = links.to_scale(self.link, cases / (cases + self.oversampling * controls))
        return np.concatenate([np.full(cell_count, level), np.zeros(self.covariates.shape[1])])

    def _packed(self) -> newton.Rows:
        cells = np.require(self.cells, np.int64, ["C", "W"])
        arrays = _plain(self.covariates), _plain(self.affected), _plain(self.totals)
        return LINK_CODES[self.link], float(self.oversampling), cells, *arrays


def oversampling_of(case_fraction: float, prevalence: float) -> float:
    return case_fraction / (1 - case_fraction) * (1 - prevalence) / prevalence


def _plain(array: Floats) -> Floats:
    """Numba compiles anew for an array that is strided or read-only."""
    return np.require(array, np.float64, ["C", "W"])
