"""The request of a pair scan."""

from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from twolocus.engine import limits
from twolocus.engine.data.example import EXAMPLE_ID
from twolocus.engine.data.regions import Region
from twolocus.engine.data.request import (
    Recode,
    ScanTest,
    Trait,
    WithConditions,
    WithCovariates,
    WithRelatives,
    WithSex,
)
from twolocus.engine.resampling import require_enough_replicates
from twolocus.engine.schema import Alpha, JobRequest, Label, ObservedDesign, Probability, Replicates

TRIAL_REPLICATES = 19

Names = Annotated[list[Label], Field(min_length=1, max_length=limits.MARKERS, fail_fast=True)]


class PairScanRequest(JobRequest, WithCovariates, WithConditions, WithRelatives, WithSex):
    dataset_id: Label
    trait: Trait
    markers: Names | None = None
    """The columns to scan. By default, every marker of the dataset."""
    against: Names | None = None
    """Test only pairs of one of these columns with one of `markers`. The two sets may overlap."""
    exclude: Names | None = None
    """Columns to leave out of the default `markers`."""
    regions: Annotated[list[Region] | None, Field(min_length=1, max_length=limits.REGIONS)] = None
    """Scan only the markers in these, such as `6` or `6:25000000-34000000`, and those of `against`."""
    exclude_regions: Annotated[list[Region] | None, Field(max_length=limits.REGIONS)] = None
    min_call_rate: Probability | None = None
    min_allele_frequency: float | None = Field(None, ge=0, le=0.5)
    """Of the rarer allele."""
    min_hardy_weinberg_p: Probability | None = None
    """Of the exact test, among the unaffected if the trait is binary."""
    max_r2: float | None = Field(None, gt=0, lt=1)
    """Prune a marker whose r² with one of the last 100 that were kept is above this."""
    genotypes: list[Label] | None = Field(None, min_length=3, max_length=3)
    """The labels of 1/1, 1/2 and 2/2 at every marker, where they cannot be worked out."""
    autosomal: bool = False
    """Scan the markers of sex chromosomes too, as autosomal, which is right for one sex alone."""
    step: float = Field(0, ge=0, le=100)
    """In a cross, also scan a place every so many cM. With 0, the markers alone are scanned."""
    recode: list[Recode] | None = Field(None, max_length=1000)
    test: ScanTest = "interaction"
    """As in an interaction test: up to 4 d.f., 1 d.f. for `additive_by_additive`, and up to 8 for `overall`."""
    design: ObservedDesign | None = None
    """With `case_control`, the association between a pair's loci is that among the controls. A cross is read from its file if it can be."""
    strata: Label | None = None
    """A column of groups, such as sex or centre, to resample within. To adjust for it, list it in `covariates`."""
    top: int = Field(100, ge=1, le=limits.SCAN_TOP_PAIRS)
    """How many of the best pairs to report."""
    replicates: Replicates = 199
    """Scans of a trait without the tested effect. With 0, nothing is adjusted for the many tests."""
    resampling: Literal["full", "tail"] | None = None
    """Whole scans, or a tail fitted to one scan's work for every 100 replicates. By default `tail` from 10 million pairs."""
    alpha: Alpha = 0.05
    """The family-wise error rate at which a pair is significant."""

    _is_trial: bool = PrivateAttr(False)

    def trial(self) -> Self:
        few = self.model_copy(update={"replicates": TRIAL_REPLICATES})
        few._is_trial = True
        return few

    def check(self) -> None:
        if not self._is_trial:
            require_enough_replicates(self.replicates, self.alpha)

    @property
    def filters(self) -> list[str]:
        """The fields that may remove markers."""
        named = "regions exclude_regions min_call_rate min_allele_frequency min_hardy_weinberg_p max_r2"
        return [name for name in named.split() if getattr(self, name)]

    @model_validator(mode="after")
    def _excludes_only_by_default(self) -> Self:
        if self.markers and self.exclude:
            raise ValueError("Give only one of markers and exclude.")
        return self


EXAMPLE = {"dataset_id": EXAMPLE_ID, "trait": {"column": "status", "affected": "case"}, "seed": 1}
