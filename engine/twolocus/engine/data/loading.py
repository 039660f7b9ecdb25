"""The one door through which an analysis gets its data."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from twolocus.engine.arrays import Flags, Floats, Ints
from twolocus.engine.data.accounting import Lacks, Reason, SampleAccount, settle
from twolocus.engine.data.covariates import Covariate, read_covariate
from twolocus.engine.data.crosses.partial_calls import is_partial
from twolocus.engine.data.crosses.reading import Cross, is_mapped, read_cross
from twolocus.engine.data.dataset import Columns
from twolocus.engine.data.labels import comparable
from twolocus.engine.data.located import POSITION, Located, named_as
from twolocus.engine.data.loci import AMBIGUOUS, CodedLocus, Wanted, code_locus
from twolocus.engine.data.pairing import paired
from twolocus.engine.data.relatives import discordant
from twolocus.engine.data.request import (
    ONE_SOURCE,
    Cell,
    Condition,
    Exposure,
    Locus,
    Recode,
    Trait,
    TraitType,
    WithCovariates,
)
from twolocus.engine.data.selection import meeting
from twolocus.engine.data.sex import SexGroups, is_x
from twolocus.engine.data.sources import DatasetSource, ListSource
from twolocus.engine.data.traits import Measured
from twolocus.engine.data.variable import Variable
from twolocus.engine.errors import InputError, all_of
from twolocus.engine.schema import CROSSES, INBRED_LINES, JobRequest

WHERE_NEEDS_DATASET = "Conditions choose among the samples of a dataset."
LOCUS_ROLES = "abcdef"
"""Only a clustering request has more than the first two."""


class Loader:
    """Reads the columns that a request names. Then `close` settles which samples can be used.

    A request has only those of the fields `cells`, `samples`, `trait` and `covariates` that its analysis takes.
    """

    def __init__(self, request: JobRequest, dataset: Columns | None) -> None:
        fields = dict(request)
        if not request.data_fields and dataset is None:
            raise InputError(ONE_SOURCE, "")
        if fields.get("sex") and dataset is None:
            raise InputError("A column belongs to a dataset. Send each sample's sex as a covariate.", "/sex")
        self.design: str | None = fields.get("design")
        self._request, self._has_dataset = request, dataset is not None
        self._cells: list[Cell] = fields.get("cells") or []
        self._entries = self._cells or fields.get("samples") or []
        self.recodes: list[Recode] = fields.get("recode") or []
        self.source: DatasetSource | ListSource = (
            DatasetSource(dataset, fields.get("sex"))
            if dataset
            else ListSource("cells" if self._cells else "samples", self._entries)
        )
        self.variables: list[Variable] = []
        self._lacking: Lacks = {}
        self._uncalled: set[str] = set()
        self._conditions: list[Condition] = fields.get("where") or []
        self._related_by: str | None = fields.get("related_by")
        self._reference_groups: str | None = fields.get("reference_groups")
        self.selected = self.used = self._select()
        self.adjusted_for: list[Covariate] = []

    def _select(self) -> Flags:
        selected = np.ones(self.source.size, np.bool_)
        for index, condition in enumerate(self._conditions):
            if not isinstance(self.source, DatasetSource):
                raise InputError(WHERE_NEEDS_DATASET, "/where")
            variable = self.source.variable("where", condition.column, f"/where/{index}").recoded(
                self.recodes
            )
            met, unknown = meeting(condition, variable)
            self.exclude(~met & ~unknown, "not_selected", variable.column.name)
            self.exclude(unknown, "missing_condition", variable.column.name)
            selected &= met
        if isinstance(self.source, DatasetSource) and self._conditions:
            if not selected.any():
                raise InputError("No sample meets all of these conditions.", "/where")
            self.source.select(selected)
        return selected

    def variable(self, role: str, name: str | None, pointer: str) -> Variable:
        found = self.source.variable(role, name, pointer).recoded(self.recodes)
        # The strata may well be a covariate too.
        others = self.variables[:1] if role == "strata" else self.variables
        if self._has_dataset and any(found.column.name == other.column.name for other in others):
            raise InputError(f"The column {found.column.name!r} is used twice.", pointer)
        self.variables.append(found)
        return found

    def exclude(self, samples: Flags, reason: Reason, column: str | None = None) -> None:
        self._lacking[reason, column] = samples | self._lacking.get((reason, column), False)

    def usable(self) -> Flags:
        """The samples that lack nothing but calls."""
        of_calls = ("missing_genotype", "ambiguous_genotype")
        lacking = [samples for (reason, _), samples in self._lacking.items() if reason not in of_calls]
        return np.asarray(~np.any([self.source.unpairable(), *lacking], axis=0))

    def keep_untyped(self, loci: Sequence[Located]) -> None:
        """From now on a sample needs no call at these, and need not be in their files."""
        self._uncalled = {each.variable.column.name for each in loci if each.variable}
        self._lacking = {
            key: lack
            for key, lack in self._lacking.items()
            if key[1] not in self._uncalled or key[0] in ("not_selected", "missing_condition")
        }

    def is_cross(self, biparental: bool) -> bool:
        """By the design or, if the request has none, by the file."""
        return self.design in CROSSES or (self.design is None and biparental)

    @cached_property
    def cross(self) -> Cross | None:
        """That of all the markers on the map, if there are any."""
        if not isinstance(source := self.source, DatasetSource):
            return None
        every = (source.variable("markers", name, "/markers") for name in source.every_column())
        markers = [each.recoded(self.recodes) for each in every if is_mapped(each.column)]
        if not markers or not self.is_cross(markers[0].column.biparental):
            return None
        return read_cross(
            markers,
            self.design,
            source.sex_groups(crossed=True),
            one_sex=any(getattr(getattr(self._request, role, None), "autosomal", 0) for role in "ab"),
        )

    def typed_share(self, loci: Sequence[Located]) -> Floats:
        """Samples' calls among the markers of these loci's chromosomes."""
        chromosomes = filter(None, (each.chromosome_in(self.cross) for each in loci))
        return np.asarray(np.vstack([each.calls > 0 for each in chromosomes]).mean(axis=0))

    def sex_groups(self, loci: Sequence[Located]) -> SexGroups | None:
        """Those to analyse a sex-linked locus within. A sample that belongs to none is excluded."""
        linked = next((each for each in loci if each.locus.sex_linked), None)
        if not linked or not isinstance(self.source, DatasetSource):
            return None
        crossed = self.is_cross(linked.of_cross_file)
        groups = self.source.sex_groups(crossed=crossed)
        if crossed and (cross := self.cross):
            if linked.variable and (refusal := cross.refusals.get(linked.variable.column.name)):
                raise refusal
            groups = cross.sex_groups if linked.chromosome_in(cross) and cross.sex_groups else groups
        if groups:
            self.exclude(groups.unknown, "missing_covariate", groups.sex_column)
        if groups and crossed:
            self.exclude(groups.too_few(self.usable()), "small_group", groups.sex_column)
        return groups

    def loci(self, *, diallelic: bool, positions: bool = False) -> list[Located]:
        """With `diallelic`, a locus with more alleles is refused; without, it is coded by its genotypes."""
        described = {
            role: getattr(self._request, role) or Locus()
            for role in LOCUS_ROLES
            if role == "a"
            or getattr(self._request, role, None)
            or any(getattr(entry, role, None) is not None for entry in self._entries)
        }
        if getattr(self._request, "exposure", None):
            described.pop("b", None)
        if skipped := [role for role in LOCUS_ROLES[: len(described)] if role not in described]:
            raise InputError("Loci are named in order, so this one cannot be left out.", f"/{skipped[0]}")
        wanted: Wanted = "diallelic" if diallelic else "any"
        return all_of(
            *(partial(self._locus, role, locus, wanted, positions) for role, locus in described.items())
        )

    def _locus(self, role: str, locus: Locus, wanted: Wanted, positions: bool) -> Located:
        if locus.coding and wanted == "diallelic":
            raise InputError("This analysis needs all three genotypes.", f"/{role}/coding")
        if positions and isinstance(self.source, DatasetSource) and _is_position(locus.column, self.source):
            if not self.cross:
                message = (
                    "A position needs the map of a cross: an R/qtl or qtl2 file, or a design that is a cross."
                )
                raise InputError(message, f"/{role}/column")
            return Located.at_position(locus, self.cross, f"/{role}/column")
        if not (self._has_dataset or locus.name):
            locus = locus.model_copy(update={"name": f"locus {role.upper()}"})
        if locus.allele_columns:
            first, second = (
                self.variable("alleles", name, f"/{role}/allele_columns/{index}")
                for index, name in enumerate(locus.allele_columns)
            )
            name = first.column.part_of or f"{first.column.name} + {second.column.name}"
            variable = replace(first, column=paired(name, first.column, second.column), pointer=f"/{role}")
            self.variables.append(variable := variable.recoded(self.recodes))
        else:
            variable = self.variable(role, locus.column, f"/{role}")
        coded = self._dominant_marker(variable, locus) if positions else None
        coded = coded or code_locus(
            variable,
            locus,
            "diallelic" if locus.coding else wanted,
            self.source.sexes,
            inbred=self._is_inbred(variable),
        )
        self.exclude_discordant([coded.codes])
        self.exclude(coded.codes == AMBIGUOUS, "ambiguous_genotype", variable.column.name)
        self.exclude(coded.codes < 0, "missing_genotype", variable.column.name)
        return Located(coded, locus.coding, variable)

    def _dominant_marker(self, variable: Variable, locus: Locus) -> CodedLocus | None:
        """With three genotypes, if it has neighbours in a cross that can tell its carriers apart."""
        column = variable.column
        if not (
            is_mapped(column)
            and self.is_cross(column.biparental)
            and any(is_partial(each, column) for each in column.labels)
        ):
            return None
        for chromosome in self.cross.chromosomes if self.cross and not locus.genotypes else ():
            names = [marker.name for marker in chromosome.markers]
            if column.name in names and len(names) > 1 and chromosome.state_count == 3:
                return named_as(chromosome.locus_at(names.index(column.name)), locus)
        return None

    def _is_inbred(self, marker: Variable) -> bool:
        if not is_x(column := marker.column) or not self.is_cross(column.biparental):
            return False
        return (self.cross.kind if self.cross else self.design) in INBRED_LINES

    def exclude_discordant(self, genotypes: Sequence[Ints]) -> None:
        """Rows with one id and different genotypes are not one person's."""
        if self.source.persons is not None:
            self.exclude(discordant(self.source.persons, genotypes), "duplicate_id")

    def exposure(self, exposure: Exposure) -> Covariate:
        variable = self.variable("b", exposure.column, "/exposure")
        read = read_covariate(variable, categorical=exposure.categorical or bool(self._cells))
        self.exclude(np.isnan(read.values), "missing_covariate", read.name)
        return read if self._has_dataset else replace(read, name="exposure")

    def trait(self, trait: Trait, allowed: tuple[TraitType, ...], *, censored: bool = False) -> Measured:
        variable = self.variable("value", trait.column, "/trait")
        measured = Measured.of(variable, trait, allowed, censored=censored)
        self.exclude(np.isnan(measured.values), "missing_trait", measured.variable.column.name)
        return measured

    def covariate(self, role: str, name: str, pointer: str, *, categorical: bool) -> Covariate:
        covariate = read_covariate(self.variable(role, name, pointer), categorical=categorical)
        self.exclude(np.isnan(covariate.values), "missing_covariate", covariate.name)
        return covariate

    def strata(self) -> Covariate | None:
        name, of_cells = getattr(self._request, "strata", None), any(cell.stratum for cell in self._cells)
        if of_cells and "strata" not in type(self._request).model_fields:
            raise InputError("Only a penetrance fit takes cells with strata.", "/cells")
        return (
            self.covariate("strata", name or "stratum", "/strata", categorical=True)
            if name or of_cells
            else None
        )

    def covariates(self) -> list[Covariate]:
        request = self._request if isinstance(self._request, WithCovariates) else WithCovariates()
        given = {name for entry in self._entries for name in getattr(entry, "covariates", None) or ()}
        given -= {self._related_by, self._reference_groups, getattr(self._request, "strata", None)}
        if request.covariates is None and given:
            if isinstance(self._request, WithCovariates):
                raise InputError(
                    "The samples have covariates. Name those to adjust for, or send [].", "/covariates"
                )
            raise InputError("The samples have covariates. This analysis takes none.", "/samples")
        names, categorical = request.covariates or [], request.categorical or []
        if strays := [name for name in categorical if name not in names]:
            raise InputError(f"{strays[0]!r} is not among the covariates.", "/categorical")
        self.adjusted_for = all_of(
            *(
                partial(
                    self.covariate,
                    "covariates",
                    name,
                    f"/covariates/{index}",
                    categorical=name in categorical,
                )
                for index, name in enumerate(names)
            )
        )
        return self.adjusted_for

    def close(self, markers: Iterable[str] = ()) -> tuple[SampleAccount, Flags]:
        """The account, and the samples in use. `markers` are the columns that were read past the loader."""
        names = [*markers, *(v.column.name for v in self.variables), *(c.column for c in self._conditions)]
        names += [self._related_by or "", self._reference_groups or ""]
        in_use = {comparable(name) for name in names if self.recodes}
        for index, recode in enumerate(self.recodes):
            if comparable(recode.column) not in in_use:
                raise InputError(
                    f"This analysis does not use a column {recode.column!r}.", f"/recode/{index}/column"
                )
        self.exclude(self.source.unpairable(), "duplicate_id")
        self.exclude(
            self.source.unmatched([v for v in self.variables if v.column.name not in self._uncalled]),
            "unmatched_id",
        )
        sizes = np.array([cell.total for cell in self._cells] or np.ones(self.source.size, np.int64))
        account, self.used = settle(sizes, self._lacking, self.source.sample_name)
        return account, self.used


def _is_position(text: str | None, source: DatasetSource) -> bool:
    return bool(text and POSITION.fullmatch(text) and source.dataset.exact_position(text) is None)
