"""Upper bounds on the χ² of one marker with each of sixteen others, from their cells' sums."""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple, cast

from numba import extending, types
from numba.core import cgutils

from twolocus.engine.scan.lanes import LANES, Memory, Total, Vector
from twolocus.engine.scan.levels import COUNT, PLANES, SUMS, VALUE, WEIGHT

Table = list[Vector]
"""Cell 3a + b has genotypes a and b."""
TINY = 1e-30


class Constants(NamedTuple):
    """Of one outcome. A table of cases needs only the first."""

    main_effects: Any
    """1 if the reduced model has them, and else 0."""
    value_step: Any = 1.0
    weight_step: Any = 1.0
    rounding: Any = 0.0
    """The length of the errors that rounding the values makes."""
    confounding: Any = 0.0
    """The share of any contrast of cells that covariates are allowed to explain, beyond the markers' own."""
    logistic: Any = 0.0
    squares: Any = 1.0
    factor: Any = 1.0


def of_cases(sums: list[Table], constants: Constants, *_: Vector) -> Vector:
    """A bound on the deviance of the reduced model, and so on any test against it.

    The product of the two margins' odds is one fit of that model, so the best fit's deviance is no larger. And
    since log x <= (x - 1)(x + 5)/(4x + 2), a count O with mean E adds at most (O - E)²(O + 2E)/(E(2O + E)).
    """
    cases = [each.real() for each in sums[VALUE]]
    controls = [(total - ill).real() for total, ill in zip(sums[COUNT], sums[VALUE], strict=True)]
    odds = (_total(cases) + 0.1) / (_total(controls) + 0.1)
    ratios = [
        constants.main_effects * (ill + 0.1 * odds) / ((well + 0.1) * odds) + (1 - constants.main_effects)
        for ill, well in zip(_margins(cases), _margins(controls), strict=True)
    ]
    terms = []
    for (row, column), ill, well in zip(product(ratios[:3], ratios[3:]), cases, controls, strict=True):
        fitted = odds * row * column
        spared = 1 / (1 + fitted)
        mean_well, misfit = (ill + well) * spared, (ill - well * fitted) * spared
        mean_ill = mean_well * fitted
        under_ill, under_well = mean_ill * (2 * ill + mean_ill), mean_well * (2 * well + mean_well)
        over = (ill + 2 * mean_ill) * under_well + (well + 2 * mean_well) * under_ill
        terms.append(misfit * misfit * over / (under_ill * under_well + TINY))
    return _total(terms)


def of_means(sums: list[Table], constants: Constants, confounding: Vector, uncalled: Vector) -> Vector:
    """The sum of the two margins' means is one fit of the reduced model, so the best fit misses no more.

    If covariates explain at most a share c of any contrast of cells, they add at most c/(1 - c) of all that the
    cells explain. A logistic cell gains up to twice its score's promise, the more the longer its step.
    """
    values = [each.real() * constants.value_step for each in sums[VALUE]]
    weights = [each.real() * constants.weight_step for each in sums[WEIGHT]]
    mean = _total(values) / (_total(weights) + TINY)
    effects = [
        constants.main_effects * (value / (weight + TINY) - mean)
        for value, weight in zip(_margins(values), _margins(weights), strict=True)
    ]
    missed, explained = [], []
    for (row, column), value, weight in zip(product(effects[:3], effects[3:]), values, weights, strict=True):
        inverse, misfit = 1 / (weight + TINY), value - weight * (mean + row + column)
        step = misfit * inverse
        missed.append(misfit * step * (1 + constants.logistic * abs(step).at_most(1)))
        explained.append(value * value * inverse)
    of_test, of_cells = (_total(each).sqrt() + constants.rounding for each in (missed, explained))
    at_most = of_cells * of_cells / (1 - constants.confounding - confounding).at_least(1e-9)
    gain = of_test * of_test + at_most * (constants.confounding + confounding)
    rest = constants.squares - (1 - constants.logistic) * (uncalled + at_most)
    return cast(Vector, constants.factor * gain / rest.at_least(1e-20))


def _total(terms: list[Vector]) -> Vector:
    return sum(terms[1:], terms[0])


def _margins(table: Table) -> list[Vector]:
    """Of the rows, and then of the columns."""
    return [_total(table[3 * row : 3 * row + 3]) for row in range(3)] + [
        _total(table[column::3]) for column in range(3)
    ]


def _cell_sums(
    planes: int, level_count: Any, levels: Memory, words: list[Memory], margins: list[Memory]
) -> list[Table]:
    """Counts run on from level to level, which is why each is multiplied by a level's excess over the next."""
    builder, pairs = levels.builder, list(product(range(planes), repeat=2))
    totals = [{pair: Total(builder) for pair in pairs} for _ in SUMS]
    start = cgutils.alloca_once_value(builder, level_count.type(0))
    with cgutils.for_range(builder, level_count) as of_levels:
        level = levels.row(of_levels.index, len(SUMS))
        end = builder.sext(level.number(), level_count.type)
        with cgutils.for_range(builder, end, builder.load(start)) as of_words:
            mine, theirs = words[0].row(of_words.index, PLANES), words[1].row(of_words.index, PLANES * LANES)
            for i, j in pairs:
                totals[COUNT][i, j].add((mine.repeated(i) & theirs.lanes(j)).popcount())
        builder.store(end, start)
        for kind, pair in product((VALUE, WEIGHT), pairs):
            totals[kind][pair].add(totals[COUNT][pair].lanes * level.repeated(kind))
    tables = []
    for kind in SUMS:
        table = {(i + 1, j + 1): total.lanes for (i, j), total in totals[kind].items()}
        others = range(1, planes + 1)
        for j in others:
            table[0, j] = margins[1].lanes(4 * kind + j) - _total([table[i, j] for i in others])
        for i in range(3):
            table[i, 0] = margins[0].repeated(4 * kind + i) - _total([table[i, j] for j in others])
        tables.append([table[divmod(cell, 3)] for cell in range(9)])
    return tables


def _kernel(bound: Callable[..., Vector], planes: int) -> Callable[..., None]:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = [
            context.make_array(kind)(context, builder, each)
            for kind, each in zip(signature.args, arguments, strict=True)
        ]
        levels, constants, *markers, bounds, occupied = (Memory(builder, each.data) for each in arrays)
        sums = _cell_sums(
            planes, builder.extract_value(arrays[0].shape, 0), levels, markers[0::3], markers[1::3]
        )
        figures = (markers[2].repeated(place) + markers[5].lanes(place) for place in range(2))
        bounds.store(
            bound(sums, Constants(*map(constants.repeated, range(len(Constants._fields)))), *figures)
        )
        occupied.store(_total([count.nonzero() * (1 << cell) for cell, count in enumerate(sums[COUNT])]))

    def typed(
        _: Any,
        levels: Any,
        constants: Any,
        words: Any,
        margins: Any,
        figures: Any,
        their_words: Any,
        their_margins: Any,
        their_figures: Any,
        bounds: Any,
        occupied: Any,
    ) -> Any:
        arrays = (
            levels,
            constants,
            words,
            margins,
            figures,
            their_words,
            their_margins,
            their_figures,
            bounds,
            occupied,
        )
        assert all(each.layout == "C" and each.dtype.bitwidth == 32 for each in arrays)
        return types.none(*arrays), write

    return cast(Callable[..., None], extending.intrinsic(typed))


# Markers with no uncalled samples need four cells counted, and the others nine.
cases_of_called, cases_of_any = (_kernel(of_cases, planes) for planes in (2, PLANES))
means_of_called, means_of_any = (_kernel(of_means, planes) for planes in (2, PLANES))
