"""The result of a pair scan, and its finding in words."""

from twolocus.engine.data.accounting import SampleAccount
from twolocus.engine.data.loci import LocusEcho
from twolocus.engine.data.table import examples
from twolocus.engine.interaction.result import LocusAssociation
from twolocus.engine.reports.phrases import evidence, joined
from twolocus.engine.reports.result import JobResult
from twolocus.engine.scan.panel import SkippedCount, SkippedMarker
from twolocus.engine.scan.peaks import MOST_NAMED, LodThreshold, Peak, SingleLocus, finding_of
from twolocus.engine.schema import AnyObject, Position, ReplyModel

VERDICTS = {
    "survives": " The best pair's interaction survives a change of scale.",
    "scale_dependent": " The best pair's interaction depends on the scale: on some scale its loci may add up.",
    "no_interaction": " The best pair's own test, which allows more for rare genotypes, does not show an interaction.",
}


class ScannedPair(ReplyModel):
    a: str
    """The earlier column."""
    b: str
    chromosome_a: str | None = None
    chromosome_b: str | None = None
    position_a: Position | None = None
    position_b: Position | None = None
    centimorgans_a: float | None = None
    centimorgans_b: float | None = None
    statistic: float
    """The likelihood ratio for a binary trait, and F for a quantitative one."""
    lod: float | None = None
    """Of the test, where genotypes may be unknown."""
    df: int
    residual_df: int | None = None
    p_value: float
    """The one to report: `p_value_adjusted`, or without replicates `p_value_unadjusted`."""
    p_value_asymptotic: float
    """Of this pair alone, from the plain model's χ² or F."""
    log10_p_value: float
    """Of `p_value_asymptotic`, and exact even where that is too small for a number to hold."""
    p_value_unadjusted: float | None = None
    """Of this pair alone, beyond whatever could pass for interaction. Pairs, thresholds and the grid go by this."""
    p_value_adjusted: float | None = None
    """The chance that a scan without the tested effect finds any pair as good."""
    p_value_standard_error: float | None = None
    """Of `p_value_adjusted`, from the number of replicates."""
    significant: bool | None = None
    """Whether `p_value_adjusted` is within alpha."""
    verdict: str | None = None
    """That of its follow-up test, for the leading pairs."""
    p_value_follow_up: float | None = None
    """That test's, which allows for the search, and goes on below what the replicates can count."""
    peak: int | None = None
    """Which of the `peaks` it belongs to, from 1, outside a cross."""
    sample_size: int
    """The samples that are called at both markers or, in a cross, all."""
    within: str | None = None
    """The sex that it was tested in, if a marker is sex-linked and there is no map of a cross."""
    occupied_cells: int
    smallest_cell: int
    """The samples in the smallest occupied cell."""
    association: LocusAssociation
    follow_up: AnyObject
    """The request for this pair to `POST /v1/interaction-tests`. A clustering takes it too and, without covariates, a penetrance fit."""


class ScanThreshold(ReplyModel):
    alpha: float
    p_value_asymptotic: float
    """A pair whose `p_value_unadjusted` is below this is significant at this family-wise error rate."""
    log10_p_value: float


class MarkerBin(ReplyModel):
    """A run of scanned markers, in the order of the dataset."""

    index: int
    marker_count: int
    first_marker: str
    last_marker: str
    first_chromosome: str | None = None
    last_chromosome: str | None = None


class GridCell(ReplyModel):
    """The smallest `p_value_unadjusted` among the pairs of two bins."""

    bin_a: int
    bin_b: int
    """At least `bin_a`."""
    p_value_asymptotic: float
    log10_p_value: float
    lod_full: float | None = None
    """With `lod_interaction`, the largest among those pairs, in a cross."""
    lod_interaction: float | None = None


class PairScanResult(SampleAccount, JobResult):
    trait_name: str
    trait_type: str
    test: str
    covariate_names: list[str]
    marker_count: int
    pair_count: int
    untestable_pair_count: int
    """Those of the pairs whose occupied cells leave the test no d.f., or that fit the trait exactly."""
    pairs: list[ScannedPair]
    """The best, by rising `p_value_unadjusted`."""
    replicates: int
    resampling: str | None = None
    """full or tail, if there are replicates."""
    thresholds: list[ScanThreshold]
    main_effect_markers: list[str]
    """Those whose single-locus effects the replicates keep, strongest first."""
    modified_markers: list[str] | None = None
    """Those whose effects change with the covariates, which the scan allows for."""
    variance_markers: list[str] | None = None
    """Those that change the trait's variance, which the scan allows for."""
    loci: list[LocusEcho]
    """How each marker of `pairs` was read."""
    skipped_markers: list[SkippedMarker]
    """Of those that a filter removed, or that do not vary, the first 5,000 for each reason."""
    skipped_counts: list[SkippedCount] | None = None
    bins: list[MarkerBin]
    grid: list[GridCell]
    """Two bins with no tested pair between them have no entry."""
    peaks: list[Peak] | None = None
    """In a cross, one for each two chromosomes, and those with a finding first. Otherwise up to 100 signals, best first."""
    single_loci: list[SingleLocus] | None = None
    """In a cross, every place by itself."""
    lod_thresholds: list[LodThreshold] | None = None

    def best_single_loci(self) -> list[SingleLocus]:
        """Each chromosome's, strongest first."""
        best = {each.chromosome: each for each in sorted(self.single_loci or (), key=lambda each: each.lod)}
        return sorted(best.values(), key=lambda each: -each.lod)

    def finding(self) -> str:
        unread = [marker.name for marker in self.skipped_markers if marker.reason == "unreadable"]
        verdict = (
            VERDICTS.get(self.pairs[0].verdict or "", "") if self.pairs and self.pairs[0].significant else ""
        )
        found = (
            finding_of(
                self.peaks, self.best_single_loci(), self.options["alpha"], binary=self.trait_type == "binary"
            )
            if self.peaks and self.single_loci
            else self._best_pair() + self._signals() + verdict
        )
        if self.single_loci and (
            linked := [each for each in self.skipped_markers if each.reason == "not_autosomal"]
        ):
            found += f" Not scanned, as they are not autosomal: {examples([each.name for each in linked])}. {linked[0].detail}"
        return found + f" Not scanned, as they could not be read as markers: {examples(unread)}." * bool(
            unread
        )

    def _signals(self) -> str:
        """How many findings the significant pairs are, if linkage makes that another number."""
        peaks = [peak for peak in self.peaks or () if peak.finding]
        if not peaks or len(peaks) == sum(bool(pair.significant) for pair in self.pairs):
            return ""
        if len(peaks) == 1:
            return " They repeat one signal."
        others = [
            f"{peak.a} with {peak.b}" + f" among {peak.within}" * bool(peak.within)
            for peak in peaks[1:MOST_NAMED]
        ] + ["more"] * (len(peaks) > MOST_NAMED)
        return f" Allowing for linkage there are {len(peaks)} signals: that pair, {joined(others)}."

    def _best_pair(self) -> str:
        if not self.pairs:
            return "No pair has enough occupied cells to be tested."
        best, tested = self.pairs[0], self.pair_count - self.untestable_pair_count
        among = f"best of {tested:,} tested pairs" if tested > 1 else "only tested pair"
        sought = "any effect, of one locus or both" if self.test == "overall" else "interaction"
        opening = f"In a scan for {sought}, the {among} is {best.a} with {best.b}{f' among {best.within}' * bool(best.within)} ("
        if best.p_value_adjusted is None:
            return f"{opening}{evidence(best.p_value)}, not adjusted for the number of pairs)."
        count = sum(bool(pair.significant) for pair in self.pairs)
        verdict = {0: "No pair is", 1: "It alone is"}.get(count, f"{count:,} pairs are")
        if count == len(self.pairs) < tested:
            verdict = "Every listed pair, and perhaps more, is"
        level = f"significant at a family-wise error rate of {self.options['alpha']:g}"
        return f"{opening}{evidence(best.p_value_adjusted)}, adjusted for the number of pairs). {verdict} {level}."
