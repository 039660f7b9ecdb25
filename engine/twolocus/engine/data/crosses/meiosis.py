"""The hidden Markov model of a chromosome in a cross (Lander and Green, 1987), with no interference.

An F2's autosome has three *states*, which are its genotypes. Every other chromosome has two. A *call* is a mask,
with a bit for each state that it allows, or 0 if there is none.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.data.loci import MISSING, CodedLocus, LocusEcho
from twolocus.engine.schema import INBRED_LINES

ERROR_RATE = 1e-4
"""The chance that a call is wrong; R/qtl's default."""

LEAST_RECOMBINATION = 1e-14
ESTIMATION_STEPS = 12
Masks = NDArray[np.uint8]
WHOLE_CALLS = np.array([-1, 0, 1, -1, 2, -1, -1, -1])
"""The state of each call, if it has just one."""


@dataclass(frozen=True)
class Chain:
    """The states along a chromosome, given the calls. They are still a Markov chain, another one for each sample."""

    chances: Floats
    """Places by states by samples."""
    steps: Floats
    """For each place, the chances of the next place's states (last but one) given its own (second)."""
    log_likelihood: float

    def joint(self, first: int, second: int) -> Floats:
        """States at one place, by states at the other, by samples."""
        if first > second:
            return self.joint(second, first).swapaxes(0, 1)
        joint = self.chances[first][:, None] * np.eye(self.chances.shape[1])[..., None]
        for step in self.steps[first:second]:
            joint = np.einsum("agi,ghi->ahi", joint, step)
        return np.asarray(joint)


@dataclass(frozen=True)
class Chromosome:
    name: str
    cross: str
    """f2, backcross, riself, risib or dh."""
    markers: list[LocusEcho]
    centimorgans: Floats
    calls: Masks
    """Markers by samples."""
    genotypes: Ints
    """For each of the `groups`, each state's copies of allele 2."""
    groups: Ints
    """Each sample's. On X, the sexes and the directions of the cross differ in the genotypes that they can have."""
    is_x: bool = False
    map_estimated: bool = False

    @property
    def state_count(self) -> int:
        return int(self.genotypes.shape[1])

    @property
    def within_sex(self) -> bool:
        return self.is_x and self.cross not in INBRED_LINES

    def locus_at(self, place: int) -> CodedLocus:
        """With its whole calls."""
        states = WHOLE_CALLS[self.calls[place]]
        codes = np.where(states < 0, MISSING, self.genotypes[self.groups, states])
        return CodedLocus(codes, self.markers[place], bool(self.cross), sex_linked=self.within_sex)

    def among(self, rows: Ints) -> "Chromosome":
        kept, groups = np.unique(self.groups[rows], return_inverse=True)
        return replace(self, calls=self.calls[:, rows], genotypes=self.genotypes[kept], groups=groups)

    def with_places(self, places: Floats) -> tuple["Chromosome", Ints]:
        """With an uncalled marker at each of these, and where each has come to stand."""
        added = [
            self.markers[0].model_copy(
                update={
                    "name": place_name(self.name, place),
                    "position": None,
                    "centimorgans": place,
                    "merges": [],
                }
            )
            for place in places.tolist()
        ]
        centimorgans, markers = np.append(self.centimorgans, places), self.markers + added
        order = np.argsort(centimorgans, kind="stable")
        calls = np.pad(self.calls, ((0, len(places)), (0, 0)))[order]
        extended = replace(
            self, markers=[markers[i] for i in order], centimorgans=centimorgans[order], calls=calls
        )
        return extended, np.argsort(order)[len(self.markers) :]

    def on_grid(self, step: float) -> "Chromosome":
        """With a place every `step` cM from the first marker, except where a marker stands."""
        first, last = self.centimorgans[[0, -1]]
        places = np.arange(first, last, step).round(4) if step else np.empty(0)
        after = np.searchsorted(self.centimorgans, places - 1e-3)
        return self.with_places(places[self.centimorgans[after] > places + 1e-3])[0]

    def chain(self) -> Chain:
        count = self.state_count
        emitted = _emissions(count)[:, self.calls].swapaxes(0, 1)
        moves = self._transitions(np.append(np.diff(self.centimorgans), 0))
        steps, chances = np.empty((len(emitted), count, count, emitted.shape[2])), np.empty(emitted.shape)
        ahead, log_likelihood = np.ones(emitted.shape[1:]), 0.0
        for place in range(len(emitted))[::-1]:
            np.multiply(moves[place][..., None], ahead, out=steps[place])
            onward = moves[place] @ ahead
            steps[place] /= onward[:, None]
            ahead = onward * emitted[place]
            totals = _frequencies(count) @ ahead
            ahead /= totals
            log_likelihood += np.log(totals).sum()
        chances[0] = _frequencies(count)[:, None] * ahead
        for place in range(len(emitted) - 1):
            np.einsum("gi,ghi->hi", chances[place], steps[place], out=chances[place + 1])
        return Chain(chances, steps, log_likelihood)

    def with_estimated_map(self) -> "Chromosome":
        """For markers whose order alone is known. Each gap gets the length that explains its changes of state."""
        states, lengths = np.arange(self.state_count), np.append(0, np.geomspace(0.01, 200, 300))
        changes = np.abs(states[:, None] - states)
        expected = (self._transitions(lengths) * changes).sum(axis=2) @ _frequencies(len(states))
        mapped = replace(
            self, centimorgans=10 * np.arange(len(self.markers), dtype=np.float64), map_estimated=True
        )
        for _ in range(ESTIMATION_STEPS):
            chain = mapped.chain()
            seen = np.einsum("tgi,tghi,gh->t", chain.chances, chain.steps, changes) / self.calls.shape[1]
            gaps = np.interp(seen[:-1], expected, lengths)
            mapped = replace(mapped, centimorgans=np.append(0, np.cumsum(gaps)).round(2).astype(np.float64))
        places = zip(self.markers, mapped.centimorgans.tolist(), strict=True)
        return replace(mapped, markers=[each.model_copy(update={"centimorgans": at}) for each, at in places])

    def _transitions(self, centimorgans: Floats) -> Floats:
        """By Haldane's map function. Inbreeding gives further meioses (Haldane and Waddington, 1931)."""
        r = -np.expm1(-centimorgans / 50) / 2
        if self.cross == "riself":
            r = 2 * r / (1 + 2 * r)
        elif self.cross == "risib":
            r = 8 / 3 * r / (1 + 4 * r) if self.is_x else 4 * r / (1 + 6 * r)
        r = np.maximum(r, LEAST_RECOMBINATION)
        s = 1 - r
        rows = [[s, r], [r, s]]
        if self.state_count == 3:
            rows = [[s * s, 2 * r * s, r * r], [r * s, s * s + r * r, r * s], [r * r, 2 * r * s, s * s]]
        return np.array(rows).transpose(2, 0, 1)


def place_name(chromosome: str | None, centimorgans: float | None) -> str:
    return f"{chromosome}@{centimorgans:.10g}"


def _frequencies(state_count: int) -> Floats:
    return np.array([0.25, 0.5, 0.25] if state_count == 3 else [0.5, 0.5])


def _emissions(state_count: int) -> Floats:
    """States by calls. An error gives any other state alike."""
    allowed = np.arange(2**state_count) >> np.arange(state_count)[:, None] & 1
    wrong = ERROR_RATE / (state_count - 1)
    emissions = allowed * (1 - ERROR_RATE) + (allowed.sum(axis=0) - allowed) * wrong
    emissions[:, 0] = 1
    return np.asarray(emissions)
