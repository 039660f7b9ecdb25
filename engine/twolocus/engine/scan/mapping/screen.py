"""A quick stand-in for each pair's likelihood ratios: the score test, with the information of Louis (1982).

For a normal trait and known genotypes it is exact. One factorisation serves every model and every data set.
"""

import numpy as np

from twolocus.engine import cholesky
from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.compiled import kernel, summing
from twolocus.engine.scan.mapping.cells import Shape, Source, fill, workspace

Spread = tuple[Floats, Floats, Floats]
"""Each sample's information with no locus, and the squared residual that it can be expected to have. Then the
covariates by samples, scaled so that their products with the cells are what they take of the information."""

LEAST_INFORMATION = 0.02
"""In units of the average sample's. A term with less is one that the cells leave no room for."""


@kernel
def explained(
    source: Source, shape: Shape, basis: Floats, ranks: Ints, pairs: Ints, residuals: Floats, spread: Spread
) -> tuple[Floats, Ints, Floats]:
    """The models are the first `ranks` columns of `basis`, and `residuals` are samples by data sets.

    Gives models by pairs by data sets; each model's rank for each pair, or 0 if the pair cannot be used; and for each
    pair the largest share of any term's information that unknown genotypes take.
    """
    size, count = residuals.shape
    work, width = workspace(shape, size), basis.shape[1]
    found, rank_of = (
        np.zeros((len(ranks), len(pairs), count)),
        np.zeros((len(ranks), len(pairs)), np.int64),
    )
    unknown, cells, least = np.zeros(len(pairs)), work[0], LEAST_INFORMATION * spread[0].mean()
    of_cells, half = np.empty((2, len(cells), len(cells))), np.empty((width, len(cells)))
    system, scaled = np.empty((2, width, width)), np.empty(size)
    sums, terms, totals = np.empty((len(cells), count)), np.empty((width, count)), np.empty(count)
    for index in range(len(pairs)):
        if not fill(source, shape, pairs[index, 0], pairs[index, 1], work):
            continue
        _informations(cells, shape[1] * shape[2], spread, scaled, of_cells)
        for kind in range(2):
            _in_terms(of_cells[kind], basis, half, system[kind])
            cholesky.factor(system[kind], width, least)
        for term in range(width):
            known = system[1, term, term]
            if known:
                share = (known / system[0, term, term]) ** 2 if system[0, term, term] else 0.0
                unknown[index] = max(unknown[index], 1 - share)
        _cell_sums(cells, residuals, sums)
        totals[:], model = 0.0, 0
        for term in range(width):
            _solve_for(term, basis, system[0], sums, terms, totals)
            while model < len(ranks) and ranks[model] == term + 1:
                for data_set in range(count):
                    found[model, index, data_set] = totals[data_set]
                rank_of[model, index] = min(
                    cholesky.rank(system[0], term + 1), cholesky.rank(system[1], term + 1)
                )
                model += 1
    return found, rank_of, unknown


@summing
def _informations(cells: Floats, of_group: int, spread: Spread, scaled: Floats, out: Floats) -> None:
    """On the cells' levels: as it is, and then as it would be with the genotypes known."""
    informations, squares, covariates = spread
    count, size = cells.shape
    out[:] = 0.0
    for cell in range(count):
        known = missing = 0.0
        for i in range(size):
            scaled[i] = cells[cell, i] * squares[i]
            known += cells[cell, i] * informations[i]
            missing += scaled[i]
        for other in range(cell - cell % of_group, cell + 1):
            total = 0.0
            for i in range(size):
                total += scaled[i] * cells[other, i]
            out[0, cell, other] = out[0, other, cell] = total
        out[0, cell, cell] += known - missing
        out[1, cell, cell] = known
    for covariate in covariates:
        for cell in range(count):
            total = 0.0
            for i in range(size):
                total += cells[cell, i] * covariate[i]
            scaled[cell] = total
        for cell in range(count):
            for other in range(count):
                out[0, cell, other] -= scaled[cell] * scaled[other]
                out[1, cell, other] -= scaled[cell] * scaled[other]


@summing
def _in_terms(of_cells: Floats, basis: Floats, half: Floats, out: Floats) -> None:
    half[:], out[:] = 0.0, 0.0
    for cell in range(len(basis)):
        for term in range(basis.shape[1]):
            entry = basis[cell, term]
            if entry:
                for other in range(len(basis)):
                    half[term, other] += entry * of_cells[cell, other]
    for cell in range(len(basis)):
        for term in range(basis.shape[1]):
            entry = basis[cell, term]
            if entry:
                for other in range(term, basis.shape[1]):
                    out[other, term] += entry * half[other, cell]


@summing
def _cell_sums(cells: Floats, residuals: Floats, sums: Floats) -> None:
    if residuals.shape[1] > 1:
        np.dot(cells, residuals, sums)
        return
    flat = residuals.ravel()
    for cell in range(len(cells)):
        total = 0.0
        for i in range(len(flat)):
            total += cells[cell, i] * flat[i]
        sums[cell, 0] = total


@summing
def _solve_for(term: int, basis: Floats, factor: Floats, sums: Floats, terms: Floats, totals: Floats) -> None:
    """One row of the forward substitution, for all data sets. Its squares are added to `totals`."""
    row, count = terms[term], len(totals)
    row[:] = 0.0
    for cell in range(len(basis)):
        entry = basis[cell, term]
        if entry:
            for data_set in range(count):
                row[data_set] += entry * sums[cell, data_set]
    for earlier in range(term):
        entry = factor[term, earlier]
        for data_set in range(count):
            row[data_set] -= entry * terms[earlier, data_set]
    for data_set in range(count):
        row[data_set] *= factor[term, term]
        totals[data_set] += row[data_set] ** 2
