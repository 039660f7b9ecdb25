"""Uploading, describing and deleting datasets."""

import hashlib
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from twolocus.engine import limits
from twolocus.engine.data.description import COLUMNS_ON_PAGE, ColumnPage, DatasetDescription, DatasetSummary
from twolocus.engine.data.regions import Region
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import UploadedFile
from twolocus.engine.errors import InputError, validated
from twolocus.engine.schema import ReplyModel
from twolocus.service import errands
from twolocus.service.backend import Calling, Shared
from twolocus.service.bodies import file_digest, uploaded
from twolocus.service.caller import LATEST, Caller
from twolocus.service.helpers import HelperDiedError
from twolocus.service.routes.replies import (
    Cursor,
    ExactId,
    IdempotencyKey,
    Labels,
    Limit,
    ReadId,
    checked_labels,
    is_unchanged,
    json_response,
    tagged,
)
from twolocus.service.scratch import scratch_folder
from twolocus.workers.store.idempotency import Idempotency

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
    request: Request,
    backend: Shared,
    caller: Calling,
    in_query: Annotated[UploadOptions, Query()],
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Upload one or more files, which join by sample id, or JSON records. Options may also be form fields."""
    if not idempotency_key:  # A retry needs no room.
        await run_in_threadpool(caller.datasets.require_room)
    with scratch_folder() as scratch:
        files, fields = await uploaded(request, scratch)
        options = validated(
            UploadOptions, {name: value for name, value in (in_query.model_dump() | fields).items() if value}
        )
        digest = await run_in_threadpool(_digest, files, options) if idempotency_key else ""
        key = Idempotency.of("dataset", caller.owner, idempotency_key, digest, digest)
        size = sum(file.path.stat().st_size for file in files)

        async def read(new_id: str) -> str:
            errand = partial(errands.upload, files, options, scratch, new_id, key)
            return await backend.helpers.run(backend.helpers.reading, caller.owner, errand, size)

        try:
            dataset_id = await backend.create(key, read)
        except HelperDiedError:
            raise InputError(READER_DIED) from None
    return await created(caller, dataset_id)


def _digest(files: list[UploadedFile], options: UploadOptions) -> str:
    contents = [(file.folder, file.name, file_digest(file.path)) for file in files]
    return hashlib.sha256(f"{contents!a}{options.model_dump(exclude_defaults=True)!a}".encode()).hexdigest()


async def created(caller: Caller, dataset_id: str) -> Response:
    location = f"{caller.settings.root_path}{router.prefix}/{dataset_id}"
    description = await run_in_threadpool(caller.datasets.description, dataset_id)
    return json_response(description, 201, {"Location": location})


@router.get("", response_model_exclude_none=True)
def list_datasets(
    caller: Calling,
    limit: Limit = 50,
    cursor: Cursor = None,
    name: Annotated[
        str | None, Query(max_length=500, description="The whole name, in any letter case.")
    ] = None,
    label: Labels = None,
) -> DatasetPage:
    """Your datasets, newest first and without their columns."""
    found, following = caller.datasets.page(cursor, limit, name, checked_labels(label))
    return DatasetPage(datasets=found, next_cursor=following)


@router.get("/{id}", response_model=DatasetDescription)
def get_dataset(request: Request, caller: Calling, dataset_id: ReadId) -> Response:
    summary = caller.datasets.summary(caller.datasets.newest_id() if dataset_id == LATEST else dataset_id)
    if is_unchanged(request, headers := tagged(summary.to_json())):
        return Response(status_code=304, headers=headers)
    return json_response(caller.datasets.description(summary.id), headers=headers)


@router.get("/{id}/columns", response_model=ColumnPage)
async def list_columns(
    backend: Shared,
    caller: Calling,
    dataset_id: ReadId,
    search: Annotated[
        str | None, Query(max_length=500, description="A part of the name, in any letter case.")
    ] = None,
    region: Annotated[Region | None, Query(description="Such as `6` or `6:25000000-34000000`.")] = None,
    limit: Annotated[
        int, Query(ge=1, le=10 * COLUMNS_ON_PAGE, description="The most columns on a page.")
    ] = COLUMNS_ON_PAGE,
    cursor: Cursor = None,
) -> Response:
    """Describe a dataset's columns, a page at a time, or find some of them."""
    if dataset_id == LATEST:
        dataset_id = await run_in_threadpool(caller.datasets.newest_id)
    errand = partial(errands.columns, dataset_id, search, region, cursor, limit)
    return json_response(await backend.helpers.run(backend.helpers.drawing, caller.owner, errand))


@router.delete("/{id}", status_code=204)
def delete_dataset(caller: Calling, dataset_id: ExactId) -> None:
    """Remove a dataset for good. Results computed from it stay; unfinished jobs on it make this a 409."""
    caller.datasets.delete(dataset_id)
