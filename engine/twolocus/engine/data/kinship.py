"""How samples are related, as a dataset's markers show it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import svds

from twolocus.engine import limits
from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.bitsets import UNCALLED, call_counts, unpack_calls
from twolocus.engine.data.blocks import MarkerBlock, Packer, Variant
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.loci import LocusEcho, code_locus, map_place, map_places
from twolocus.engine.data.request import Locus, WithRelatives
from twolocus.engine.data.sex import named_linkage
from twolocus.engine.data.sources import DatasetSource
from twolocus.engine.data.spread import FEWEST_MARKERS, MOST_MARKERS, are_common, markers_wanted
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError
from twolocus.engine.mixed import Blocks, Likeness, Relatedness, likeness_of_groups, members_by_size
from twolocus.engine.stages import LONGEST_LOADING_SECONDS, require_time

MOST_TRIED, MOST_LABELS = 20, 20

NEGLIGIBLE_KINSHIP = 0.02
"""A sample's squared relationships with the others add up to about the most by which they can inflate a χ²."""

LARGEST_BLOCK = 2000
"""Up to this many samples have one matrix of kinship. More have only their clans', and axes of ancestry."""

ANCESTRY_AXES = 10
MOST_AXES = 5
"""Of those, so many may stand out: by having twice the variance of the next."""

CLOSEST_RELATIVES = 10
RELATIVE = 0.1

Request = TypeVar("Request", bound=WithRelatives)
Scores = NDArray[np.float32]
"""Markers by samples: standardised allele counts, and 0 where there is no call."""


def reading_seconds(dataset: Columns) -> float:
    """Of `marker_scores` and `likenesses`, unless clans have to be found."""
    if dataset.column_count < FEWEST_MARKERS:
        return 0.0
    samples, read = (
        len(dataset.samples.duplicated),
        len(dataset.plain_names) + MOST_MARKERS * bool(dataset.blocks),
    )
    return (
        min(read, dataset.column_count) * (2e-5 + 5e-9 * samples) + 2e-10 * min(samples, LARGEST_BLOCK) ** 3
    )


def kinship_bytes(samples: int) -> int:
    return 8 * samples * (samples if samples <= LARGEST_BLOCK else 10 * ANCESTRY_AXES)


def deferred_for_kinship(
    prepare: Callable[[Request, Columns | None], object], request: Request, dataset: Columns | None
) -> int:
    """An analysis's `deferred_bytes`. If kinship could take long, whatever else can be refused is refused first."""
    if not (dataset and request.kinship):
        return 0
    samples = len(dataset.samples.duplicated)
    if reading_seconds(dataset) <= LONGEST_LOADING_SECONDS:
        return 0
    prepare(request.model_copy(update={"kinship": False}), dataset)
    return kinship_bytes(samples)


def marker_scores(source: DatasetSource, used: Flags, tested: Sequence[LocusEcho] = ()) -> Scores | None:
    """Of common autosomal markers from all over the dataset, if there are enough.

    A marker that is linked to a tested locus would take up that locus's own effect. So their chromosomes are
    left out or, if that leaves too few, only the markers near them.
    """
    dataset = source.dataset
    if dataset.column_count < FEWEST_MARKERS:
        return None
    if (
        dataset.column_count - len(dataset.plain_names) >= FEWEST_MARKERS
        and dataset.spread_markers is not None
    ):
        blocks = [source.as_seen(dataset.spread_markers)]
    else:
        blocks = _markers_among_columns(source, used)
    if sum(map(len, blocks)) < FEWEST_MARKERS:
        return None
    block = MarkerBlock.joined(blocks)
    counts, variants, apart = call_counts(block.calls, used), block.variants, np.ones(len(block), np.bool_)
    kept, places = are_common(counts), map_places(variants)
    for locus in tested:
        linked = np.equal(variants.chromosomes, np.array(locus.chromosome, object))
        kept &= ~(linked & ((variants.names == locus.name) | (abs(map_place(locus) - places) <= 1)))
        apart &= ~linked | (locus.chromosome is None)
    if (kept & apart).sum() >= FEWEST_MARKERS:
        kept &= apart
    return (
        _standardised(block.take(kept).of_samples(np.flatnonzero(used)), counts[kept])
        if kept.sum() >= FEWEST_MARKERS
        else None
    )


def _standardised(block: MarkerBlock, counts: Ints) -> Scores:
    called = counts[:, :UNCALLED]
    centred = np.arange(3) - (called @ np.arange(3) / called.sum(axis=1))[:, None]
    of_calls = np.zeros(counts.shape, np.float32)
    of_calls[:, :UNCALLED] = centred / np.sqrt(
        (called * centred**2).sum(axis=1, keepdims=True) / block.samples
    )
    scores = np.empty((len(block), block.samples), np.float32)
    for values, copies, own in zip(of_calls, unpack_calls(block.calls, block.samples), scores, strict=True):
        values.take(copies, out=own, mode="wrap")
    return scores


def _markers_among_columns(source: DatasetSource, used: Flags) -> list[MarkerBlock]:
    """The first common marker in each of some stretches of the dataset. In a cross, all are equally related."""
    meanings: dict[object, NDArray[np.int8] | None] = {}
    names, packer = source.dataset.names, Packer(len(used))
    edges = (
        np.linspace(0, len(names), min(markers_wanted(int(used.sum())), len(names)) + 1)
        .round()
        .astype(np.int64)
    )
    for stretch in pairwise(edges.tolist()):
        for position in range(*stretch)[:MOST_TRIED]:
            variable = source.variable("markers", names[position], "")
            if (column := variable.column).biparental:
                return packer.blocks()
            if named_linkage(column) or len(column.labels) > MOST_LABELS:
                continue
            # Thousands of markers share a handful of spellings.
            if (spelling := (*column.labels, column.genotypes, column.coding)) not in meanings:
                meanings[spelling] = _copies_of_labels(variable)
            if (of_labels := meanings[spelling]) is not None:
                copies = of_labels.take(column.codes) & UNCALLED
                if are_common(np.bincount(copies[used], minlength=4)[None]):
                    packer.add(Variant.of(column), copies)
                    break
    return packer.blocks()


def _copies_of_labels(variable: Variable) -> NDArray[np.int8] | None:
    """As if each label had one sample, so that the answer serves any marker with these labels."""
    column = replace(variable.column, codes=np.arange(len(variable.column.labels)))
    try:
        return (
            code_locus(replace(variable, column=column), Locus(), "diallelic").codes.clip(-1).astype(np.int8)
        )
    except InputError:
        return None


def are_strangers(source: DatasetSource, samples: Flags) -> bool:
    """Clearly so, as far as the markers show."""
    if (scores := marker_scores(source, samples)) is None:
        return False
    own = slice(None) if source.persons is None else np.unique(source.persons[samples], return_index=True)[1]
    return _kinship_of_each(scores[:, own]) < NEGLIGIBLE_KINSHIP / 2


def kinship_in(scores: Scores, persons: Ints | None) -> Relatedness:
    """Empty if the persons are as good as unrelated. This overwrites `scores`."""
    count, size = scores.shape
    of_persons = scores if persons is None else scores[:, np.unique(persons, return_index=True)[1]]
    if (kinship := _kinship_of_each(of_persons)) < NEGLIGIBLE_KINSHIP:
        return Relatedness()
    scores /= np.float32(np.sqrt(count))
    layers = _likenesses(scores)
    [everyone] = layers[-1]
    leading = np.argsort(-everyone.values[0])[: MOST_AXES + 1]
    stand_out = leading[everyone.values[0, leading] > 2 * everyone.values[0, leading[-1]]]
    return Relatedness(
        [], layers, (1 + kinship) * size / of_persons.shape[1], everyone.vectors[0][:, stand_out]
    )


def _likenesses(scores: Scores) -> list[Likeness]:
    """The last is one block of everyone."""
    count, size = scores.shape
    if size <= LARGEST_BLOCK:
        return [*_of_clans(scores, size // 4), [_decomposed(scores, np.arange(size)[None])]]
    advice = "To take the samples as unrelated, set kinship to false."
    seconds = size**2 * (3e-11 * count + 1e-8)
    require_time(seconds, limits.KINSHIP_SECONDS, "Finding the relatives", advice, "/kinship")
    loadings, lengths, axes = svds(scores, ANCESTRY_AXES, tol=1e-2, v0=np.cos(np.arange(min(count, size))))
    scores -= (loadings * lengths) @ axes
    ancestry = Blocks(
        np.arange(size)[None],
        np.linalg.qr(axes.T.astype(np.float64))[0][None],
        lengths[None].astype(np.float64) ** 2,
    )
    return [*_of_clans(scores, LARGEST_BLOCK), [ancestry]]


def _of_clans(scores: Scores, largest: int) -> list[Likeness]:
    """What close relatives share: a home, and genes. In one matrix of everyone, the strangers' noise dilutes both."""
    if largest < CLOSEST_RELATIVES or (clans := _clans(scores, largest)).max() + 1 == len(clans):
        return []
    return [likeness_of_groups(clans), [_decomposed(scores, members) for members in members_by_size(clans)]]


def _kinship_of_each(scores: Scores) -> float:
    """The mean sum of a sample's squared relationships. Two halves of the genome share the truth, not the noise."""
    one, other = np.array_split(scores, 2)
    together = np.square(one @ other.T).sum(dtype=np.float64)
    with_itself = np.einsum("ij,ij->j", one, one).astype(np.float64) @ np.einsum("ij,ij->j", other, other)
    # Centring the markers adds 1 in all.
    return float(((together - with_itself) / len(one) / len(other) - 1) / scores.shape[1])


def _clans(scores: Scores, largest: int) -> Ints:
    """Samples that a chain of close relatives connects. "Close" gets stricter until no clan is too large."""
    count, size = scores.shape
    nearest, closeness = np.empty((size, CLOSEST_RELATIVES), np.int64), np.empty((size, CLOSEST_RELATIVES))
    for start in range(0, size, 256):
        some = slice(start, start + 256)
        related = scores[:, some].T @ scores
        nearest[some] = related.argpartition(-CLOSEST_RELATIVES)[:, -CLOSEST_RELATIVES:]
        closeness[some] = np.take_along_axis(related, nearest[some], axis=1)
    threshold = max(RELATIVE, 5.5 / np.sqrt(count))
    while True:
        samples, ranks = np.nonzero(closeness > threshold)
        links = sparse.coo_array((np.ones(len(samples)), (samples, nearest[samples, ranks])), (size, size))
        clans = connected_components(links, directed=False)[1].astype(np.int64)
        if np.bincount(clans).max() <= largest:
            return clans
        threshold *= 1.2


def _decomposed(scores: Scores, members: Ints) -> Blocks:
    matrices = np.array([(own := scores[:, clan]).T @ own for clan in members])
    values, vectors = np.linalg.eigh(matrices.astype(np.float64))
    return Blocks(members, vectors, np.maximum(values, 0))
