"""Every analysis. One line here gives it a function in `twolocus`, its routes and its jobs."""

# ruff: noqa: F401, I001
from typing import Any

from twolocus.engine.analysis import Analysis
from twolocus.engine.penetrance.stages import fit_penetrance
from twolocus.engine.clustering.stages import cluster_genotypes
from twolocus.engine.interaction.stages import interaction_test
from twolocus.engine.studies.simulation.stages import simulate
from twolocus.engine.studies.acceptance.stages import acceptance_study
from twolocus.engine.studies.recovery.stages import clustering_study
from twolocus.engine.studies.power.stages import power_scan
from twolocus.engine.scan.stages import scan_pairs
from twolocus.engine.batches.stages import batch
from twolocus.engine.models.conversion import convert
from twolocus.engine.models.power import power
from twolocus.engine.pooling.analysis import meta_analysis

ANALYSES: list[Analysis[Any, Any]] = [each for each in list(globals().values()) if isinstance(each, Analysis)]
JOBS = {analysis.kind: analysis for analysis in ANALYSES if analysis.is_job}
