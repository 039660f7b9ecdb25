"""Each sample's chances of the cells of one place, or of two. A cell is a group, a state, and another state."""

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.compiled import kernel, summing

Source = tuple[Floats, Floats, Ints, bool]
"""A `Chain`'s chances and steps, padded to three states; each sample's group; and whether frequencies are free."""

Shape = tuple[int, int, int, bool]
"""The number of groups, of states at the first place and at the second, and whether the two share a chromosome."""

MOST_STEPS = 100
FEWEST_RECOMBINANTS = 5
FEWEST_CALLED = 10


@kernel
def workspace(shape: Shape, size: int) -> tuple[Floats, Floats, Ints]:
    """The cells, the joint chances that they come from, and the two places of those."""
    groups, firsts, seconds, _ = shape
    return np.empty((groups * firsts * seconds, size)), np.empty((firsts + 1, seconds, size)), np.full(2, -1)


@summing
def fill(source: Source, shape: Shape, first: int, second: int, work: tuple[Floats, Floats, Ints]) -> bool:
    """False if the pair would rest on a handful of samples. With one state at the second place, that is ignored."""
    chances, steps, groups, free = source
    group_count, firsts, seconds, linked = shape
    cells, joint, reached = work
    size = len(groups)
    if linked:
        _walk(chances, steps, first, second, joint, reached)
    for a in range(firsts):
        for b in range(seconds):
            row = cells[a * seconds + b]
            if linked:
                for i in range(size):
                    row[i] = joint[a, b, i]
            elif seconds == 1:
                for i in range(size):
                    row[i] = chances[first, a, i]
            else:
                for i in range(size):
                    row[i] = chances[first, a, i] * chances[second, b, i]
    recombinants = float(size)
    for a in range(firsts * linked):
        for i in range(size):
            recombinants -= joint[a, a, i]
    for group in range(group_count - 1, -1 if group_count > 1 else 0, -1):
        for cell in range(firsts * seconds):
            row, whole = cells[group * firsts * seconds + cell], cells[cell]
            for i in range(size):
                row[i] = whole[i] * (groups[i] == group)
    return _fit_frequencies(cells, joint[0, 0]) if free else recombinants >= FEWEST_RECOMBINANTS


@summing
def _walk(chances: Floats, steps: Floats, first: int, second: int, joint: Floats, reached: Ints) -> None:
    """Along the chain, and from where the last pair ended if it had the same first place."""
    states, size = joint.shape[1:]
    if reached[0] != first or reached[1] > second:
        reached[0] = reached[1] = first
        for a in range(states):
            for b in range(states):
                for i in range(size):
                    joint[a, b, i] = chances[first, a, i] * (a == b)
    for place in range(reached[1], second):
        for a in range(states):
            for b in range(states):
                for i in range(size):
                    joint[states, b, i] = joint[a, b, i]
            for b in range(states):
                for i in range(size):
                    joint[a, b, i] = 0.0
                for g in range(states):
                    for i in range(size):
                        joint[a, b, i] += joint[states, g, i] * steps[place, g, b, i]
    reached[1] = second


@summing
def _fit_frequencies(cells: Floats, totals: Floats) -> bool:
    """With no map, a cell's frequency is fitted by EM, from that among the samples that are called at both places."""
    count, size = cells.shape
    frequencies, factors = np.full(count, 1e-30), np.empty(count)
    for cell in range(count):
        certain = 0.0
        for i in range(size):
            certain += cells[cell, i] > 1 - 1e-9
            cells[cell, i] = cells[cell, i] > 0
        frequencies[cell] += certain
    called = frequencies.sum()
    frequencies *= size / called
    factors[:] = frequencies
    for _ in range(MOST_STEPS):
        totals[:] = 1e-300
        for cell in range(count):
            for i in range(size):
                cells[cell, i] *= factors[cell]
                totals[i] += cells[cell, i]
        change = 0.0
        for cell in range(count):
            expected = 1e-30
            for i in range(size):
                cells[cell, i] /= totals[i]
                expected += cells[cell, i]
            change += (expected - frequencies[cell]) ** 2 / (expected + 1)
            factors[cell], frequencies[cell] = expected / frequencies[cell], expected
        if change < 1e-5:
            break
    return bool(called >= FEWEST_CALLED)


@kernel
def expected_counts(source: Source, shape: Shape, pairs: Ints) -> Floats:
    """For each pair, as a table of three states by three."""
    work, tables = workspace(shape, len(source[2])), np.zeros((len(pairs), 3, 3))
    for index in range(len(pairs)):
        fill(source, shape, pairs[index, 0], pairs[index, 1], work)
        for cell in range(len(work[0])):
            tables[index, cell // shape[2] % shape[1], cell % shape[2]] += work[0][cell].sum()
    return tables
