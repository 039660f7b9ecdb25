"""A dataset's markers as the chromosomes of a cross."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.data.columns import Column
from twolocus.engine.data.crosses.meiosis import Chromosome, Masks
from twolocus.engine.data.crosses.partial_calls import read_masks
from twolocus.engine.data.loci import UNPLACED, LocusEcho
from twolocus.engine.data.sex import SexGroups, SexLinkedError, is_x, named_linkage
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError
from twolocus.engine.schema import CROSSES, INBRED_LINES

MOST_SHARED_LABELS = 16
STRAY = 0.08
"""A genotype with a smaller share of the calls is one that the cross does not give."""
RESIDUAL_HETEROZYGOSITY = 0.2
UNIFORM, FEWEST_UNIFORM, MOSTLY_CALLED = 0.97, 20, 0.6
"""A marker does not segregate if this share of so many calls are the same."""
FEWEST_TO_JUDGE = 60
LONGEST_CHROMOSOME = 1000
"""In cM. Larger positions are base pairs."""
CLEARLY_BETTER = 3.0
"""In log likelihood."""
DOSES = np.array([0, -1, 0, -0.5, 1, 0, 0.5, 0])
"""Of each call, about the mean."""

Shared = tuple[dict[str, int], LocusEcho]
"""Each label's call, and how the labels were read."""


@dataclass(frozen=True)
class Cross:
    kind: str
    chromosomes: list[Chromosome]
    refusals: dict[str, InputError]
    """Why each of the other markers cannot be used."""
    sex_groups: SexGroups | None
    """Those of X's `groups`, if there are several."""
    monomorphic: set[str]


def is_mapped(column: Column) -> bool:
    return column.chromosome not in UNPLACED


def read_cross(
    markers: Sequence[Variable],
    design: str | None,
    sexes: SexGroups | None,
    genotypes: list[str] | None = None,
    *,
    one_sex: bool = False,
) -> Cross:
    """`markers` are on the map, and `sexes` part the samples by sex and by the direction of the cross."""
    if one_sex and not sexes:
        sexes = SexGroups(np.zeros(len(markers[0].column.codes), np.int64), ["the same"], [None], "sex")
    shared = _shared_reading(markers, genotypes)
    calls, echoes, refusals = _read(markers, genotypes, shared)
    # In a cross's own formats, a marker that was typed in few samples may be uniform because of who they are.
    fewest = max(FEWEST_UNIFORM, MOSTLY_CALLED * len(markers[0].column.codes) * markers[0].column.biparental)
    monomorphic = {
        name
        for name, counts in zip(calls, _counts(calls.values())[:, 1:], strict=True)
        if counts.max() >= max(UNIFORM * counts.sum(), fewest)
    }
    calls = {name: masks for name, masks in calls.items() if name not in monomorphic}
    on = defaultdict[str, list[Column]](list)
    for column in (marker.column for marker in markers if marker.column.name in calls):
        on[column.chromosome or ""].append(column)
    autosomal = [calls[each.name] for group in on.values() if not named_linkage(group[0]) for each in group]
    declared = design or next((marker.column.cross for marker in markers if marker.column.cross), None)
    kind, chromosomes, groups = _kind(_counts(autosomal), declared), [], None
    in_phase = bool(shared and autosomal) and markers[0].column.biparental
    usual_states = _states(np.array(autosomal, np.uint8), kind)
    for name, columns in on.items():
        columns, centimorgans = _in_order(columns)
        masks, of_x = np.array([calls[column.name] for column in columns]), is_x(columns[0])
        masks = masks if in_phase else _phased(masks, to_homozygote=kind == "backcross" and not of_x)
        states, of_samples = (
            (usual_states if in_phase else _states(masks, kind))[None],
            np.zeros(masks.shape[1], np.int64),
        )
        try:
            if of_x and sexes and kind not in INBRED_LINES:
                groups, states = _x_groups(masks, sexes)
                of_samples = groups.codes
            elif (linkage := named_linkage(columns[0])) and not (of_x and kind in INBRED_LINES):
                raise SexLinkedError(columns[0].name, linkage, "/markers", with_sex=of_x)
        except InputError as error:
            refusals |= dict.fromkeys((column.name for column in columns), error)
            continue
        chromosome = Chromosome(
            name,
            kind,
            [echoes[column.name] for column in columns],
            np.zeros(len(columns)) if centimorgans is None else centimorgans,
            _of_states(masks, states[of_samples]),
            states,
            of_samples,
            of_x,
        )
        chromosomes.append(chromosome.with_estimated_map() if centimorgans is None else chromosome)
    if kind == "dh" and not declared:
        kind = _likeliest_inbreeding(chromosomes)
    return Cross(kind, [replace(each, cross=kind) for each in chromosomes], refusals, groups, monomorphic)


def _read(
    markers: Sequence[Variable], genotypes: list[str] | None, shared: Shared | None
) -> tuple[dict[str, Masks], dict[str, LocusEcho], dict[str, InputError]]:
    calls, echoes, refusals = dict[str, Masks](), dict[str, LocusEcho](), dict[str, InputError]()
    for marker in markers:
        column = marker.column
        try:
            if shared:
                of_labels, echo = shared
                masks = np.array([of_labels.get(label, 0) for label in column.labels], np.uint8)[column.codes]
            else:
                masks, echo = read_masks(marker, genotypes)
        except InputError as error:
            refusals[column.name] = error
            continue
        place = {name: getattr(column, name) for name in ("name", "chromosome", "position", "centimorgans")}
        calls[column.name], echoes[column.name] = masks, echo.model_copy(update=place)
    return calls, echoes, refusals


def _shared_reading(markers: Sequence[Variable], genotypes: list[str] | None) -> Shared | None:
    """Markers that share their labels are read as one, so that a genotype is the same at a marker that lacks the others."""
    if len({marker.column.genotypes for marker in markers} - {None}) > 1:
        return None
    model = next(
        (marker for marker in markers if marker.column.genotypes or marker.column.coding), markers[0]
    )
    uses = defaultdict[str, int](int)
    for column in (marker.column for marker in markers):
        for label, count in zip(column.labels, np.bincount(column.codes).tolist(), strict=False):
            uses[label] += count
        if len(uses) > MOST_SHARED_LABELS:
            return None
    counts = np.array(list(uses.values()))
    codes = np.repeat(np.arange(len(uses)), np.ceil(counts * min(1, 10_000 / counts.sum())).astype(np.int64))
    column = replace(model.column, name="markers", labels=list(uses), codes=codes, chromosome=None)
    with suppress(InputError):
        masks, echo = read_masks(
            replace(model, column=column, locate=lambda text, _: InputError(text)), genotypes
        )
        present, firsts = np.unique(codes, return_index=True)
        return {
            column.labels[code]: int(mask) for code, mask in zip(present, masks[firsts], strict=True)
        }, echo
    return None


def _counts(masks: Iterable[Masks]) -> Ints:
    """For each marker, of each call."""
    return np.array([np.bincount(row, minlength=8) for row in masks], np.int64).reshape(-1, 8)


def _kind(counts: Ints, declared: str | None) -> str:
    """The calls decide between an F2, a backcross and inbred lines, and must not contradict what was declared."""
    whole, partial = counts[:, [1, 2, 4]].sum(), counts[:, [3, 6]].sum()
    rarer = np.minimum(counts[:, 1], counts[:, 4]).sum()
    if partial > STRAY * whole:
        shown = "f2"
    elif counts[:, 2].sum() < RESIDUAL_HETEROZYGOSITY * whole:
        shown = "dh"
    else:
        shown = "f2" if rarer > STRAY / 2 * whole else "backcross"
    if declared and whole >= FEWEST_TO_JUDGE and (declared == "f2") != (shown == "f2"):
        seen = "three" if shown == "f2" else "two"
        raise InputError(
            f"The markers show {seen} genotypes, which does not suit {CROSSES[declared]}.", "/design"
        )
    return declared or shown


def _in_order(columns: list[Column]) -> tuple[list[Column], Floats | None]:
    """With their places in cM, if the file gives those."""
    places = np.array([column.centimorgans for column in columns], np.float64)
    if len(columns) == 1:
        return columns, np.nan_to_num(places)
    given = not np.isnan(places).any()
    if given and 0 < np.ptp(places) <= LONGEST_CHROMOSOME:
        return [columns[index] for index in np.argsort(places, kind="stable")], np.sort(places)
    places = (
        places if given and np.ptp(places) else np.array([column.position for column in columns], np.float64)
    )
    order = range(len(columns)) if np.isnan(places).any() else np.argsort(places, kind="stable")
    return [columns[index] for index in order], None


def _phased(masks: Masks, *, to_homozygote: bool) -> Masks:
    """Outside a cross's own formats, allele 1 may be either parent's. Each marker is turned to agree with those before."""
    turned, phased, last = (
        np.array([0, 4, 2, 6, 1, 5, 3, 7], np.uint8),
        masks.copy(),
        np.zeros(masks.shape[1]),
    )
    for row, counts in zip(phased, _counts(masks), strict=True):
        if counts[4] > counts[1] if to_homozygote else DOSES[row] @ last < 0:
            row[:] = turned[row]
        last = np.where(row, DOSES[row], last / 2)
    return phased


def _states(masks: Masks, kind: str) -> Ints:
    """The genotypes that the cross gives. Files of a backcross or of lines code their two in any way."""
    if kind == "f2":
        return np.arange(3)
    counts = np.bincount(masks.ravel(), minlength=8)[[1, 2, 4]]
    in_a_tie = np.array([0.5, 0.1, 0.3] if kind in INBRED_LINES else [0.3, 0.5, 0.1])
    return np.delete(np.arange(3), np.argmin(counts + in_a_tie))


def _x_groups(masks: Masks, sexes: SexGroups) -> tuple[SexGroups, Ints]:
    """The mother gives one of two X chromosomes, so each group has two genotypes. Directions that share them are joined."""
    found, numbers = dict[tuple[str | None, int, int], int](), []
    for group, sex in enumerate(sexes.sexes):
        calls = masks[:, sexes.codes == group]
        counts = np.bincount(calls.ravel(), minlength=8)[[1, 2, 4]]
        if sex and counts.min() > max(STRAY * counts.sum(), 2):
            if not sexes.lacks_direction(group):
                cause = f"the samples with {sexes.names[group]} have three genotypes on X, where a cross gives two"
                advice = (
                    "Check the sexes."
                    if sexes.direction_column
                    else "Give each one's direction in a column named pgm."
                )
                raise InputError(f"X cannot be analysed: {cause}. {advice}", "/sex")
            sex = None
        first, second = _states(calls, "dh" if counts[1] == 0 else "backcross").tolist() if sex else (0, 2)
        numbers.append(found.setdefault((sex, first, second), len(found)))
    return sexes.merged(numbers, [sex for sex, _, _ in found]), np.array([key[1:] for key in found])


def _of_states(masks: Masks, genotypes: Ints) -> Masks:
    """`genotypes` are samples by states. A call that allows none of them is no call."""
    calls = np.zeros_like(masks)
    for state, copies in enumerate(genotypes.T.astype(np.uint8)):
        calls |= (masks >> copies & 1) << state
    return calls


def _likeliest_inbreeding(chromosomes: list[Chromosome]) -> str:
    """Selfing doubles the crossovers between near markers, and sib mating doubles them again."""
    telling = [each for each in chromosomes if not each.is_x and not each.map_estimated][:5]
    return max(
        INBRED_LINES,
        key=lambda kind: (
            sum(replace(each, cross=kind).chain().log_likelihood for each in telling)
            + CLEARLY_BETTER * (kind == "dh")
        ),
    )
