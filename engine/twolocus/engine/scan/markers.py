"""Which columns of a dataset are markers, and how each is read."""

import re
from dataclasses import dataclass, replace

import numpy as np

from twolocus.engine.arrays import Flags, Ints
from twolocus.engine.bitsets import UNCALLED, call_counts, pack_calls
from twolocus.engine.data.blocks import MarkerBlock, Packer, Variant, Variants
from twolocus.engine.data.calls import natural
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.labels import comparable, read_numbers
from twolocus.engine.data.loci import CodedLocus, code_locus, echo_of
from twolocus.engine.data.request import Locus
from twolocus.engine.data.sex import SexLinkedError, may_be_hemizygous, not_autosomal
from twolocus.engine.data.sources import DatasetSource
from twolocus.engine.data.table import examples
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError
from twolocus.engine.scan.panel import Panel
from twolocus.engine.scan.request import PairScanRequest
from twolocus.engine.schema import INBRED_LINES

MOST_LABELS = 20
"""More than three genotypes and the no-calls could have, however they are spelt."""

NOT_A_MARKER = re.compile(
    r"sex|gender|(fe)?male|fid|iid|pat|mat|pheno(type)?\d*|status|affected|case[ _]?(control)?|"
    r"class|group|batch|site|cent(re|er)|file|pgm|smok(er?|ing)|treat(ment|ed)",
    re.IGNORECASE,
)
NOT_LISTED = "The format does not list it among the markers."
UNLIKE = "Its name or its coding is unlike a marker's. To scan it, list it in markers."


@dataclass(frozen=True)
class Choice:
    """Columns by their positions in the dataset."""

    one: Flags
    other: Flags
    named: dict[int, str]
    """The pointers of those that the request names. A fault in one of these is refused, not skipped."""
    against: set[int]
    excluded: set[int]

    @classmethod
    def of(cls, request: PairScanRequest, dataset: Columns, taken: set[str]) -> "Choice":
        """`taken` are the columns of the trait, the covariates, the strata and the relatives."""

        def positions(name: str) -> dict[int, str]:
            pointers = {f"/{name}/{i}": column for i, column in enumerate(getattr(request, name) or [])}
            return {dataset.position(column, pointer): pointer for pointer, column in pointers.items()}

        markers, against, excluded = map(positions, ("markers", "against", "exclude"))
        for name in sorted(taken):
            if pointer := (against.get(position := dataset.position(name, "")) or markers.get(position)):
                raise InputError(f"The column {name!r} is used twice.", pointer)
        one, other = np.full(dataset.column_count, not markers), np.zeros(dataset.column_count, np.bool_)
        unwanted = map(dataset.exact_position, (*taken, *dataset.id_columns))
        one[[*excluded, *(position for position in unwanted if position is not None)]] = False
        one[list(markers)] = other[list(against)] = True
        return cls(one, other if against else one, against | markers, set(against), set(excluded))

    @property
    def positions(self) -> Ints:
        return np.flatnonzero(self.one | self.other)


def read_panel(request: PairScanRequest, source: DatasetSource, choice: Choice) -> Panel:
    reader, positions, dataset = _Reader(request, source, choice), choice.positions, source.dataset
    plain, *packed = np.split(
        positions, np.searchsorted(positions, dataset.block_starts[:-1] or [dataset.column_count])
    )
    reader.read_columns(plain.tolist(), beside_packed=any(map(len, packed)))
    for index, own in zip(dataset.blocks, packed, strict=False):
        if len(own):
            reader.read_block(index, own)
    return reader.finish()


class _Reader:
    def __init__(self, request: PairScanRequest, source: DatasetSource, choice: Choice) -> None:
        self._request, self._source, self._choice = request, source, choice
        self._panel, self._errors = Panel(source.size), list[InputError]()
        self._locus = Locus(genotypes=request.genotypes, autosomal=request.autosomal)
        self._recoded = {comparable(each.column) for each in request.recode or ()}
        self._regions = {
            name: source.dataset.regions(given)
            for name in ("regions", "exclude_regions")
            if (given := getattr(request, name))
        }

    def read_columns(self, positions: list[int], *, beside_packed: bool) -> None:
        panel, names, plain = self._panel, self._source.dataset.plain_names, set[int]()
        found: dict[int, tuple[Variable, CodedLocus]] = {}
        for position in positions:
            column = (variable := self._variable(position, names[position])).column
            if not (column.chromosome or column.genotypes or position in self._choice.named):
                if why := _unlike_a_marker(variable):
                    panel.skip(position, column.name, "not_a_marker", why)
                    continue
                plain.add(position)
            if coded := self._coded(position, variable):
                found[position] = variable, replace(coded, codes=coded.codes.astype(np.int8))
        described = beside_packed or any(v.column.chromosome or v.column.genotypes for v, _ in found.values())
        strays, why = (
            (plain, NOT_LISTED)
            if described
            else (_strays(plain, names, {p: c for p, (_, c) in found.items()}), UNLIKE)
        )
        for position in strays:
            panel.skip(position, names[position], "not_a_marker", why)
        kept = np.array([position for position in found if position not in strays], np.int64)
        kept = kept[
            self._are_in_regions(kept, Variants.of([Variant.of(found[each][0].column) for each in kept]))
        ]
        packer = Packer(panel.samples)
        for position in kept.tolist():
            variable, coded = found.pop(position)
            packer.add(Variant.of(variable.column), coded.codes.clip(-1))
            panel.echoes[position] = coded.echo
            panel.of_files.setdefault(variable.column.source, variable)
            panel.biparental &= coded.biparental
        panel.extend(kept, packer.blocks())

    def read_block(self, index: int, positions: Ints) -> None:
        """Most packed markers are taken as they are. The others are read like any column."""
        panel, source, start = self._panel, self._source, self._source.dataset.block_starts[index]
        if self._regions:
            positions = positions[
                self._are_in_regions(positions, source.dataset.variants(index).take(positions - start))
            ]
            if not len(positions):
                return
        block = source.as_seen(source.dataset.block(index).take(positions - start))
        kept = np.ones(len(block), np.bool_)
        for row in np.flatnonzero(self._need_reading(block)).tolist():
            position, variant = int(positions[row]), block.variants.at(row)
            if coded := self._coded(position, self._variable(position, variant.name)):
                block.calls[row] = pack_calls(
                    np.where(coded.codes < 0, UNCALLED, coded.codes).astype(np.uint8)
                )
                panel.echoes |= {position: coded.echo} if coded.echo != echo_of(variant) else {}
            kept[row] = bool(coded)
        for column in block.of_each_source():
            if column.source not in panel.of_files:
                panel.of_files[column.source] = source.variable("markers", column.name, "/markers")
        panel.biparental = False
        panel.extend(positions[kept], [block if kept.all() else block.take(kept)])

    def finish(self) -> Panel:
        if self._errors:
            raise InputError.joined(self._errors)
        for name, regions in self._regions.items():
            seen = sorted(self._source.dataset.chromosomes, key=natural)
            if (unseen := regions.chromosomes.difference(seen)) and (name == "regions" or not seen):
                has = f"The markers lie on {examples(seen, 30)}." if seen else "The markers have no map."
                raise InputError(f"No marker lies on chromosome {min(unseen)}. {has}", f"/{name}")
        return self._panel

    def _need_reading(self, block: MarkerBlock) -> Flags:
        needed = not_autosomal(block.variants.chromosomes) | bool(self._request.genotypes)
        if self._recoded:
            needed |= [comparable(name) in self._recoded for name in block.variants.names]
        if (sexes := self._source.sexes) is not None:
            needed |= may_be_hemizygous(
                call_counts(block.calls, sexes == 0), call_counts(block.calls, sexes == 1)
            )
        return needed

    def _are_in_regions(self, positions: Ints, variants: Variants) -> Flags:
        inside = np.ones(len(positions), np.bool_)
        for name, regions in self._regions.items():
            held = np.fromiter(map(regions.hold, variants.chromosomes, variants.positions.tolist()), np.bool_)
            inside &= held == (name == "regions")
        if not inside.all():
            inside |= np.isin(positions, list(self._choice.against))
            self._panel.skip_all(positions[~inside], variants.names[~inside], "outside_regions")
        return inside

    def _variable(self, position: int, name: str) -> Variable:
        pointer = self._choice.named.get(position, "/markers")
        return self._source.variable("markers", name, pointer).recoded(self._request.recode or [])

    def _coded(self, position: int, variable: Variable) -> CodedLocus | None:
        name, inbred = variable.column.name, self._request.design in INBRED_LINES
        try:
            coded = code_locus(variable, self._locus, "scannable", self._source.sexes, inbred=inbred)
        except SexLinkedError as error:
            self._panel.skip(position, name, "not_autosomal", error.in_short)
        except InputError as error:
            for field in ("genotypes", "autosomal"):
                if error.faults[0].pointer == f"{variable.pointer}/{field}":
                    raise InputError(error.faults[0].detail, f"/{field}") from None
            self._errors += [error] * (position in self._choice.named)
            self._panel.skip(position, name, "unreadable", error.faults[0].detail)
        else:
            self._panel.sex_linked += [position] * coded.sex_linked
            return coded
        return None


def _strays(plain: set[int], names: list[str], found: dict[int, CodedLocus]) -> set[int]:
    """A sex or a status coded 0 and 1 reads as a marker, so the company it keeps has to tell them apart."""
    strays = {position for position in plain if NOT_A_MARKER.fullmatch(names[position])}
    for numbering in (["0", "1", "2"], ["1", "2", "3"], ["-1", "0", "1"]):
        alike = {position for position, coded in found.items() if coded.labels == numbering}
        if 2 * len(alike - strays) < len(found) - len(alike):
            strays |= alike & plain
    return strays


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
