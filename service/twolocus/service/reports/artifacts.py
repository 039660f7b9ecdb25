"""Which artifacts a finished job offers."""

from collections.abc import Callable
from typing import Any

import msgspec

from twolocus.service.reports.presentation import Options, Presentation
from twolocus.service.reports.subjects import clustering, interaction, penetrance, power, scan, studies
from twolocus.workers.analyses.registry import ANALYSES
from twolocus.workers.schema import ReplyModel
from twolocus.workers.store.jobs import JobSummary

MEDIA_TYPES = {
    "html": "text/html",
    "txt": "text/plain",
    "svg": "image/svg+xml",
    "png": "image/png",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
PRESENTERS: dict[str, Callable[[Any, Options], Presentation]] = {
    "penetrance_fit": penetrance.present,
    "interaction_test": interaction.present,
    "genotype_clustering": clustering.present,
    "simulation": studies.present_simulation,
    "acceptance_study": studies.present_acceptance,
    "clustering_study": studies.present_recovery,
    "power_scan": power.present,
    "pair_scan": scan.present,
}


class Artifact(ReplyModel):
    name: str
    media_type: str
    url: str


class JobWithArtifacts(JobSummary):
    artifacts: list[Artifact] | None = None
    """Once the job has succeeded. Each is made when it is asked for."""


def present(kind: str, result: bytes) -> Presentation:
    fields = msgspec.json.decode(result)
    return PRESENTERS[kind](ANALYSES[kind].result_type.model_validate(fields), fields["options"])


def list_artifacts(job: JobSummary, result: bytes) -> list[Artifact]:
    presentation = present(job.kind, result)
    names = [
        "report.html",
        "summary.txt",
        "tables.xlsx",
        *(f"{name}.csv" for name in presentation.all_sheets()),
    ]
    names += [f"{name}.{suffix}" for name in presentation.charts for suffix in ("svg", "png")]
    names += ["data.csv", "dataset-1.csv"] if job.kind == "simulation" else []
    return [
        Artifact(
            name=name,
            media_type=MEDIA_TYPES[name.rpartition(".")[2]],
            url=f"/v1/jobs/{job.id}/artifacts/{name}",
        )
        for name in names
    ]
