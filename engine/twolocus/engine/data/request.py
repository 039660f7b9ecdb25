"""How a request gives its data. Analyses build on these."""

from typing import Annotated, Literal, Self

from pydantic import Field, WithJsonSchema, model_validator

from twolocus.engine import limits
from twolocus.engine.schema import Count, JobRequest, Label, RequestModel

ONE_SOURCE = "Give exactly one of cells, samples and dataset_id."
TraitType = Literal["binary", "quantitative"]


class Locus(RequestModel):
    column: Label | None = None
    """Its column in the dataset."""
    name: Label | None = None
    """What to call it in the result; by default, the column."""
    genotypes: list[Label] | None = Field(None, min_length=3, max_length=3)
    """The labels of 1/1, 1/2 and 2/2, in that order."""
    alleles: list[Label] | None = Field(None, min_length=2, max_length=2)
    """What to call alleles 1 and 2 in the result."""
    autosomal: bool = False
    """Analyse a marker of a sex chromosome as autosomal, which is right for females alone or in a PAR."""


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
    transform: Literal["log", "sqrt", "rank_normal"] | None = None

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


class Cell(RequestModel):
    """The samples of one genotype: `affected` for a binary trait, or `mean` and `sd` for a quantitative one."""

    a: Label
    b: Label | None = None
    total: Count
    affected: Count | None = None
    mean: float | None = Field(None, ge=-1e100, le=1e100)
    sd: float | None = Field(None, ge=0, le=1e100)
    """The sample standard deviation, with divisor total - 1."""


class Sample(RequestModel):
    id: Label | None = None
    a: Label | None = None
    b: Label | None = None
    value: Annotated[Label | None, WithJsonSchema({"type": "number"})] = None
    """The measurement, or the status: 1 for affected and 0 for unaffected, unless `trait` says otherwise."""
    covariates: dict[Label, Label | None] | None = Field(None, max_length=limits.COVARIATE_COLUMNS)


class ObservedRequest(JobRequest):
    cells: list[Cell] | None = Field(None, min_length=1, max_length=limits.CELLS_IN_REQUEST)
    samples: list[Sample] | None = Field(None, min_length=1, max_length=limits.SAMPLES_IN_REQUEST)
    dataset_id: Label | None = None
    a: Locus | None = None
    b: Locus | None = None
    trait: Trait | None = None
    recode: list[Recode] | None = Field(None, max_length=1000)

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


class UploadOptions(RequestModel):
    name: Label | None = None
    """Your own name for the dataset."""
    sheet: Label | None = None
    """The sheet of a workbook, by name or by number from 1. Needed if several sheets hold tables."""
    id_column: Label | None = None
    """The column of sample ids, if its name is not a usual one such as id, IID or sample."""
    ignore_ids: bool = False
    """Treat each row of a single table as its own sample, although ids repeat."""
    header_row: int | None = Field(None, ge=1)
    """The row that names the columns, counted from 1."""
    encoding: (
        Literal["utf-8", "cp1250", "cp1251", "cp1252", "cp932", "cp949", "big5", "gb18030", "mac-roman"]
        | None
    ) = None
    """Unicode and Windows-1252 are recognised; name any other."""
    separator: Literal["comma", "semicolon", "tab", "pipe", "space"] | None = None
