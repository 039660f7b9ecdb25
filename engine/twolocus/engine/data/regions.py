"""Stretches of the genome, as people type them."""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import accumulate
from typing import Annotated

from pydantic import AfterValidator

from twolocus.engine.schema import Label

NUMBER = r"\d{1,3}(?:,\d{3})+(?![\w:])|\d+"
REGION = re.compile(rf"([^\s,:]+)(?::({NUMBER})(?:[-–]({NUMBER}))?)?")


@lru_cache(maxsize=4096)
def bare_name(chromosome: str) -> str:
    return re.sub(r"^(CHR(OM(OSOME)?)?)?[ ._]?0*(?=\w)|\.\d+$", "", chromosome.upper())


def bounds_of(region: str) -> tuple[str, float, float]:
    """Its chromosome, and its first and last base pair."""
    if not (found := REGION.fullmatch(region.strip())):
        raise ValueError(f"{region[:60]!r} is not a region such as 6, 6:32000000 or 6:25000000-34000000.")
    start, end = (int(text.replace(",", "")) if text else None for text in found.groups()[1:])
    if start is None:
        return bare_name(found[1]), -math.inf, math.inf
    if end is not None and end < start:
        raise ValueError(f"The region {region!r} ends before it starts.")
    return bare_name(found[1]), start, start if end is None else end


Region = Annotated[Label, AfterValidator(lambda region: bounds_of(region) and region)]


class Regions:
    def __init__(self, regions: Iterable[str], renamed: Callable[[str], str] = str) -> None:
        on = defaultdict[str, list[tuple[float, float]]](list)
        for chromosome, start, end in sorted(map(bounds_of, regions), key=lambda bounds: bounds[1]):
            on[renamed(chromosome)].append((start, end))
        self._starts = {name: [start for start, _ in spans] for name, spans in on.items()}
        self._reaches = {name: list(accumulate((end for _, end in spans), max)) for name, spans in on.items()}

    @property
    def chromosomes(self) -> set[str]:
        return set(self._starts)

    def hold(self, chromosome: str | None, position: float | None) -> bool:
        """A marker without a position lies only in its whole chromosome."""
        if (starts := self._starts.get(name := bare_name(chromosome or ""))) is None:
            return False
        place = -math.inf if position is None or math.isnan(position) else position
        begun = bisect_right(starts, place)
        return begun > 0 and place <= self._reaches[name][begun - 1]
