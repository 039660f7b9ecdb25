"""What a scan takes, checked and packed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.errors import NoAnswerError
from twolocus.engine.resampling import fewest_replicates
from twolocus.engine.scan.bits import Calls, Words, pack_markers
from twolocus.engine.scan.blocks import Block
from twolocus.engine.scan.models import Test

MOST_BINS = 100


@dataclass(frozen=True)
class Options:
    test: Test = "interaction"
    top: int = 100
    replicates: int = 199
    alpha: float = 0.05
    seed: int = 0


@dataclass(frozen=True)
class Study:
    planes: Words
    """The markers of one set alone, then those of both, then those of the other set alone."""
    places: Ints
    """Where each of them stood in the input."""
    pairs: Block
    trait: Floats
    binary: bool
    covariates: Floats
    """Centred and uncorrelated, with a variance of 1."""
    strata: Ints
    options: Options

    @classmethod
    def of(
        cls,
        markers: Sequence[Calls] | Calls,
        trait: Floats,
        options: Options,
        *,
        binary: bool,
        covariates: Floats | None = None,
        strata: Ints | None = None,
        sets: tuple[Sequence[int], Sequence[int]] | None = None,
    ) -> "Study":
        """A marker is each sample's copies of allele 2, negative where uncalled. A binary trait is 0 or 1.

        With `sets` of markers, only pairs with one marker in each are tested.
        """
        if 0 < options.replicates < (fewest := fewest_replicates(options.alpha)):
            raise NoAnswerError(f"A decision at alpha {options.alpha:g} needs at least {fewest} replicates.")
        places, pairs = arrange(*(sets or (range(len(markers)), range(len(markers)))))
        if not pairs.pair_count:
            raise NoAnswerError("There is no pair of markers to test.")
        trait = np.array(trait, dtype=np.float64)
        if np.ptp(trait) == 0:
            raise NoAnswerError("Every sample has the same trait value, so there is nothing to test.")
        whitened = _whitened(np.empty((len(trait), 0)) if covariates is None else covariates)
        if not binary:
            trait = _standardised(trait[:, None])[:, 0]
            if np.var(trait - whitened @ (trait @ whitened) / len(trait)) < 1e-20:
                raise NoAnswerError("The covariates determine the trait, so there is nothing to test.")
        codes = np.unique(np.zeros(len(trait)) if strata is None else strata, return_inverse=True)[1]
        if options.replicates and len(np.unique(np.column_stack([codes, trait]), axis=0)) == codes.max() + 1:
            raise NoAnswerError(
                "The trait is constant within every stratum, so there is nothing to resample."
            )
        planes = pack_markers([markers[place] for place in places])
        return cls(planes, places, pairs, trait, binary, whitened, codes, options)

    @property
    def bins(self) -> Ints:
        """Each marker's bin. Bins are runs of markers in the order of the input, as equal in length as can be."""
        count = len(self.places)
        return np.argsort(np.argsort(self.places)) * min(count, MOST_BINS) // count


def arrange(one: Iterable[int], other: Iterable[int]) -> tuple[Ints, Block]:
    """An order of the markers in which the pairs between two sets, each counted once, make up one block."""
    smaller, larger = sorted((set(one), set(other)), key=len)
    order = [*sorted(smaller - larger), *sorted(smaller & larger), *sorted(larger - smaller)]
    return np.array(order, dtype=np.int64), Block(0, len(smaller), len(order) - len(larger), len(order))


def _standardised(columns: Floats) -> Floats:
    """Constant columns are dropped."""
    columns = columns - columns[0]
    columns = columns[:, columns.any(axis=0)]
    columns = columns / np.abs(columns).max(axis=0)
    return np.asarray((columns - columns.mean(axis=0)) / columns.std(axis=0))


def _whitened(covariates: Floats) -> Floats:
    vectors, lengths, _ = np.linalg.svd(_standardised(covariates), full_matrices=False)
    return np.ascontiguousarray(vectors[:, lengths**2 > 1e-11 * len(covariates)] * np.sqrt(len(covariates)))
