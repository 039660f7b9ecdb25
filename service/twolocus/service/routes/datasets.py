"""Uploading, describing and deleting datasets."""

import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import anyio
from anyio import to_process
from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from twolocus.engine import limits
from twolocus.engine.data.description import DatasetDescription, DatasetSummary
from twolocus.engine.data.formats.archives import base_name, folder_of
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import UploadedFile
from twolocus.engine.errors import InputError, TooLargeError, validated
from twolocus.engine.schema import ReplyModel
from twolocus.service.backend import Datasets
from twolocus.service.problems import respond
from twolocus.service.reader import read_in_own_process
from twolocus.service.routes.replies import LATEST, Cursor, ExactId, Limit, ReadId, json_response
from twolocus.workers.errors import Problem

SCRATCH_PREFIX = "twolocus-upload-"
READER_PROCESSES = anyio.CapacityLimiter(2)
READER_DIED = f"The reader stopped: a file is damaged, or needs over {limits.READER_MEMORY_BYTES >> 30} GiB of memory, the limit."
EXAMPLE_RECORDS = [
    {
        "id": f"m{i + 1}",
        "snp1": ("AA", "AG", "GG")[i % 3],
        "snp2": ("CC", "CT")[i % 2],
        "status": ("case", "control")[i // 3],
    }
    for i in range(6)
]

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])


class DatasetPage(ReplyModel):
    datasets: list[DatasetSummary]
    next_cursor: str | None = None


def remove_abandoned_uploads() -> None:
    """An API that was killed in mid-upload leaves genotypes in the temporary directory."""
    for scratch in Path(tempfile.gettempdir()).glob(f"{SCRATCH_PREFIX}*"):
        with suppress(OSError):
            if scratch.stat().st_mtime < time.time() - 86_400:
                shutil.rmtree(scratch)


def _request_body() -> dict[str, Any]:
    files = {"type": "array", "items": {"type": "string", "format": "binary"}, "minItems": 1}
    records = {"records": {"type": "array", "items": {"type": "object"}, "minItems": 1}}
    return {
        "required": True,
        "content": {
            "multipart/form-data": {
                "schema": {"type": "object", "required": ["files"], "properties": {"files": files}}
            },
            "application/json": {
                "schema": {
                    "type": "object",
                    "title": "DatasetRecords",
                    "required": ["records"],
                    "properties": records,
                },
                "example": {"records": EXAMPLE_RECORDS},
            },
        },
    }


@router.post(
    "", status_code=201, response_model=DatasetDescription, openapi_extra={"requestBody": _request_body()}
)
async def create_dataset(
    request: Request, datasets: Datasets, in_query: Annotated[UploadOptions, Query()]
) -> Response:
    """Upload one or more files, which join by sample id, or JSON records. Options may also be form fields."""
    await run_in_threadpool(datasets.require_room)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX) as directory:
        scratch = Path(directory)
        files, fields = await _receive(request, scratch)
        options = validated(
            UploadOptions, {name: value for name, value in (in_query.model_dump() | fields).items() if value}
        )
        try:
            # Another process keeps this one answering, and contains a crash in a file library.
            async with READER_PROCESSES:
                with anyio.fail_after(limits.READER_SECONDS):
                    read = await to_process.run_sync(
                        read_in_own_process, files, options, scratch, cancellable=True
                    )
        except anyio.BrokenWorkerProcess:
            raise InputError(READER_DIED) from None
        except TimeoutError:
            raise TooLargeError(
                f"Reading this upload took over {limits.READER_SECONDS} seconds, the limit."
            ) from None
    if isinstance(read, Problem):
        return respond(read)
    dataset_id = await run_in_threadpool(datasets.add, read)
    return json_response(
        await run_in_threadpool(datasets.description, dataset_id), 201, f"{router.prefix}/{dataset_id}"
    )


async def _receive(request: Request, scratch: Path) -> tuple[list[UploadedFile], dict[str, str]]:
    """Files are saved under numbers; their own names never touch the disk."""
    if request.headers.get("content-type", "").lower().startswith("application/json"):
        async with await anyio.open_file(scratch / "0", "wb") as target:
            async for block in request.stream():
                await target.write(block)
        return [UploadedFile("records.json", scratch / "0")], {}
    files, fields = [], {}
    async with request.form(max_files=limits.FILES) as form:
        for number, (field, value) in enumerate(form.multi_items()):
            if isinstance(value, UploadFile) and field == "files":
                name = value.filename or ""
                files.append(UploadedFile(base_name(name), scratch / str(number), folder=folder_of(name)))
                with files[-1].path.open("wb") as saved:
                    await run_in_threadpool(shutil.copyfileobj, value.file, saved)
            else:
                fields[field] = str(value)
    if not files:
        raise InputError("Send multipart/form-data with one or more `files`, or JSON records.", "/files")
    return files, fields


@router.get("", response_model_exclude_none=True)
def list_datasets(datasets: Datasets, limit: Limit = 50, cursor: Cursor = None) -> DatasetPage:
    """Your datasets, newest first and without their columns."""
    found, following = datasets.page(cursor, limit)
    return DatasetPage(datasets=found, next_cursor=following)


@router.get("/{id}", response_model=DatasetDescription)
def get_dataset(datasets: Datasets, dataset_id: ReadId) -> Response:
    return json_response(datasets.description(datasets.newest_id() if dataset_id == LATEST else dataset_id))


@router.delete("/{id}", status_code=204)
def delete_dataset(datasets: Datasets, dataset_id: ExactId) -> None:
    """Remove a dataset for good. Results computed from it stay; unfinished jobs on it make this a 409."""
    datasets.delete(dataset_id)
