"""How a request gives its data. Analyses build on these."""

from typing import Annotated, Literal, Self

from pydantic import Field, WithJsonSchema, model_validator

from twolocus.workers import limits
from twolocus.workers.analyses.definition import JobRequest
from twolocus.workers.schema import Count, Label, RequestModel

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
    def _has_one_source(self) -> Self:
        if sum(source is not None for source in (self.cells, self.samples, self.dataset_id)) != 1:
            raise ValueError("Give exactly one of cells, samples and dataset_id.")
        return self

    def dataset_used(self) -> str | None:
        return self.dataset_id


class WithCovariates(RequestModel):
    covariates: list[Label] | None = Field(None, max_length=limits.COVARIATE_COLUMNS)
    """Columns to adjust for. Those that hold text are categorical."""
    categorical: list[Label] | None = Field(None, max_length=limits.COVARIATE_COLUMNS)
    """Covariates whose numbers are codes of categories."""
