"""From a request and its data to a table of counts."""

from dataclasses import replace

import numpy as np

from twolocus.engine import limits
from twolocus.engine.arrays import Ints
from twolocus.engine.binomial import oversampling_of
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.loading import Loader
from twolocus.engine.data.loci import CodedLocus
from twolocus.engine.data.observations import Observations, load_observations
from twolocus.engine.data.table import examples
from twolocus.engine.data.untyped import LEAST_EXPECTED
from twolocus.engine.errors import InputError
from twolocus.engine.mixed import Correlation
from twolocus.engine.penetrance.counts import CELLS, Counts, Unknowns
from twolocus.engine.penetrance.request import PenetranceFitRequest
from twolocus.engine.penetrance.study import PenetranceStudy
from twolocus.engine.reports.phrases import joined

ALIKE = 5.41
"""The likelihood ratio at which a variance is above 0 with p = 0.01."""


def load_study(request: PenetranceFitRequest, dataset: Columns | None) -> PenetranceStudy:
    data = load_observations(
        request, Loader(request, dataset), trait_types=("binary",), diallelic=True, untyped=True
    ).by_person()
    request.check(shows_cross=all(locus.biparental for locus in data.loci))
    names, strata = None, np.zeros(len(data.values), np.int64)
    if data.strata and data.strata.levels and len(data.strata.levels) > 1:
        names, strata = data.strata.levels, data.strata.values.astype(np.int64)
        if len(names) > limits.PENETRANCE_STRATA:
            raise InputError(
                f"There are {len(names):,} strata, and the limit is {limits.PENETRANCE_STRATA}.", "/strata"
            )
    cells = CELLS * strata + _cells(data.loci)
    _require_independent(data, cells)
    affected, total = (
        np.bincount(cells, weights, CELLS * (strata.max() + 1)).astype(np.float64)
        for weights in (data.values, data.sizes)
    )
    counts = Counts(affected, total, len(data.loci))
    if request.prevalence is not None:
        if affected.sum() in (0, total.sum()):
            raise InputError("A case-control sample needs both cases and controls.", "/trait")
        if names:
            raise InputError(
                f"Cases and controls may have been matched on the strata ({examples(names)}), and each has a "
                "prevalence of its own. Fit them one at a time, with where and that prevalence.",
                "/strata" if request.strata else "/sex",
            )
        counts = replace(
            counts, oversampling=oversampling_of(affected.sum() / total.sum(), request.prevalence)
        )
    study = PenetranceStudy(
        counts, request.without_data(), data.account, names, any(locus.sex_linked for locus in data.loci)
    )
    if not data.untyped:
        return study
    unknowns = _unknowns(data, strata)
    counts, saturated = unknowns.saturated(unknowns.expected(np.full(len(total), 0.5), counts)[0])
    return replace(study, counts=counts, unknowns=unknowns, saturated=saturated)


def _cells(loci: list[CodedLocus]) -> Ints:
    return np.asarray(sum(step * locus.codes for step, locus in zip((3, 1), loci, strict=False)))


def _unknowns(data: Observations, strata: Ints) -> Unknowns:
    assert data.untyped
    chances = np.zeros((len(strata), CELLS))
    chances[:, _cells(data.untyped.cells)] = data.untyped.chances
    expected = np.eye(strata.max() + 1)[strata].T @ chances
    chances *= (expected[strata] >= LEAST_EXPECTED) | (chances == chances.max(axis=1, keepdims=True))
    kinds, sizes = np.unique(
        np.column_stack([chances / chances.sum(axis=1, keepdims=True), data.values, strata]),
        axis=0,
        return_counts=True,
    )
    chances, affected, strata = kinds[:, :CELLS], kinds[:, CELLS] > 0, kinds[:, -1].astype(np.int64)
    return Unknowns(chances, affected, sizes.astype(np.float64), strata, data.untyped.free_frequencies)


def _require_independent(data: Observations, cells: Ints) -> None:
    """A person's rows count once if they agree. Relatives count apart unless they are seen to be alike."""
    if not (relatives := data.account.relatives):
        return
    advice = "The models need independent samples. Choose one of each with where, or use an interaction test."
    if (data.values % 1).any():
        raise InputError(
            f"Some individuals or lines have several rows, with different statuses. {advice}", "/related_by"
        )
    genotypes = 1.0 * (cells[:, None] == np.unique(cells))
    if Correlation.fit(data.relatedness, genotypes, data.values).likelihood_ratio > ALIKE:
        known = joined(relatives.in_words())
        raise InputError(
            f"Relatives are more alike than their genotypes explain, given {known}. {advice}", "/related_by"
        )
