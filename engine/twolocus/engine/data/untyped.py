"""Samples that have a trait but lack a call, and the genotypes that they could have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from twolocus.engine import limits, spans
from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.data.crosses.meiosis import Chromosome, Masks
from twolocus.engine.data.loci import CodedLocus, joint_codes
from twolocus.engine.data.traits import rescaled
from twolocus.engine.errors import InputError

BY_CHANCE = 0.01
"""The p-value below which being typed is taken to depend on the trait."""

LEAST_EXPECTED = 0.25
"""A cell in which fewer samples are expected is empty."""

LEAST_CHANCE = 1e-8
FEWEST_TYPED = 4
"""A locus is refused if its neighbours tell less of it than calls in so many samples would."""


@dataclass(frozen=True)
class Untyped:
    cells: list[CodedLocus]
    """Each cell's genotype at each locus."""
    chances: Floats
    """Samples by cells, given the markers but not the trait."""
    free_frequencies: bool
    """No map gives the cells' frequencies, so `chances` are those of the called samples until they are fitted."""
    selective: bool = False
    """Whether the trait had a say in who was typed."""

    def among(self, rows: Flags | Ints) -> "Untyped":
        return replace(self, chances=self.chances[rows])

    def likeliest(self) -> list[CodedLocus]:
        return [locus.taking(self.chances.argmax(axis=1)) for locus in self.cells]


def depends_on_trait(typed: Flags | Floats, trait: Floats, covariates: Floats) -> bool:
    """Whether any row of `typed` does, as it was measured or after allowing for the covariates."""
    typed = np.atleast_2d(typed).astype(np.float64)
    typed = typed[typed.std(axis=1) > 1e-9] if len(trait) else typed[:0]
    if not len(typed) or not np.ptp(trait):
        return False
    if _goes_with(typed, trait):
        return True
    if not covariates.size or len(np.unique(trait)) <= 2:
        return False
    basis = spans.range_of(np.column_stack([trait**0, covariates / spans.column_sizes(covariates)]))
    return _goes_with(typed, trait - basis @ (trait @ basis))


def _goes_with(typed: Floats, trait: Floats) -> bool:
    """The tests are for a trend and a bend in the trait's ranks, which see either tail or both."""
    scores = rescaled("rank_normal", trait)
    powers = np.column_stack([scores, scores**2])
    basis = spans.range_of(powers - powers.mean(axis=0))
    statistic = (((typed @ basis) ** 2).sum(axis=1) / typed.var(axis=1)).max()
    return bool(len(typed) * special.chdtrc(basis.shape[1], statistic) < BY_CHANCE)


def from_calls(loci: Sequence[CodedLocus], partial: Sequence[Masks | None], groups: Ints) -> Untyped:
    """With no map. The cells are those of the samples that are called at every locus.

    At a sex-linked locus, a sample can have only those genotypes that are seen in its own one of the `groups`.
    """
    called = np.flatnonzero(np.all([locus.codes >= 0 for locus in loci], axis=0))
    if not len(called):
        raise InputError(
            "No sample is called at both loci, and there is no map to tell their genotypes from."
        )
    _, firsts, counts = np.unique(
        joint_codes([locus.codes[called] for locus in loci]), return_index=True, return_counts=True
    )
    if (size := len(loci[0].codes) * len(counts)) > limits.DESIGN_VALUES:
        message = f"Being typed depends on the trait, and samples times cells come to {size:,}."
        raise InputError(f"{message} The limit is then {limits.DESIGN_VALUES:,}.", "/a")
    cells, allowed = [locus.taking(called[firsts]) for locus in loci], np.ones((1, 1), np.bool_)
    for locus, of_cells, masks in zip(loci, cells, partial, strict=True):
        open_ = (
            np.True_ if masks is None else (masks[:, None] >> of_cells.codes & 1 > 0) | (masks == 0)[:, None]
        )
        allowed = allowed & np.where(locus.codes[:, None] < 0, open_, locus.codes[:, None] == of_cells.codes)
        if locus.sex_linked:
            seen = np.zeros((groups.max() + 1, len(locus.labels)), np.bool_)
            seen[groups[locus.codes >= 0], locus.codes[locus.codes >= 0]] = True
            allowed &= seen[groups][:, of_cells.codes]
    # A genotype that no fully called sample shares says nothing that could be used.
    weights = counts * (allowed | ~allowed.any(axis=1, keepdims=True))
    return Untyped(cells, weights / weights.sum(axis=1, keepdims=True), free_frequencies=True)


def from_map(loci: Sequence[CodedLocus], places: Sequence[tuple[Chromosome, int]]) -> Untyped:
    """Each locus is a marker of a chromosome, and two that share one have the same object."""
    (first, at), size = places[0], len(loci[0].codes)
    if len(places) == 2 and places[1][0] is first:
        joint = first.chain().joint(at, places[1][1])
    else:
        chances = [chromosome.chain().chances[place] for chromosome, place in places]
        joint = chances[0] if len(places) == 1 else chances[0][:, None] * chances[1]
    by_code, indices = np.zeros((size, *[3] * len(loci))), []
    for axis, (locus, (chromosome, _)) in enumerate(zip(loci, places, strict=True)):
        own = joint.sum(axis=tuple(other for other in range(len(loci)) if other != axis))
        _require_information(locus, own, "ab"[axis])
        copies = chromosome.genotypes[chromosome.groups].T
        indices.append(
            np.expand_dims(_codes_of_copies(locus, copies, own)[copies], (1 - axis,) * (len(loci) - 1))
        )
    np.add.at(by_code, (np.arange(size), *indices), joint)
    flat = by_code.reshape(size, -1)
    kept = np.union1d(np.flatnonzero(flat.sum(axis=0) >= LEAST_EXPECTED), flat.argmax(axis=1))
    flat = flat[:, kept] * (flat[:, kept] > LEAST_CHANCE)
    codes = np.unravel_index(kept, by_code.shape[1:])
    cells = [replace(locus, codes=each) for locus, each in zip(loci, codes, strict=True)]
    return Untyped(cells, flat / flat.sum(axis=1, keepdims=True), free_frequencies=False)


def _require_information(locus: CodedLocus, chances: Floats, role: str) -> None:
    if chances.shape[1] * chances.var(axis=1).sum() < FEWEST_TYPED / 4 and not (locus.codes >= 0).all():
        message = (
            f"Hardly any sample is called at {locus.echo.name} or near it, so its genotypes are unknown."
        )
        raise InputError(message, f"/{role}")


def _codes_of_copies(locus: CodedLocus, copies: Ints, chances: Floats) -> Ints:
    """The locus's own codes may count the other allele, or join two genotypes as a dominant marker does."""
    called, agreement = locus.codes >= 0, np.zeros((3, 3))
    np.add.at(agreement, (copies[:, called], locus.codes[called]), chances[:, called])
    if not locus.diallelic:
        return np.asarray(agreement.argmax(axis=1))
    turned = np.trace(agreement[::-1]) > np.trace(agreement) + math.ulp(len(called))
    return np.arange(3)[::-1] if turned else np.arange(3)
