"""Sums of the samples' values over the cells of a pair.

Only samples outside both markers' commonest planes are visited; the other cells follow from the margins.
"""

from typing import NamedTuple

import numpy as np

from twolocus.engine.arrays import Floats, Ints, Words
from twolocus.engine.bitsets import UNCALLED
from twolocus.engine.compiled import inner
from twolocus.engine.scan.bits import OVERRUN, list_shared, loose_sum, popcount
from twolocus.engine.scan.genotypes import Genotypes


class Summands(NamedTuple):
    values: Floats
    """Samples by: the weight w, each covariate times w, and each outcome's residual."""
    covariates: Floats
    whole_products: Floats
    whole_squares: Floats
    """Over all samples: each covariate times each column of `values` after the first, and each column squared."""
    products: Floats
    squares: Floats
    """The same, over the samples that are called at both markers of the current pair."""
    cells: Floats
    """The current pair's sums of `values`."""
    table: Floats
    samples: Ints
    uncalled: Words


class Margins(NamedTuple):
    """Of a run of markers. Few pairs pass the screen, so a marker's are added up when they are first needed."""

    first: int
    sums: Floats
    commonest: Ints
    """Each one's largest plane, or -1 until its sums are known."""


def summands(planes: Words, weights: Floats, covariates: Floats, residuals: Floats) -> Summands:
    values = np.ascontiguousarray(np.column_stack([weights, weights[:, None] * covariates, residuals.T]))
    whole = covariates.T @ values[:, 1:], np.einsum("ij,ij->j", values, values)
    cells, table = np.empty((9, values.shape[1])), np.empty((4, 4, values.shape[1]))
    samples, uncalled = np.empty(len(values) + OVERRUN, dtype=np.int64), np.empty_like(planes[0, 0])
    current = whole[0].copy(), whole[1].copy()
    return Summands(values, covariates, *whole, *current, cells, table, samples, uncalled)


def margins(markers: range, data: Summands) -> Margins:
    return Margins(
        markers.start, np.empty((len(markers), 4, data.values.shape[1])), np.full(len(markers), -1)
    )


def plane_sums(genotypes: Genotypes, values: Floats) -> Floats:
    """Markers by planes by the columns of `values`, which has a row for each sample."""
    sums, values = np.empty((len(genotypes), 4, values.shape[1])), np.ascontiguousarray(values)
    samples, totals = np.empty(len(values) + OVERRUN, np.int64), values.sum(axis=0)
    for start, planes in zip(genotypes.starts.tolist(), genotypes.by_pages(), strict=False):
        _sum_planes(planes, values, totals, samples, sums[start : start + len(planes)])
    return sums


@inner
def _sum_planes(planes: Words, values: Floats, totals: Floats, samples: Ints, sums: Floats) -> None:
    for marker in range(len(planes)):
        largest = most = 0
        for plane in range(4):
            count = 0
            for word in range(planes.shape[2]):
                count += popcount(planes[marker, plane, word])
            if count > most:
                largest, most = plane, count
        rest = sums[marker, largest]
        for column in range(len(totals)):
            rest[column] = totals[column]
        for plane in range(4):
            if plane != largest:
                _sum_shared(
                    planes[marker, plane], planes[marker, plane], values, samples, sums[marker, plane]
                )
                for column in range(len(totals)):
                    rest[column] -= sums[marker, plane, column]


@inner
def add_up(planes: Words, start: int, stop: int, known: Margins, data: Summands) -> None:
    """Those of these markers that are not known yet."""
    for marker in range(start, stop):
        place, most = marker - known.first, -1
        for plane in range(4 if known.commonest[place] < 0 else 0):
            members = planes[marker, plane]
            count = _sum_shared(members, members, data.values, data.samples, known.sums[place, plane])
            if count > most:
                known.commonest[place], most = plane, count


@inner
def _sum_shared(one: Words, other: Words, values: Floats, samples: Ints, sums: Floats) -> int:
    count = list_shared(one, other, samples)
    if len(sums) < 8:
        for column in range(len(sums)):
            total = 0.0
            for index in range(count):
                total = loose_sum(total, values[np.uint64(samples[index]), column])
            sums[column] = total
        return count
    for column in range(len(sums)):
        sums[column] = 0.0
    for index in range(0, count - 3, 4):
        w, x = values[samples[index]], values[samples[index + 1]]
        y, z = values[samples[index + 2]], values[samples[index + 3]]
        for column in range(len(sums)):
            sums[column] += (w[column] + x[column]) + (y[column] + z[column])
    for index in range(count - count % 4, count):
        w = values[samples[index]]
        for column in range(len(sums)):
            sums[column] += w[column]
    return count


@inner
def sum_pair(planes: Words, a: int, b: int, rows: Margins, columns: Margins, data: Summands) -> None:
    """Fill in `cells`, `products` and `squares`."""
    add_up(planes, a, a + 1, rows, data)
    add_up(planes, b, b + 1, columns, data)
    table, width = data.table, data.values.shape[1]
    of_a, of_b = rows.sums[a - rows.first], columns.sums[b - columns.first]
    usual_a, usual_b = rows.commonest[a - rows.first], columns.commonest[b - columns.first]
    for j in range(4):
        for column in range(width):
            table[usual_a, j, column] = of_b[j, column]
    for i in range(4):
        if i == usual_a:
            continue
        for column in range(width):
            table[i, usual_b, column] = of_a[i, column]
        for j in range(4):
            if j != usual_b and of_a[i, 0] > 0 and of_b[j, 0] > 0:
                _sum_shared(planes[a, i], planes[b, j], data.values, data.samples, table[i, j])
                for column in range(width):
                    table[i, usual_b, column] -= table[i, j, column]
            elif j != usual_b:
                for column in range(width):
                    table[i, j, column] = 0.0
        for j in range(4):
            for column in range(width):
                table[usual_a, j, column] -= table[i, j, column]
    for cell in range(9):
        for column in range(width):
            data.cells[cell, column] = table[cell // 3, cell % 3, column]
    _leave_out_uncalled(planes[a, UNCALLED], planes[b, UNCALLED], data)


@inner
def _leave_out_uncalled(of_a: Words, of_b: Words, data: Summands) -> None:
    products, squares = data.products, data.squares
    for column in range(len(squares)):
        squares[column] = data.whole_squares[column]
    for covariate in range(len(products)):
        for column in range(products.shape[1]):
            products[covariate, column] = data.whole_products[covariate, column]
    for word in range(len(of_a)):
        data.uncalled[word] = of_a[word] | of_b[word]
    for index in range(list_shared(data.uncalled, data.uncalled, data.samples)):
        sample = data.samples[index]
        values = data.values[sample]
        for column in range(len(squares)):
            squares[column] -= values[column] * values[column]
        for covariate in range(len(products)):
            value = data.covariates[sample, covariate]
            for column in range(products.shape[1]):
                products[covariate, column] -= value * values[1 + column]
