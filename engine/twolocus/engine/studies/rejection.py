"""Power by simulation: the likelihood-ratio or F test of a planned study, on data sets drawn for it."""

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.effects import spans
from twolocus.engine.effects.binomial import BinomialRows, oversampling_of
from twolocus.engine.effects.power import Study
from twolocus.engine.studies.sampling import Sampling, by_occupancy


def simulated_p_values(study: Study, sample_size: int, datasets: range, seed: int = 0) -> Floats:
    """Asymptotic p-values, with d.f. from each data set's occupied cells; NaN where that leaves none."""
    cases = study.case_fraction and min(max(round(study.case_fraction * sample_size), 1), sample_size - 1)
    sampling = Sampling(study.model, study.population, sample_size, None if cases is None else int(cases))
    if study.model.link:
        values, sizes = sampling.counts(seed, datasets)
    else:
        sizes, values, squares = sampling.normal_summaries(seed, datasets).swapaxes(0, 1)
    overall = study.population.mean(study.model.means)
    oversampling = oversampling_of(cases / sample_size, overall) if cases else 1.0

    p_values = np.full(len(datasets), np.nan)
    for occupied, members in by_occupancy(sizes):
        reduced, full = (spans.span(basis[occupied[sampling.frequencies > 0]]) for basis in study.bases)
        df, residual_df = full.shape[1] - reduced.shape[1], sample_size - full.shape[1]
        if df == 0:
            continue
        found, weights = values[members][:, occupied], sizes[members][:, occupied]
        if study.model.link:
            tables = (
                BinomialRows.of_table(y, n, study.link, oversampling)
                for y, n in zip(found, weights, strict=True)
            )
            ratios = [table.fit(reduced).deviance - table.fit(full).deviance for table in tables]
            p_values[members] = special.chdtrc(df, np.maximum(ratios, 0))
        else:
            centred = found - overall
            under_null, left = (_lack_of_fit(basis, weights, centred) for basis in (reduced, full))
            variance = (left + squares[members].sum(axis=1)) / residual_df
            p_values[members] = special.fdtrc(
                df, residual_df, np.maximum(under_null - left, 0) / df / variance
            )
    return p_values


def _lack_of_fit(basis: Floats, weights: Floats, means: Floats) -> Floats:
    """The weighted sum of squares that the basis leaves, for each row."""
    information = np.einsum("ci,rc,cj->rij", basis, weights, basis)
    coefficients = np.linalg.solve(information, ((weights * means) @ basis)[..., None])[..., 0]
    return np.asarray((weights * (means - coefficients @ basis.T) ** 2).sum(axis=1))
