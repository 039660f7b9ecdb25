"""Every kind of job."""

from typing import Any

from twolocus.engine.compiled import compile_lock
from twolocus.workers.analyses.clustering.job import GENOTYPE_CLUSTERING
from twolocus.workers.analyses.definition import Analysis
from twolocus.workers.analyses.effects.job import INTERACTION_TEST
from twolocus.workers.analyses.penetrance.job import PENETRANCE_FIT
from twolocus.workers.analyses.scan.job import PAIR_SCAN
from twolocus.workers.analyses.studies.acceptance import ACCEPTANCE_STUDY
from twolocus.workers.analyses.studies.clustering import CLUSTERING_STUDY
from twolocus.workers.analyses.studies.power_scan import POWER_SCAN
from twolocus.workers.analyses.studies.simulation import SIMULATION

_ALL: list[Analysis[Any, Any, Any, Any]] = [
    PENETRANCE_FIT,
    GENOTYPE_CLUSTERING,
    INTERACTION_TEST,
    SIMULATION,
    ACCEPTANCE_STUDY,
    CLUSTERING_STUDY,
    POWER_SCAN,
    PAIR_SCAN,
]

ANALYSES = {analysis.kind: analysis for analysis in _ALL}


def compile_kernels() -> None:
    for analysis in _ALL:
        with compile_lock(analysis.kind):
            analysis.warm_up()
