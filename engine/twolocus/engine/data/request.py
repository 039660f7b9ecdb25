"""How a request gives its data. Analyses build on these."""

import re
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, WithJsonSchema, model_validator

from twolocus.engine import limits
from twolocus.engine.data.regions import Region
from twolocus.engine.schema import Count, JobRequest, Label, Probability, Replicates, RequestModel

ONE_SOURCE = "Give exactly one of cells, samples and dataset_id."
TraitType = Literal["binary", "quantitative"]
Coding = Literal["dominant", "recessive"]
ScanTest = Literal["interaction", "additive_by_additive", "overall"]
NamedLabel = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]{1,64}:", max_length=565)]
Species = Literal["human", "mouse", "rat", "cattle", "goat", "sheep", "horse", "dog", "pig", "cat", "other"]


class Locus(RequestModel):
    column: Label | None = None
    """Its column in the dataset. In a cross, a chromosome and a position in cM will do too, as in `6@66.7`."""
    allele_columns: list[Label] | None = Field(None, min_length=2, max_length=2)
    """In place of `column`: two columns that each hold one of its alleles."""
    name: Label | None = None
    """What to call it in the result; by default, the column."""
    genotypes: list[Label] | None = Field(None, min_length=3, max_length=3)
    """The labels of 1/1, 1/2 and 2/2, in that order."""
    alleles: list[Label] | None = Field(None, min_length=2, max_length=2)
    """What to call alleles 1 and 2 in the result."""
    autosomal: bool = False
    """Analyse a marker of a sex chromosome as autosomal, which is right for one sex alone or in a PAR."""
    coding: Coding | None = None
    """Make two classes: carriers of allele 2 and the rest, or its homozygotes and the rest."""

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if self.column and self.allele_columns:
            raise ValueError("Give only one of column and allele_columns.")
        return self


class Exposure(RequestModel):
    """A treatment, a habit or a measurement, in place of locus B. Cells and samples give it as their `b`."""

    column: Label | None = None
    name: Label | None = None
    """What to call it in the result; by default, the column."""
    categorical: bool = False
    """Its numbers are codes of categories. Otherwise three or more different numbers make it continuous."""
    reference: Label | None = None
    """The unexposed category; by default one named like none, no or 0, and else the commonest."""


class Trait(RequestModel):
    column: Label | None = None
    type: TraitType | None = None
    affected: Label | None = None
    """The status that counts as affected, in any letter case."""
    unaffected: Label | None = None
    """The status that counts as unaffected. By default it is the only other one."""
    affected_below: float | None = None
    """Affected means strictly below this value."""
    affected_above: float | None = None
    """Affected means strictly above this value."""
    transform: Literal["log", "sqrt", "rank_normal", "none"] | None = None
    """With `none` the values are used as measured. Left out, a clustering chooses the scale."""
    floor: float | None = None
    """A limit of quantification. A value at or below it, or one written like BLQ, is known only to be that low."""
    ceiling: float | None = None
    """Such as the end of follow-up. A value at or above it is known only to be that high."""

    @property
    def rescaling(self) -> str | None:
        return None if self.transform == "none" else self.transform

    @model_validator(mode="after")
    def _has_one_reading(self) -> Self:
        given = [
            name
            for name in ("affected", "affected_below", "affected_above", "transform")
            if getattr(self, name) is not None
        ]
        if len(given) > 1:
            raise ValueError(f"Give only one of {' and '.join(given)}.")
        if given and self.type == ("binary" if self.transform else "quantitative"):
            raise ValueError(f"{given[0]} does not apply to a {self.type} trait.")
        if self.floor is not None and self.ceiling is not None and self.floor >= self.ceiling:
            raise ValueError("floor must be below ceiling.")
        if self.unaffected is not None and self.affected is None:
            raise ValueError("unaffected needs affected beside it.")
        return self


class Recode(RequestModel):
    """Says what one label of one column stands for."""

    column: Label
    """With `samples`: a, b, value, or a covariate's name."""
    label: Label
    to: Label | None = None
    """Leave this out to declare the label missing. Repeat the label to declare it a real value."""


class Condition(RequestModel):
    """What a sample must have in one column."""

    column: Label
    one_of: list[Label] | None = Field(
        None, min_length=1, max_length=limits.SAMPLES_IN_REQUEST, fail_fast=True
    )
    """Labels, in any letter case and spacing."""
    above: float | None = None
    """A number strictly above this."""
    below: float | None = None
    """A number strictly below this."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if (self.one_of is None) == (self.above is None and self.below is None):
            raise ValueError("Give either one_of, or above or below or both.")
        return self


class WithConditions(RequestModel):
    where: list[Condition] | None = Field(None, max_length=100)
    """Analyse only those samples of the dataset that meet all of these."""


class WithRelatives(RequestModel):
    related_by: Label | None = None
    """The column whose value is shared by one family, line or patient; by default PLINK's FID. With `samples`, a key of their `covariates`."""
    kinship: bool = True
    """Estimate how the samples are related from the dataset's markers, if it has enough, and allow for that."""


class WithSex(RequestModel):
    sex: Label | None = None
    """The column of sexes, which X needs. By default, one named like sex or gender."""


class Picking(RequestModel):
    """What a scan says of the pair that it picked. Its `follow_up` fills this in."""

    pair_count: int = Field(ge=1, le=10**15, json_schema_extra={"format": "int64"})
    """How many pairs were searched."""
    test: ScanTest = "interaction"
    p_value_unadjusted: Probability | None = None
    p_value_adjusted: Probability | None = None
    replicates: Replicates = 0


class Cell(RequestModel):
    """The samples of one genotype: `affected` for a binary trait, or `mean` and `sd` for a quantitative one."""

    a: Label
    b: Label | None = None
    total: Count
    affected: Count | None = None
    mean: float | None = Field(None, ge=-1e100, le=1e100)
    sd: float | None = Field(None, ge=0, le=1e100)
    """The sample standard deviation, with divisor total - 1."""
    stratum: Label | None = None
    """In a penetrance fit, the background that its samples share, such as a sex or a batch."""


class Sample(RequestModel):
    id: Label | None = None
    a: Label | None = None
    b: Label | None = None
    value: Annotated[Label | None, WithJsonSchema({"type": "number"})] = None
    """The measurement, or the status: 1 for affected and 0 for unaffected, unless `trait` says otherwise."""
    covariates: dict[Label, Label | None] | None = Field(None, max_length=limits.COVARIATE_COLUMNS)


class ObservedRequest(JobRequest, WithConditions, WithRelatives, WithSex):
    cells: list[Cell] | None = Field(None, min_length=1, max_length=limits.CELLS_IN_REQUEST)
    samples: list[Sample] | None = Field(
        None, min_length=1, max_length=limits.SAMPLES_IN_REQUEST, fail_fast=True
    )
    dataset_id: Label | None = None
    a: Locus | None = None
    b: Locus | None = None
    trait: Trait | None = None
    recode: list[Recode] | None = Field(None, max_length=1000)
    picked_from: Picking | None = None
    """Set this if the loci were picked by a search of the same data."""

    @model_validator(mode="after")
    def _has_no_second_source(self) -> Self:
        """It may have none, since a stage keeps its request without the data."""
        if len(self.data_fields) + (self.dataset_id is not None) > 1:
            raise ValueError(ONE_SOURCE)
        return self


class WithCovariates(RequestModel):
    covariates: list[Label] | None = Field(None, max_length=limits.COVARIATE_COLUMNS)
    """Columns to adjust for. Those that hold text are categorical."""
    categorical: list[Label] | None = Field(None, max_length=limits.COVARIATE_COLUMNS)
    """Covariates whose numbers are codes of categories."""


SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}


def _separator_name(given: object) -> object:
    named = (name for name, character in SEPARATORS.items() if given in (character, repr(character)[1:-1]))
    return next(named, _lower_case(given))


def _lower_case(given: object) -> object:
    return given.lower() if isinstance(given, str) else given


def _listed(pattern: str, given: object) -> object:
    """A form gives one text for a list, with commas or spaces between its entries."""
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        return given
    return [found for text in texts for found in re.findall(pattern, text)]


class UploadOptions(RequestModel):
    name: Label | None = None
    """Your own name for the dataset."""
    sheet: Label | None = None
    """The sheet of a workbook, by name or by number from 1. Needed if several sheets hold tables."""
    id_column: Label | None = None
    """The column of sample ids, if its name is not a usual one such as id, IID or sample."""
    ignore_ids: bool = False
    """Treat each row as its own sample, although ids repeat."""
    header_row: int | None = Field(None, ge=1)
    """The row that names the columns, counted from 1."""
    encoding: (
        Literal["utf-8", "cp1250", "cp1251", "cp1252", "cp932", "cp949", "big5", "gb18030", "mac-roman"]
        | None
    ) = None
    """Unicode and Windows-1252 are recognised; name any other."""
    separator: Annotated[
        Literal["comma", "semicolon", "tab", "pipe", "space"] | None, BeforeValidator(_separator_name)
    ] = None
    """The character itself is taken too."""
    species: Annotated[Species | None, BeforeValidator(_lower_case)] = None
    """Settles which chromosome numbers stand for X, Y and MT. With `other`, none does."""
    markers_in_rows: bool = False
    """Read the widest table as one with a row for each marker and a column for each sample."""
    keep_failed_calls: bool = False
    """Keep the calls of a VCF that fail FILTER or FT, or that have no reads."""
    skip_hidden_rows: bool = False
    """Leave out the rows that a workbook hides or filters out."""
    markers: Annotated[list[Label] | None, BeforeValidator(partial(_listed, r"[^\s,]+"))] = Field(
        None, max_length=limits.MARKERS, fail_fast=True
    )
    """Keep only these markers, and those in `regions`."""
    regions: Annotated[
        list[Region] | None, BeforeValidator(partial(_listed, r"(?:[^\s,]|(?<=\d),(?=\d{3}(?![\w:])))+"))
    ] = Field(None, max_length=limits.REGIONS)
    """Keep only the markers in these, such as `6` or `6:25000000-34000000`, and those in `markers`."""
    label: Annotated[list[NamedLabel] | None, BeforeValidator(partial(_listed, r".+"))] = Field(
        None, max_length=20
    )
    """Your own, as `name:value`, to find the dataset by. It may be repeated."""

    @property
    def labels(self) -> dict[str, str] | None:
        return dict(each.split(":", 1) for each in self.label) if self.label else None
