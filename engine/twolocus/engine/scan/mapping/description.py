"""A finished scan of unknown genotypes: its single loci, its peaks and its pairs, each judged by the replicates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from twolocus.engine.arrays import Floats
from twolocus.engine.data.table import examples
from twolocus.engine.resampling import Tally, fewest_replicates
from twolocus.engine.scan.description import (
    FollowUps,
    bins_from,
    common_notes,
    p_values_of,
    scanned_pair,
    thresholds_of,
)
from twolocus.engine.scan.family_wise import FamilyWise
from twolocus.engine.scan.mapping.findings import BlockPeak, GenomeFindings, bins_of
from twolocus.engine.scan.mapping.genome import Genome, Trial
from twolocus.engine.scan.mapping.loading import GenomeReading
from twolocus.engine.scan.mapping.null import Nulls
from twolocus.engine.scan.mapping.search import LOD, SCORES
from twolocus.engine.scan.mapping.verdicts import followed_up_at
from twolocus.engine.scan.panel import counts_of
from twolocus.engine.scan.peaks import LodThreshold, Peak, SingleLocus
from twolocus.engine.scan.records import DF, RESIDUAL_DF, SCORE, STATISTIC
from twolocus.engine.scan.result import GridCell, PairScanResult, ScannedPair
from twolocus.engine.scan.verdicts import verdict_of
from twolocus.engine.schema import ResultNote

NAMES = (*SCORES, "one")
MOST_VERDICTS = 4
FINE_STEP = 1.0


@dataclass(frozen=True)
class Maxima:
    """The replicates' best scores."""

    regions: list[Floats]
    """For the autosomes and for X: each of the NAMES by replicates."""
    shares: list[float]
    """The regions' shares of the error rate, as in Broman et al. (2006)."""
    of_tests: Floats

    def null(self, name: str, of_x: bool) -> Floats:
        """Beside one strong locus, a second one is as easily found by chance as a single locus is."""
        scores: Floats = self.regions[of_x][NAMES.index(name)]
        return np.maximum(scores, self.regions[of_x][-1]) if name == "additive_vs_one" else scores

    def p_value(self, name: str, of_x: bool, ratio: float) -> float:
        if not self.shares[of_x]:
            return 1.0
        within = Tally.of(ratio, self.null(name, of_x)).p_value
        return float(1 - (1 - within) ** (1 / self.shares[of_x]))

    def thresholds(self, chosen: float) -> Iterator[LodThreshold]:
        for of_x, region in enumerate(("autosomes", "x")):
            for alpha in sorted({chosen, 0.1, 0.05}, reverse=True):
                count = self.regions[of_x].shape[1]
                place = math.floor((1 - (1 - alpha) ** self.shares[of_x]) * (count + 1) + 1e-9) - 1
                if place >= 0 and len(self.of_tests) >= fewest_replicates(alpha):
                    lods = {
                        f"lod_{name}": np.sort(self.null(name, bool(of_x)))[::-1][place] / LOD
                        for name in NAMES
                    }
                    yield LodThreshold(chromosomes=region, alpha=alpha, replicates=count, **lods)


def describe(
    genome: Genome,
    reading: GenomeReading,
    findings: GenomeFindings,
    maxima: Maxima | None,
    nulls: Nulls | None,
) -> PairScanResult:
    request, places, bins = genome.request, genome.places, bins_of(genome)
    family = FamilyWise(maxima.of_tests, len(maxima.of_tests)) if maxima else None
    follow_ups, pairs = FollowUps(request, findings.pair_count - findings.untestable), []
    for each in findings.top:
        record = {SCORE: each.score, STATISTIC: each.statistic, DF: each.df, RESIDUAL_DF: each.residual_df}
        a, b = (places[at] for at in each.places)
        pair = scanned_pair(follow_ups, a, b, record, each.table, None, family)
        pairs.append(pair.model_copy(update={"lod": each.ratio / LOD}))
    _examine_leading(genome, reading, findings, pairs)
    cells = np.argwhere(findings.grid[1] >= 0)
    result = PairScanResult(
        **dict(reading.account),
        trait_name=reading.trait_name,
        trait_type="binary" if genome.binary else "quantitative",
        test=request.test,
        covariate_names=reading.covariate_names,
        marker_count=int((bins >= 0).sum()),
        pair_count=findings.pair_count,
        untestable_pair_count=findings.untestable,
        pairs=pairs,
        replicates=request.replicates,
        resampling=family and family.method,
        thresholds=thresholds_of(family, request.alpha),
        main_effect_markers=nulls.mean_loci if nulls else [],
        variance_markers=(nulls and nulls.variance_loci) or None,
        loci=[places[at] for at in sorted({at for each in findings.top for at in each.places})],
        skipped_markers=reading.skipped,
        skipped_counts=counts_of(reading.skipped, reading.unlisted),
        bins=bins_from(
            np.bincount(bins[bins >= 0]).tolist(), [places[at] for at in np.flatnonzero(bins >= 0)]
        ),
        grid=[
            GridCell(bin_a=a, bin_b=b, **p_values_of(max(score, 0)), **_lods(genome, full, interaction))
            for (a, b), (score, full, interaction) in zip(
                cells.tolist(), findings.grid[:, *cells.T].T.tolist(), strict=True
            )
        ],
        notes=list(common_notes(request, findings.pair_count, reading.skipped)),
    )
    if genome.mapped:
        result.single_loci = list(_single_loci(genome, findings.singles, maxima))
        peaks = [(_peak(genome, each, maxima, follow_ups), each) for each in findings.peaks]
        peaks.sort(key=lambda pair: (pair[0].finding is None, -(pair[0].lod_full_vs_one or 0)))
        for peak, found in [pair for pair in peaks if pair[0].finding == "interact"][:MOST_VERDICTS]:
            peak.verdict, peak.p_value_follow_up = verdict_of(
                followed_up_at(genome, reading, found.full_at, peak.follow_up), "interaction"
            )
        result.peaks = [peak for peak, _ in peaks]
        result.lod_thresholds = list(maxima.thresholds(request.alpha)) if maxima else []
        result.notes += _notes(genome, findings)
    return result


def _examine_leading(
    genome: Genome, reading: GenomeReading, findings: GenomeFindings, pairs: list[ScannedPair]
) -> None:
    """Without a map, the replicates miss what skew does to the cells' frequencies, and a pair's own test does not.

    So there no pair's adjusted p-value is below that of its own test or of a better pair's.
    """
    bounded, least = not genome.mapped and not genome.binary, 0.0
    for rank, (pair, found) in enumerate(zip(pairs, findings.top, strict=True)):
        if pair.significant and rank < (MOST_VERDICTS if bounded else 1):
            test = followed_up_at(genome, reading, found.places, pair.follow_up)
            pair.verdict, pair.p_value_follow_up = verdict_of(test, genome.request.test)
            own = {each.name: each.p_value_unadjusted for each in test.tests} if test else {}
            least = max(least, own.get(genome.request.test) or 0.0)
        if bounded and pair.p_value_adjusted is not None and least > pair.p_value_adjusted:
            pair.p_value = pair.p_value_adjusted = pair.follow_up["picked_from"]["p_value_adjusted"] = least
            pair.significant, pair.p_value_standard_error = least <= genome.request.alpha, None


def _lods(genome: Genome, full: float, interaction: float) -> dict[str, float]:
    return {"lod_full": full / LOD, "lod_interaction": interaction / LOD} if genome.mapped else {}


def _single_loci(genome: Genome, ratios: Floats, maxima: Maxima | None) -> Iterator[SingleLocus]:
    for at in np.flatnonzero(~np.isnan(ratios)).tolist():
        place, chromosome = genome.places[at], genome.chromosome_of[at]
        yield SingleLocus(
            name=place.name,
            chromosome=genome.chromosomes[chromosome].name,
            centimorgans=genome.centimorgans[at],
            lod=ratios[at] / LOD,
            p_value=maxima and maxima.p_value("one", genome.on_x[chromosome], ratios[at]),
        )


def _peak(genome: Genome, found: BlockPeak, maxima: Maxima | None, follow_ups: FollowUps) -> Peak:
    first, second = genome.chromosome_of[list(found.full_at)].tolist()
    fields: dict[str, Any] = {
        f"lod_{name}": ratio / LOD for name, ratio in zip(SCORES, found.scores, strict=True)
    }
    for suffix, places in (("", found.full_at), ("_additive", found.additive_at)):
        for role, at in zip("ab", places, strict=True):
            fields |= {
                f"{role}{suffix}": genome.places[at].name,
                f"centimorgans_{role}{suffix}": genome.centimorgans[at],
            }
    adjusted = None
    if maxima:
        of_x = genome.on_x[first] or genome.on_x[second]
        p_values = {
            name: maxima.p_value(name, of_x, ratio) for name, ratio in zip(SCORES, found.held, strict=True)
        }
        adjusted = p_values.pop("joint")
        fields |= {f"p_value_{name}": p_value for name, p_value in p_values.items()} | {"p_value": adjusted}
        fields["finding"] = _finding(genome, found, maxima)
    names = [genome.chromosomes[each].name for each in (first, second)]
    follow_up = follow_ups.of(fields["a"], fields["b"], found.test_score, adjusted, "interaction")
    return Peak(
        name=":".join(names), chromosome_a=names[0], chromosome_b=names[1], **fields, follow_up=follow_up
    )


def _finding(genome: Genome, found: BlockPeak, maxima: Maxima) -> str | None:
    chromosomes, held = (
        genome.chromosome_of[list(found.full_at)].tolist(),
        dict(zip(SCORES, found.held, strict=True)),
    )
    of_x = any(genome.on_x[each] for each in chromosomes)

    def passes(name: str, less: float = 0.0) -> bool:
        return maxima.p_value(name, of_x, held[name] - less) <= genome.request.alpha

    if not (passes("joint") or (passes("additive") and passes("additive_vs_one"))):
        return None
    # One locus in a gap of the map is better fitted by the two markers about it than by either.
    between = _gain_between_markers(genome, chromosomes[0]) if chromosomes[0] == chromosomes[1] else 0.0
    if passes("joint") and passes("joint", max(between + held["joint"] - held["full_vs_one"], 0)):
        return "interact"
    alone = all(
        maxima.p_value("one", genome.on_x[each], held["additive_vs_one"] - between) <= genome.request.alpha
        for each in chromosomes
    )
    return "add" if alone and passes("additive") and passes("additive_vs_one", between) else None


def _gain_between_markers(genome: Genome, index: int) -> float:
    """By how much the chromosome's best single locus on a fine grid beats the best place that was scanned."""
    scanned = Trial(genome, [index], genome.on_x[index]).singles(genome.scanned(index)).max()
    chromosome = genome.chromosomes[index].on_grid(FINE_STEP)
    every = np.ones(len(chromosome.markers), np.bool_)
    fine = replace(genome, chromosomes=[chromosome], one=every, other=every)
    return float(Trial(fine, [0], genome.on_x[index]).singles(fine.scanned(0)).max() - scanned)


def _notes(genome: Genome, findings: GenomeFindings) -> Iterator[ResultNote]:
    if estimated := [each.name for each in genome.chromosomes if each.map_estimated]:
        message = f"The file gives no positions in cM on {examples(estimated)}, so they were estimated from the calls."
        yield ResultNote("map_estimated", message)
    if any(peak.scores[0] > peak.held[0] + 2 * LOD for peak in findings.peaks):
        yield ResultNote(
            "unsupported_peaks",
            "Where the markers say little, the model fits the trait's own shape, and some LOD scores are higher than "
            "the markers support. Their p-values go by what the markers do support. A transform of the trait may help.",
        )
