"""What a scan reports beside its pairs, and the finding of a cross in words."""

from operator import attrgetter

from twolocus.engine.reports.phrases import evidence, joined
from twolocus.engine.schema import AnyObject, Position, ReplyModel

MOST_NAMED = 5
ON_SCALE = {
    "survives": ", on every scale that was tried",
    "scale_dependent": ", though on some scale they may add up",
    "no_interaction": ", though their own test, which allows more for rare genotypes and outliers, does not show it",
}


class SingleLocus(ReplyModel):
    name: str
    """A marker, or a position such as 6@66.7."""
    chromosome: str
    centimorgans: float
    lod: float
    p_value: float | None = None
    """For the whole genome."""


class Peak(ReplyModel):
    """In a cross, the best two loci on two chromosomes, or on one. Otherwise the pairs that repeat one signal.

    The LOD scores, their p-values and the additive loci are only for a cross.
    """

    name: str
    """Its chromosomes, such as 6:15."""
    chromosome_a: str | None = None
    chromosome_b: str | None = None
    a: str
    """With `b`, its best pair or, in a cross, where the full model fits best."""
    b: str
    centimorgans_a: float | None = None
    centimorgans_b: float | None = None
    position_a: Position | None = None
    position_b: Position | None = None
    start_a: Position | None = None
    end_a: Position | None = None
    start_b: Position | None = None
    end_b: Position | None = None
    pair_count: int | None = None
    """Those that were gathered, whose markers lie from each start to its end."""
    p_value_unadjusted: float | None = None
    a_additive: str | None = None
    """With `b_additive`, where the additive model fits best."""
    b_additive: str | None = None
    centimorgans_a_additive: float | None = None
    centimorgans_b_additive: float | None = None
    lod_full: float | None = None
    lod_additive: float | None = None
    lod_interaction: float | None = None
    """The best full model against the best additive one."""
    lod_full_vs_one: float | None = None
    """Against the best single locus on either chromosome."""
    lod_additive_vs_one: float | None = None
    lod_joint: float | None = None
    """`lod_interaction`, plus up to 2 of `lod_additive_vs_one`."""
    p_value: float | None = None
    """The one to report: that of its best pair or, in a cross, of `lod_joint`. With replicates it is for the whole scan."""
    p_value_full: float | None = None
    p_value_additive: float | None = None
    p_value_interaction: float | None = None
    p_value_full_vs_one: float | None = None
    p_value_additive_vs_one: float | None = None
    finding: str | None = None
    """interact or add, if two loci are shown."""
    verdict: str | None = None
    """That of its follow-up test, for the leading peaks that interact."""
    p_value_follow_up: float | None = None
    within: str | None = None
    """These two are as for a pair."""
    follow_up: AnyObject
    """The request for `a` and `b` to `POST /v1/interaction-tests` or, without covariates, to `POST /v1/penetrance-fits`."""

    @property
    def loci(self) -> list[tuple[str, float]]:
        """Those of its finding, in a cross."""
        suffix = "_additive" * (self.finding == "add")
        return [
            (getattr(self, f"chromosome_{role}"), getattr(self, f"centimorgans_{role}{suffix}"))
            for role in "ab"
        ]


class LodThreshold(ReplyModel):
    chromosomes: str
    """autosomes, or x for X and the pairs that it is in. The two share the error rate."""
    alpha: float
    replicates: int
    lod_one: float
    lod_full: float
    lod_additive: float
    lod_interaction: float
    lod_full_vs_one: float
    lod_additive_vs_one: float
    lod_joint: float


def finding_of(peaks: list[Peak], singles: list[SingleLocus], alpha: float, *, binary: bool) -> str:
    """`singles` are the chromosomes' best, strongest first."""
    scanned = {name for peak in peaks for name, _ in peak.loci}
    on_x = " on X" * bool(scanned - {each.chromosome for each in singles})
    best = f"The best single locus is on chromosome {_at(singles[0].chromosome, singles[0].centimorgans)}, with a LOD of {singles[0].lod:.1f}"
    if singles[0].p_value is None:
        pair = max(peaks, key=attrgetter("lod_interaction"))
        return (
            f"{best}. The strongest interaction is between chromosomes {_both(pair)}, with a LOD of "
            f"{pair.lod_interaction:.1f}. Without replicates, there is no telling whether either is more than chance."
        )
    interacting, adding = ([peak for peak in peaks if peak.finding == kind] for kind in ("interact", "add"))
    sentences = [
        f"Loci on chromosomes {_both(peak)} {'may ' * (peak.verdict == 'no_interaction')}interact ({evidence(peak.p_value or 0)}){ON_SCALE.get(peak.verdict or '', '')}."
        for peak in interacting[:MOST_NAMED]
    ]
    if len(interacting) > MOST_NAMED:
        sentences.append(f"So do {len(interacting) - MOST_NAMED} more pairs.")
    if adding:
        sentences.append(
            f"Loci on chromosomes {joined(_places(adding))} each act, and the data fit their effects adding up{' on the log-odds scale' * binary}."
        )
    paired = {name for peak in interacting + adding for name, _ in peak.loci}
    if alone := [each for each in singles if (each.p_value or 1) <= alpha and each.chromosome not in paired]:
        places = joined([_at(each.chromosome, each.centimorgans) for each in alone])
        sentences.append(
            f"Loci on chromosomes {places} act alone."
            if alone[1:]
            else f"A locus on chromosome {places} acts alone."
        )
    level = f"at a genome-wide error rate of {alpha:g}"
    if not sentences:
        sentences = [
            f"No locus{on_x} and no pair of loci is significant {level}. {best} ({evidence(singles[0].p_value)})."
        ]
    else:
        sentences.append(f"No {'other ' * bool(interacting)}interaction is significant {level}.")
    return " ".join(sentences) + " The autosomes were scanned only in pairs with X." * bool(on_x)


def _at(chromosome: str, centimorgans: float) -> str:
    return f"{chromosome} ({centimorgans:.1f} cM)"


def _both(peak: Peak) -> str:
    return joined([_at(*locus) for locus in peak.loci])


def _places(peaks: list[Peak]) -> list[str]:
    """Each chromosome's once: both of its own peak's if it has two loci, and else that of its strongest peak."""
    found = dict[str, list[float]]()
    for peak in sorted(peaks, key=attrgetter("lod_additive"), reverse=True):
        for name, place in peak.loci:
            found.setdefault(name, [place])
    found |= {p.loci[0][0]: [place for _, place in p.loci] for p in peaks if p.chromosome_a == p.chromosome_b}
    return [_at(name, place) for name, places in found.items() for place in places]
