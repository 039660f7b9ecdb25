"""Which columns of a dataset are markers, and which of those can be scanned."""

import re
from dataclasses import dataclass, field, replace

import numpy as np

from twolocus.engine.arrays import Flags
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.loci import LocusEcho, code_locus, sex_linkage
from twolocus.engine.data.request import Locus
from twolocus.engine.data.sources import DatasetSource
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError
from twolocus.engine.scan.bits import MarkerCalls
from twolocus.engine.scan.request import PairScanRequest
from twolocus.engine.schema import ReplyModel

MOST_LABELS = 20
"""More than three genotypes and the no-calls could have, however they are spelt."""

NOT_A_MARKER = re.compile(
    r"sex|gender|(fe)?male|fid|iid|pat|mat|pheno(type)?\d*|status|affected|case[ _]?(control)?|"
    r"class|group|batch|pgm|smok(er?|ing)|treat(ment|ed)",
    re.IGNORECASE,
)


class SkippedMarker(ReplyModel):
    name: str
    reason: str
    """monomorphic, no_calls, not_autosomal, unreadable or not_a_marker."""
    detail: str | None = None


@dataclass(frozen=True)
class Choice:
    """Columns by their positions in the dataset."""

    one: set[int]
    other: set[int]
    named: dict[int, str]
    """The pointers of those that the request names. A fault in one of these is refused, not skipped."""

    @classmethod
    def of(cls, request: PairScanRequest, dataset: Columns, taken: set[str]) -> "Choice":
        """`taken` are the columns of the trait, the covariates and the strata."""
        names = dataset.names

        def positions(name: str) -> dict[int, str]:
            pointers = {f"/{name}/{i}": column for i, column in enumerate(getattr(request, name) or [])}
            return {dataset.position(column, pointer): pointer for pointer, column in pointers.items()}

        markers, against, excluded = map(positions, ("markers", "against", "exclude"))
        for position, pointer in (markers | against).items():
            if names[position] in taken:
                raise InputError(f"The column {names[position]!r} is used twice.", pointer)
        unwanted = taken | set(dataset.id_columns)
        one = set(markers) or {
            i for i, name in enumerate(names) if name not in unwanted and i not in excluded
        }
        return cls(one, set(against) or one, against | markers)


@dataclass(frozen=True)
class Marker:
    position: int
    source: int
    chromosome: str | None
    echo: LocusEcho
    calls: MarkerCalls
    described: bool
    """Whether the file's format says that it is a marker."""


@dataclass
class Panel:
    """The markers that are still in, in the order of the dataset, and why the others are out."""

    markers: list[Marker] = field(default_factory=list)
    skipped: dict[int, SkippedMarker] = field(default_factory=dict)
    of_files: dict[int, Variable] = field(default_factory=dict)
    """A column of each file that has markers."""

    @classmethod
    def read(cls, request: PairScanRequest, dataset: Columns, choice: Choice) -> "Panel":
        panel, source, plain = cls(), DatasetSource(dataset), list[int]()
        locus = Locus(genotypes=request.genotypes, autosomal=request.autosomal)
        for position in sorted(choice.one | choice.other):
            name, pointer = dataset.names[position], choice.named.get(position)
            variable = source.variable("markers", name, pointer or "/markers").recoded(request.recode or [])
            column = variable.column
            described = bool(column.chromosome or column.genotypes)
            if not described and not pointer:
                if len(column.labels) > MOST_LABELS:
                    panel._skip(
                        position, name, "not_a_marker", f"It has over {MOST_LABELS} different values."
                    )
                    continue
                plain.append(position)
            if (linkage := sex_linkage(column)) and not request.autosomal:
                panel._skip(position, name, "not_autosomal", f"It {linkage}.")
                continue
            try:
                coded = code_locus(variable, locus, diallelic=True)
            except InputError as error:
                if error.faults[0].pointer == f"{variable.pointer}/genotypes":
                    raise InputError(error.faults[0].detail, "/genotypes") from None
                if pointer:
                    raise
                panel._skip(position, name, "unreadable", error.faults[0].detail)
                continue
            calls = coded.codes.astype(np.int8)
            panel.markers.append(
                Marker(position, column.source, column.chromosome, coded.echo, calls, described)
            )
            panel.of_files.setdefault(column.source, variable)
        panel._drop_other_columns(set(plain), dataset.names)
        return panel

    def _drop_other_columns(self, plain: set[int], names: list[str]) -> None:
        """A sex or a status coded 0 and 1 reads as a marker, so the company it keeps has to tell them apart."""
        if any(marker.described for marker in self.markers):
            strays, why = plain, "The format does not list it among the markers."
        else:
            counted = {m.position for m in self.markers if m.echo.genotypes == ["0", "1", "2"]}
            strays = {position for position in plain if NOT_A_MARKER.fullmatch(names[position])}
            strays |= (
                counted & plain if 2 * len(counted - strays) < len(self.markers) - len(counted) else set()
            )
            why = "Its name or its coding is unlike a marker's. To scan it, list it in markers."
        for position in strays:
            self._skip(position, names[position], "not_a_marker", why)
        self.markers = [marker for marker in self.markers if marker.position not in strays]
        self.of_files = {source: self.of_files[source] for source in {m.source for m in self.markers}}

    def uncalled(self, size: int) -> Flags:
        """The samples that have no call at any marker."""
        called = np.zeros(size, dtype=np.bool_)
        for marker in self.markers:
            called |= marker.calls >= 0
        return ~called

    def restrict(self, used: Flags) -> None:
        """To these samples, and to the markers that vary among them."""
        kept, self.markers = self.markers[::-1], []
        while kept:
            marker = kept.pop()
            calls = marker.calls[used]
            seen = sum(bool((calls == genotype).any()) for genotype in range(3))
            if seen > 1:
                self.markers.append(replace(marker, calls=calls))
            else:
                self._skip(marker.position, marker.echo.name, "monomorphic" if seen else "no_calls")

    def _skip(self, position: int, name: str, reason: str, detail: str | None = None) -> None:
        self.skipped[position] = SkippedMarker(name=name, reason=reason, detail=detail)
