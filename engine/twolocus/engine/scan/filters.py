"""The markers that a request's filters remove."""

import numpy as np

from twolocus.engine.arrays import Flags, Floats, Ints, Words
from twolocus.engine.bitsets import UNCALLED, allele_frequencies, pack_flags, planes_of
from twolocus.engine.compiled import inner
from twolocus.engine.data.columns import Codes
from twolocus.engine.scan.linked import correlation_of
from twolocus.engine.scan.panel import Panel
from twolocus.engine.scan.request import PairScanRequest

WINDOW = 100


def apply_filters(
    panel: Panel,
    request: PairScanRequest,
    samples: Flags,
    unaffected: Flags,
    sexes: Codes | None,
    spared: set[int],
) -> None:
    """`spared` are the positions that are never pruned."""
    panel.drop_invariant(samples)
    haploid = samples & (sexes is not None)
    if sexes is not None and panel.sex_linked:
        of_sexes = [
            panel.counts(samples & (sexes == sex))[panel.are_sex_linked].sum(axis=0) for sex in (0, 1)
        ]
        haploid &= sexes == np.argmin(
            [counts[1] / max(counts[:UNCALLED].sum(), 1) if counts.any() else 1 for counts in of_sexes]
        )

    def of_x(among: Flags) -> Ints:
        """The counts of the sex that has one copy of X, at its markers."""
        return (
            panel.counts(among & haploid) * panel.are_sex_linked[:, None]
            if panel.sex_linked
            else np.zeros((1, 4), np.int64)
        )

    if request.min_call_rate:
        panel.drop(allele_frequencies(panel.counts(samples))[1] < request.min_call_rate, "low_call_rate")
    if request.min_allele_frequency:
        panel.drop(
            allele_frequencies(2 * panel.counts(samples) - of_x(samples))[0] < request.min_allele_frequency,
            "rare_allele",
        )
    if request.min_hardy_weinberg_p:
        hardy_weinberg(
            counts := panel.counts(samples & unaffected) - of_x(samples & unaffected),
            p_values := np.empty(len(counts)),
        )
        panel.drop(p_values < request.min_hardy_weinberg_p, "hardy_weinberg")
    if request.max_r2 and panel.blocks:
        panel.drop(
            _pruned(panel, samples, request.max_r2) & ~np.isin(panel.positions, list(spared)), "pruned"
        )


@inner
def hardy_weinberg(counts: Ints, p_values: Floats) -> None:
    """The exact test of Wigginton, Cutler and Abecasis (2005). Chances are relative to that of the counts seen."""
    for marker in range(len(counts)):
        total = tail = 1.0
        for step in (-1, 1):
            first, mixed, second, chance = counts[marker, 0], counts[marker, 1], counts[marker, 2], 1.0
            while 1e-20 < chance < 1e300:
                if step > 0:
                    chance *= 4.0 * first * second / ((mixed + 1.0) * (mixed + 2))
                else:
                    chance *= mixed * (mixed - 1.0) / (4.0 * (first + 1) * (second + 1))
                first, mixed, second = first - step, mixed + 2 * step, second - step
                total += chance
                tail += chance * (chance < 1 + 1e-9)
        p_values[marker] = tail / total


def _pruned(panel: Panel, samples: Flags, max_r2: float) -> Flags:
    members, numbers, pruned = pack_flags(samples), dict[str | None, int](), []
    window, of_window, kept = np.zeros((WINDOW, 4, len(members)), np.uint64), np.full(WINDOW, -1), 0
    for block in panel.blocks:
        chromosomes = np.array(
            [numbers.setdefault(each, len(numbers)) for each in block.variants.chromosomes]
        )
        pruned.append(np.zeros(len(block), np.bool_))
        kept = _prune(
            planes_of(block.calls, members), chromosomes, max_r2, window, of_window, kept, pruned[-1]
        )
    return np.concatenate(pruned)


@inner
def _prune(
    planes: Words, chromosomes: Ints, max_r2: float, window: Words, of_window: Ints, kept: int, pruned: Flags
) -> int:
    """`window` is a ring of the last markers kept, and `of_window` their chromosomes. Gives the number kept so far."""
    for marker in range(len(planes)):
        for back in range(1, min(kept, WINDOW) + 1):
            place = (kept - back) % WINDOW
            if (
                of_window[place] == chromosomes[marker]
                and correlation_of(planes[marker], window[place])[0] ** 2 > max_r2
            ):
                pruned[marker] = True
                break
        if not pruned[marker]:
            of_window[kept % WINDOW] = chromosomes[marker]
            for plane in range(4):
                for word in range(planes.shape[2]):
                    window[kept % WINDOW, plane, word] = planes[marker, plane, word]
            kept += 1
    return kept
