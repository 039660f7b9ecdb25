"""What a reader of a scan should know before trusting it."""

from collections.abc import Iterator

from twolocus.engine.effects.interaction.association import association
from twolocus.engine.notes import Note
from twolocus.engine.scan.analysis import ScanResult
from twolocus.engine.scan.study import Study

SPARSE_CELL = 5
LINKED = 1e-4


def remarks(study: Study, scan: ScanResult) -> Iterator[Note]:
    """Those on single pairs concern the significant ones or, without any, the best."""
    options = study.options
    if not options.replicates:
        message = (
            f"Without replicates no p-value allows for the {scan.pair_count:,} pairs, and asymptotic ones can be "
            "far too small where cells are sparse. Use them to rank the pairs only."
        )
        yield Note("not_adjusted", message)
    leading = [pair for pair in scan.pairs if pair.adjusted and pair.adjusted.p_value <= options.alpha]
    leading = leading or scan.pairs[:1]
    if any(pair.smallest_cell < SPARSE_CELL for pair in leading):
        message = (
            f"A leading pair has a cell of under {SPARSE_CELL} samples, and may rest on it. Its interaction test "
            "shows the cells, and allows for a rare genotype's own variance."
        )
        yield Note("sparse_cells", message)
    if options.test == "overall":
        message = (
            "The overall test reacts to either locus alone, so a strong locus leads with almost any partner."
        )
        yield Note("includes_main_effects", message)
        return
    if any(
        (association(pair.totals.astype(float), True).p_value_asymptotic or 0.0) < LINKED for pair in leading
    ):
        message = (
            "The loci of a leading pair are associated with each other. Two linked markers can together tag one "
            "causal locus that neither tags alone, which then looks like an interaction."
        )
        yield Note("associated_loci", message)
