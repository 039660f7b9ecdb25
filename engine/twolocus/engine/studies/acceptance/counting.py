"""Drawing data sets from one truth, and counting how each model fares on them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from twolocus.engine.arrays import Flags, Floats
from twolocus.engine.binomial import oversampling_of
from twolocus.engine.cells import by_occupancy
from twolocus.engine.models.mechanisms import PenetranceModel
from twolocus.engine.penetrance.bootstrap import Replicas
from twolocus.engine.penetrance.counts import Counts
from twolocus.engine.penetrance.description import Solution
from twolocus.engine.penetrance.fitting import best_fit, fit_tables, penetrances
from twolocus.engine.penetrance.identifiability import parameter_count
from twolocus.engine.penetrance.plausible import is_plausible
from twolocus.engine.penetrance.study import Candidate
from twolocus.engine.resampling import BLOCK, generator
from twolocus.engine.studies.sampling import Sampling

ACCEPTED, RANKED_FIRST, UNTESTED, PLAUSIBLE, TOLD_APART = range(5)
PRIOR_SAMPLES = 2.0
"""In each cell, at the overall penetrance."""
IN_THE_LIMIT = 1e6
"""Samples. A model that misfits so many by less than 1 is as good as true."""


@dataclass(frozen=True)
class Contest:
    """The models that are fitted to data from one truth."""

    sampling: Sampling
    models: list[PenetranceModel]
    estimated_from: int | None

    @property
    def oversampling(self) -> float:
        sampling = self.sampling
        if sampling.cases is None:
            return 1.0
        return oversampling_of(
            sampling.cases / sampling.sample_size, float(sampling.frequencies @ sampling.means)
        )

    def misfits(self) -> Floats:
        """Each model's deviance for one sample of an endless study, beyond that of the closest model."""
        expected = self._expected(IN_THE_LIMIT)
        deviances = np.array([best_fit(model, expected).deviance for model in self.models])
        return np.asarray(
            np.where(deviances > deviances.min() + 1, deviances - deviances.min(), 0) / IN_THE_LIMIT
        )

    def count(self, datasets: range, rivals: Flags, *, alpha: float, replicates: int, seed: int) -> Floats:
        """Rows ACCEPTED to TOLD_APART count data sets for each model. No replicates means the χ² test.

        A model with no degrees of freedom left cannot be rejected. Models that tie for first share the data set.
        """
        affected, total = self._draw(seed, datasets, self.models[int(rivals.argmin())])
        p_values, deviances, sizes = np.empty((3, len(self.models), len(datasets)))
        for occupied, members in by_occupancy(total):
            tables = affected[members], total[members]
            for index, model in enumerate(self.models):
                found = fit_tables(model, *tables, self.oversampling)
                deviances[index, members] = found[0]
                if not np.isfinite(found[0]).all():
                    raise ArithmeticError(f"A fit of {model.name} did not converge.")
                sizes[index, members] = size = parameter_count(model, occupied)
                if (df := occupied.sum() - size) and replicates:
                    fits = zip(*tables, *found, np.array(datasets)[members].tolist(), strict=True)
                    p_values[index, members] = [
                        self._bootstrap(model, *fit, replicates, seed) for fit in fits
                    ]
                else:
                    p_values[index, members] = special.chdtrc(df, found[0]) if df else np.nan
        aic, plausible = (
            deviances + 2 * sizes,
            is_plausible(deviances, sizes, np.count_nonzero(total, axis=1)),
        )
        first, apart = aic < aic.min(axis=0) + 1e-6, plausible.any(axis=0) & ~plausible[rivals].any(axis=0)
        counted = [
            ~(p_values <= alpha),
            first / first.sum(axis=0),
            np.isnan(p_values),
            plausible,
            np.broadcast_to(apart, first.shape),
        ]
        return np.asarray(np.sum(counted, axis=2))

    def _draw(self, seed: int, datasets: range, true_model: PenetranceModel) -> tuple[Floats, Floats]:
        """If the truth is an estimate, each data set has its own, which the study that gave it could not rule out.

        The cells' penetrances are drawn from their posterior after that study, and the true model is fitted to those.
        A bootstrap would not do: an estimate of 0 or 1 would come back as it is.
        """
        if not self.estimated_from:
            return self.sampling.counts(seed, datasets)
        study, seen = self._expected(self.estimated_from), self.sampling.frequencies > 0
        share = study.affected.sum() / study.total.sum()
        shapes = (
            study.affected + PRIOR_SAMPLES * share + 1e-3,
            study.total - study.affected + PRIOR_SAMPLES * (1 - share) + 1e-3,
        )
        blocks = range(datasets.start // BLOCK, -(-datasets.stop // BLOCK))
        drawn = np.vstack([generator(seed, "truths", block).beta(*shapes, (BLOCK, 9)) for block in blocks])
        total = np.tile(study.total, (len(drawn), 1))
        slots = fit_tables(true_model, drawn * total, total, self.oversampling)[1]
        return self.sampling.counts(
            seed, datasets, np.nan_to_num([penetrances(true_model, each, seen) for each in slots])
        )

    def _expected(self, size: float) -> Counts:
        means = self.sampling.means
        total = self.sampling.frequencies * (1 + (self.oversampling - 1) * means)
        counts = Counts(total, size * total / total.sum(), 2, self.oversampling)
        return replace(counts, affected=counts.shown(means) * counts.total)

    def _bootstrap(
        self,
        model: PenetranceModel,
        affected: Floats,
        total: Floats,
        deviance: float,
        slots: Floats,
        number: int,
        replicates: int,
        seed: int,
    ) -> float:
        counts, risks = (
            Counts(affected, total, 2, self.oversampling),
            np.nan_to_num(penetrances(model, slots, total > 0)),
        )
        random = generator(seed, "bootstrap of a data set", number)
        runs = ((random, min(BLOCK, replicates - start)) for start in range(0, replicates, BLOCK))
        solution = Solution(deviance, slots.tolist(), risks.tolist())
        return Replicas.of(counts, risks, runs).tally(Candidate(model), counts, solution).p_value
