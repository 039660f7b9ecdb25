"""The work that routes leave to a helper. Whatever an errand stores has its id beforehand, so it can be repeated."""

import hashlib
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import msgspec
from pydantic import Field

from twolocus.engine.batches.result import BatchResult
from twolocus.engine.clustering.request import PredictionRequest
from twolocus.engine.clustering.result import GenotypeClusteringResult
from twolocus.engine.data.dataset import Dataset
from twolocus.engine.data.formats.reading import read_files
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import UploadedFile, examples
from twolocus.engine.errors import InputError
from twolocus.engine.registry import ANALYSES, JOBS
from twolocus.engine.reports.rendering import JobDetails
from twolocus.engine.reports.result import JobResult, Result
from twolocus.engine.schema import JobReference, JobRequest, Label, RequestModel
from twolocus.engine.stages import Stage
from twolocus.engine.studies.simulation.result import SimulationResult
from twolocus.service.bodies import JsonBody
from twolocus.service.caller import Caller, of_kind
from twolocus.service.webhooks import is_allowed
from twolocus.workers.errors import ConflictError, NotFoundError
from twolocus.workers.packing import PackedStage, pack_stage, unpack
from twolocus.workers.store.idempotency import Idempotency
from twolocus.workers.store.jobs import StoredJob

log = logging.getLogger(__name__)


class KeepDatasetRequest(RequestModel):
    number: int = Field(1, ge=1)
    """Which of the simulation's data sets, from 1."""
    name: Label | None = None


def answer(kind: str, body: JsonBody, name: str | None, caller: Caller) -> bytes:
    """The result or, with a `name`, that artifact of it."""
    [analysis] = (each for each in ANALYSES if each.kind == kind)
    request = body.parsed(analysis.request_type).resolved(partial(_find, caller))
    result = cast(Result, analysis.prepare(request, None)).stamp(request)
    return result.to_json() if name is None else result.artifact(_offered(result, name))


def submit(kind: str, body: JsonBody, job_id: str, idempotency: Idempotency | None, caller: Caller) -> str:
    analysis = JOBS[kind]
    request: JobRequest = body.parsed(analysis.request_type)
    idempotency = _with_meaning(idempotency, kind, request)
    if idempotency and (earlier := idempotency.earlier(caller.redis)):
        return earlier
    if request.webhook_url is not None and not is_allowed(request.webhook_url, caller.settings):
        raise InputError(
            "This target is not on the operator's allow-list, TWOLOCUS_WEBHOOK_TARGETS.", "/webhook_url"
        )
    request = request.resolved(partial(_find, caller))
    dataset_id = request.dataset_used()
    with _naming_the_dataset():
        dataset = None if dataset_id is None else caller.datasets.open(dataset_id)
        size = analysis.deferred_bytes(request, dataset)
        stage = (
            PackedStage(kept_bytes=size)
            if size
            else pack_stage(cast(Stage, analysis.prepare(request, dataset)))
        )
    job_id = caller.jobs.accept(job_id, kind, request, stage, idempotency)
    log.info("Job accepted", extra={"job_id": job_id, "kind": kind})
    return job_id


def upload(
    files: list[UploadedFile],
    options: UploadOptions,
    scratch: Path,
    dataset_id: str,
    idempotency: Idempotency | None,
    caller: Caller,
) -> str:
    caller.datasets.require_room()
    # A folder of its own, since an earlier try may have left some files unpacked.
    dataset = Dataset(read_files(files, options, Path(tempfile.mkdtemp(dir=scratch))), options)
    return caller.datasets.add(dataset_id, dataset, idempotency)


def columns(
    dataset_id: str, search: str | None, region: str | None, cursor: str | None, limit: int, caller: Caller
) -> bytes:
    return caller.datasets.open(dataset_id).columns(search, region, cursor, limit).to_json()


def keep_dataset(
    job_id: str, body: JsonBody, dataset_id: str, idempotency: Idempotency | None, caller: Caller
) -> str:
    request = body.parsed(KeepDatasetRequest)
    job, result = _succeeded(caller, job_id, "simulation")
    idempotency = _with_meaning(idempotency, job.id, request)
    if idempotency and (earlier := idempotency.earlier(caller.redis)):
        return earlier
    dataset = cast(SimulationResult, result).dataset(request.number, request.name)
    return caller.datasets.add(dataset_id, dataset, idempotency)


def predict(job_id: str, body: JsonBody, caller: Caller) -> bytes:
    request, result = body.parsed(PredictionRequest), _succeeded(caller, job_id, "genotype_clustering")[1]
    with _naming_the_dataset():
        dataset = None if request.dataset_id is None else caller.datasets.open(request.dataset_id)
        return cast(GenotypeClusteringResult, result).predictions_for(request, dataset).to_json()


def item(job_id: str, number: int, caller: Caller) -> bytes:
    result = cast(BatchResult, _succeeded(caller, caller.find_job(job_id, "batch").id)[1])
    try:
        return result.stored_item(number)
    except InputError as error:
        raise NotFoundError(error.faults[0].detail) from None


def artifact(job_id: str, name: str, caller: Caller) -> bytes | None:
    """None for one that `download` gives."""
    job, result = _succeeded(caller, job_id)
    if result.download(name):
        return None
    request, about = caller.jobs.document(job, "request"), job.summary
    return result.artifact(
        _offered(result, name),
        JobDetails(job.id, about.finished_at or about.created_at, about.labels, request),
    )


def download(job_id: str, name: str, caller: Caller) -> Iterator[bytes]:
    return _succeeded(caller, job_id)[1].download(name) or iter(())


def annotate(job_id: str, caller: Caller) -> StoredJob:
    job, result = _succeeded(caller, job_id)
    has_summary = "summary" in msgspec.json.decode(caller.jobs.document(job, "result"))
    return caller.jobs.annotate(job, result.presentation().artifacts(), "" if has_summary else result.summary)


def _offered(result: Result, name: str) -> str:
    if name not in (offered := result.presentation().artifacts()):
        raise NotFoundError(f"The result has no such artifact, only {examples(offered, 40)}.")
    return name


def _find(caller: Caller, reference: JobReference, pointer: str) -> Result:
    try:
        result = _succeeded(caller, reference.job_id or "")[1]
    except (NotFoundError, ConflictError) as error:
        raise InputError(str(error), f"{pointer}/job_id") from None
    return result.referred_to(reference, pointer)


def _succeeded(caller: Caller, job_id: str, kind: str | None = None) -> tuple[StoredJob, JobResult]:
    jobs = caller.jobs
    job = of_kind(jobs.read(job_id), kind)
    if (status := job.summary.status) != "succeeded":
        raise ConflictError(f"The job's status is {status}, so it has no result.")
    result: JobResult = JOBS[job.summary.kind].restore(jobs.document(job, "result"))
    result.keep(lambda kind, index: unpack(jobs.kept_part(job, index), kind))
    return job, result


@contextmanager
def _naming_the_dataset() -> Iterator[None]:
    try:
        yield
    except NotFoundError as error:
        raise InputError(f"{error} Give the `id` from the reply to its upload.", "/dataset_id") from None


def _with_meaning(idempotency: Idempotency | None, target: str, request: RequestModel) -> Idempotency | None:
    if idempotency is None:
        return None
    meaning = msgspec.json.encode(
        [target, request.model_dump(mode="json", exclude_unset=True)], order="sorted"
    )
    return replace(idempotency, body_hash=hashlib.sha256(meaning).hexdigest())
