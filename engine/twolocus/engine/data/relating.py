"""Working out how the samples of a request are related."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.data.kinship import are_strangers, kinship_in, marker_scores
from twolocus.engine.data.loading import Loader
from twolocus.engine.data.loci import LocusEcho, joint_codes
from twolocus.engine.data.relatives import Relatives, groups_of, may_name_persons
from twolocus.engine.data.request import WithRelatives
from twolocus.engine.data.sources import DatasetSource
from twolocus.engine.data.table import examples
from twolocus.engine.errors import InputError
from twolocus.engine.mixed import Relatedness, distinct_groupings
from twolocus.engine.schema import CROSSES

MOST_SAMPLES = 0.7


def relate(
    request: WithRelatives,
    loader: Loader,
    used: Flags,
    genotypes: Sequence[Ints],
    trait: Floats,
    tested: Sequence[LocusEcho] = (),
) -> tuple[Relatedness, Relatives | None]:
    """For the samples in use, whose `genotypes` and `trait` these are."""
    source, found, kinship = loader.source, Relatives(), Relatedness()
    persons = distinct_groupings([] if source.persons is None else [source.persons[used]])
    found.person_count = int(persons[0].max()) + 1 if persons else None
    name, families = _families(request, loader, used, trait)
    groupings = distinct_groupings([*persons, *families])
    if len(groupings) > len(persons):
        found.related_by, found.group_count = name, int(families[0].max()) + 1
    if isinstance(source, DatasetSource) and not request.related_by:
        taken = {variable.column.name for variable in loader.variables}
        # The untyped would all seem to share a genotype.
        if (called := np.min(genotypes, axis=0) >= 0).any():
            typed, known = used.copy(), [groups[called] for groups in groupings]
            typed[used] = called
            _refuse_undeclared_persons(source, taken, typed, joint_codes(genotypes)[called], known)
    # All the individuals of a cross are equally related.
    if (
        isinstance(source, DatasetSource)
        and request.kinship
        and getattr(request, "design", None) not in CROSSES
    ):
        kinship, found.kinship_markers = _kinship(
            source, loader.selected, used, tested, persons[0] if persons else None
        )
    relatedness = replace(kinship, groupings=groupings)
    return relatedness, found if relatedness else None


def _kinship(
    source: DatasetSource, selected: Flags, used: Flags, tested: Sequence[LocusEcho], persons: Ints | None
) -> tuple[Relatedness, int | None]:
    """With the number of markers that show it. Most of some strangers are strangers, whatever the trait and the loci."""

    def among_used() -> tuple[Relatedness, int | None]:
        scores = marker_scores(source, used, tested)
        return (
            (kinship, len(scores))
            if scores is not None and (kinship := kinship_in(scores, persons))
            else (Relatedness(), None)
        )

    remembered = source.dataset.remembered
    if used.sum() >= MOST_SAMPLES * selected.sum() and remembered(
        ("strangers", selected.tobytes()), lambda: are_strangers(source, selected)
    ):
        return Relatedness(), None
    return remembered(("kinship", used.tobytes(), *(locus.name for locus in tested)), among_used)


def _families(
    request: WithRelatives, loader: Loader, used: Flags, trait: Floats
) -> tuple[str | None, list[Ints]]:
    if not (name := request.related_by or loader.source.family_column):
        return None, []
    if getattr(request, "cells", None):
        raise InputError("Cells do not say who is related. Send the samples.", "/related_by")
    variable = loader.source.variable("related_by", name, "/related_by").recoded(loader.recodes)
    of_plink = variable.column.name == loader.source.family_column
    families = distinct_groupings([groups_of(variable, of_plink=of_plink)[used]])
    # Some files have CASE and CONTROL there.
    if families and not request.related_by and len(set(zip(families[0], trait, strict=True))) <= 4:
        return None, []
    return variable.column.name, families


def _refuse_undeclared_persons(
    source: DatasetSource, taken: set[str], used: Flags, genotypes: Ints, known: list[Ints]
) -> None:
    suspects = [
        name
        for name in source.neighbours(taken)
        if name not in (*taken, source.family_column)
        and name not in source.dataset.known_traits
        and may_name_persons(source.variable("related_by", name, ""), used, genotypes, known)
    ]
    if suspects:
        raise InputError(
            f"The values of {examples(suspects)} repeat with the same genotypes, as they would if one person "
            "or line had several rows. Such rows are not independent. Give the column that names the person "
            "as related_by or, if all rows are unrelated, one that differs in every row.",
            "/related_by",
        )
