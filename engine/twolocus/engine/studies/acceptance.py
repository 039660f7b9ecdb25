"""How often each penetrance model passes its goodness-of-fit test, and how often it ranks first."""

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.penetrance.fitting import fit_tables, penetrances
from twolocus.engine.penetrance.identifiability import parameter_count
from twolocus.engine.penetrance.models import Model
from twolocus.engine.resampling import Tally, generator
from twolocus.engine.studies.sampling import Sampling, by_occupancy

ACCEPTED, RANKED_FIRST, UNTESTED = range(3)


def count_acceptances(
    sampling: Sampling,
    models: list[Model],
    datasets: range,
    *,
    alpha: float = 0.05,
    replicates: int = 0,
    seed: int = 0,
) -> Floats:
    """Rows ACCEPTED, RANKED_FIRST and UNTESTED count data sets for each model. No replicates means the χ² test.

    A model with no degrees of freedom left cannot be rejected. Models that tie for first share the data set.
    """
    affected, total = sampling.counts(seed, datasets)
    p_values, aic = np.empty((2, len(models), len(datasets)))
    for occupied, members in by_occupancy(total):
        tables = affected[members], total[members]
        for index, model in enumerate(models):
            deviances, slots = fit_tables(model, *tables)
            if not np.isfinite(deviances).all():
                raise ArithmeticError(f"A fit of {model.name} did not converge.")
            size = parameter_count(model, occupied)
            aic[index, members] = deviances + 2 * size
            if (df := occupied.sum() - size) == 0:
                p_values[index, members] = np.nan
            elif replicates:
                numbers = np.array(datasets)[members].tolist()
                fits = zip(deviances, slots, tables[1], numbers, strict=True)
                p_values[index, members] = [_bootstrap(model, *fit, replicates, seed) for fit in fits]
            else:
                p_values[index, members] = special.chdtrc(df, deviances)
    first = aic < aic.min(axis=0) + 1e-6
    return np.asarray(np.sum([~(p_values <= alpha), first / first.sum(axis=0), np.isnan(p_values)], axis=2))


def _bootstrap(
    model: Model, deviance: float, slots: Floats, total: Floats, number: int, replicates: int, seed: int
) -> float:
    risks = np.nan_to_num(penetrances(model, slots, total > 0))
    affected = generator(seed, "bootstrap of a data set", number).binomial(
        total.astype(np.int64), risks, (replicates, 9)
    )
    return Tally.of(
        deviance, fit_tables(model, affected.astype(np.float64), np.tile(total, (replicates, 1)))[0]
    ).p_value
