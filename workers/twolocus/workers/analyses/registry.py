"""Every kind of job."""

from typing import Any

from twolocus.engine.compiled import compile_lock
from twolocus.workers.analyses.clustering.job import GENOTYPE_CLUSTERING
from twolocus.workers.analyses.definition import Analysis
from twolocus.workers.analyses.effects.job import INTERACTION_TEST
from twolocus.workers.analyses.penetrance.job import PENETRANCE_FIT

_ALL: list[Analysis[Any, Any, Any, Any]] = [
    PENETRANCE_FIT,
    GENOTYPE_CLUSTERING,
    INTERACTION_TEST,
]

ANALYSES = {analysis.kind: analysis for analysis in _ALL}


def compile_kernels() -> None:
    for analysis in _ALL:
        with compile_lock(analysis.kind):
            analysis.warm_up()
