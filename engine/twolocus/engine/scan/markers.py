"""Which columns of a dataset are markers, and which of those can be scanned."""

import re
from dataclasses import dataclass, field, replace

import numpy as np

from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.labels import read_numbers
from twolocus.engine.data.loci import LocusEcho, code_locus
from twolocus.engine.data.request import Locus
from twolocus.engine.data.sex import SexGroups, SexLinkedError
from twolocus.engine.data.sources import DatasetSource
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError
from twolocus.engine.scan.bits import MarkerCalls
from twolocus.engine.scan.request import PairScanRequest
from twolocus.engine.schema import INBRED_LINES, ReplyModel

MOST_LABELS = 20
"""More than three genotypes and the no-calls could have, however they are spelt."""

NOT_A_MARKER = re.compile(
    r"sex|gender|(fe)?male|fid|iid|pat|mat|pheno(type)?\d*|status|affected|case[ _]?(control)?|"
    r"class|group|batch|site|cent(re|er)|file|pgm|smok(er?|ing)|treat(ment|ed)",
    re.IGNORECASE,
)


class SkippedMarker(ReplyModel):
    name: str
    reason: str
    """monomorphic, no_calls, not_autosomal, unreadable, unmapped, too_dense or not_a_marker."""
    detail: str | None = None


@dataclass(frozen=True)
class Choice:
    """Columns by their positions in the dataset."""

    one: set[int]
    other: set[int]
    named: dict[int, str]
    """The pointers of those that the request names. A fault in one of these is refused, not skipped."""
    excluded: set[int]

    @classmethod
    def of(cls, request: PairScanRequest, dataset: Columns, taken: set[str]) -> "Choice":
        """`taken` are the columns of the trait, the covariates, the strata and the relatives."""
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
        return cls(one, set(against) or one, against | markers, set(excluded))


@dataclass(frozen=True)
class Marker:
    position: int
    source: int
    biparental: bool
    echo: LocusEcho
    calls: MarkerCalls
    described: bool
    """Whether the file's format says that it is a marker."""
    sex_linked: bool
    sex: str | None = None
    """The one sex that has its calls, once it has been split."""


@dataclass
class Panel:
    """The markers that are still in, in the order of the dataset, and why the others are out."""

    markers: list[Marker] = field(default_factory=list)
    skipped: dict[int, SkippedMarker] = field(default_factory=dict)
    of_files: dict[int, Variable] = field(default_factory=dict)
    """A column of each file that has markers."""

    @classmethod
    def read(
        cls, request: PairScanRequest, dataset: Columns, source: DatasetSource, choice: Choice
    ) -> "Panel":
        panel, plain, errors = cls(), list[int](), list[InputError]()
        locus = Locus(genotypes=request.genotypes, autosomal=request.autosomal)
        for position in sorted(choice.one | choice.other):
            name, pointer = dataset.names[position], choice.named.get(position)
            variable = source.variable("markers", name, pointer or "/markers").recoded(request.recode or [])
            column = variable.column
            described = bool(column.chromosome or column.genotypes)
            if not described and not pointer:
                if why := _unlike_a_marker(variable):
                    panel._skip(position, name, "not_a_marker", why)
                    continue
                plain.append(position)
            try:
                coded = code_locus(
                    variable, locus, "scannable", source.sexes, inbred=request.design in INBRED_LINES
                )
            except SexLinkedError as error:
                panel._skip(position, name, "not_autosomal", error.in_short)
                continue
            except InputError as error:
                if error.faults[0].pointer == f"{variable.pointer}/genotypes":
                    raise InputError(error.faults[0].detail, "/genotypes") from None
                if error.faults[0].pointer == f"{variable.pointer}/autosomal":
                    raise InputError(error.faults[0].detail, "/autosomal") from None
                errors += [error] * bool(pointer)
                panel._skip(position, name, "unreadable", error.faults[0].detail)
                continue
            calls = coded.codes.astype(np.int8)
            panel.markers.append(
                Marker(
                    position, column.source, coded.biparental, coded.echo, calls, described, coded.sex_linked
                )
            )
            panel.of_files.setdefault(column.source, variable)
        if errors:
            raise InputError.joined(errors)
        panel._drop_other_columns(set(plain), dataset.names)
        return panel

    def _drop_other_columns(self, plain: set[int], names: list[str]) -> None:
        """A sex or a status coded 0 and 1 reads as a marker, so the company it keeps has to tell them apart."""
        if any(marker.described for marker in self.markers):
            strays, why = plain, "The format does not list it among the markers."
        else:
            strays = {position for position in plain if NOT_A_MARKER.fullmatch(names[position])}
            for numbering in (["0", "1", "2"], ["1", "2", "3"], ["-1", "0", "1"]):
                alike = {m.position for m in self.markers if m.echo.genotypes == numbering}
                if 2 * len(alike - strays) < len(self.markers) - len(alike):
                    strays |= alike & plain
            why = "Its name or its coding is unlike a marker's. To scan it, list it in markers."
        for position in strays:
            self._skip(position, names[position], "not_a_marker", why)
        self.markers = [marker for marker in self.markers if marker.position not in strays]
        self.of_files = {source: self.of_files[source] for source in {m.source for m in self.markers}}

    def split_by_sex(self, groups: SexGroups) -> None:
        """A sex-linked marker becomes one for each sex, so that its pairs are tested within that sex."""
        known = [group for group, sex in enumerate(groups.sexes) if sex]

        def by_sex(marker: Marker) -> list[Marker]:
            if not marker.sex_linked or len(groups.sexes) == 1:
                return [marker]
            return [
                replace(
                    marker, calls=np.where(groups.codes == group, marker.calls, -1), sex=groups.names[group]
                )
                for group in known
            ]

        self.markers = [each for marker in self.markers for each in by_sex(marker)]

    def spread_out(self, most: int) -> list[Ints]:
        """The calls of evenly spaced markers."""
        return [marker.calls.astype(np.int64) for marker in self.markers[:: -(-len(self.markers) // most)]]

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
        for marker in self.markers:
            self.skipped.pop(marker.position, None)

    def _skip(self, position: int, name: str, reason: str, detail: str | None = None) -> None:
        self.skipped[position] = SkippedMarker(name=name, reason=reason, detail=detail)


def _unlike_a_marker(variable: Variable) -> str | None:
    column = variable.column
    if column.part_of:
        return f"It holds one allele of {column.part_of}."
    if not any("." in label or "," in label for label in column.labels[:MOST_LABELS]):
        return f"It has over {MOST_LABELS} different values." * (len(column.labels) > MOST_LABELS)
    values = read_numbers(column.labels, variable.decimal_mark)[0][column.codes]
    values = values[np.isfinite(values)]
    # Most dosages are close to a whole number, where a measurement between 0 and 2 is not.
    if len(values) and abs(values).max() < 2.1 and np.mean(abs(values - values.round()) < 0.11) > 0.6:
        return None
    if len(column.labels) > MOST_LABELS:
        return f"It has over {MOST_LABELS} different values."
    return "It holds measurements." if (values % 1).any() else None
