"""A request's body: the API only receives it, and a helper parses it."""

import hashlib
import json
import re
import shutil
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import anyio
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from twolocus.engine import limits
from twolocus.engine.data.formats.archives import base_name, folder_of
from twolocus.engine.data.table import UploadedFile
from twolocus.engine.errors import InputError, TooLargeError, validated
from twolocus.engine.schema import RequestModel
from twolocus.service.scratch import scratch_folder
from twolocus.workers.errors import DiskFullError
from twolocus.workers.store.disk import MARGIN, free_bytes

MOST_BYTES_IN_MEMORY = 2**16
LISTS = "markers", "regions", "label"
"""Parameters and fields of a form that may be repeated. In a form they may also be files."""
JSON_TYPE = re.compile(r"application/([^;]+\+)?json\s*(;.*)?", re.IGNORECASE)

Model = TypeVar("Model", bound=RequestModel)


@dataclass(frozen=True)
class JsonBody:
    content: bytes | Path
    size: int
    digest: str

    def parsed(self, kind: type[Model]) -> Model:
        try:
            fields = json.loads(self.content.read_bytes() if isinstance(self.content, Path) else self.content)
        except json.JSONDecodeError as error:
            raise InputError(f"The body is not valid JSON: {error.msg} at character {error.pos}.") from None
        except RecursionError:
            raise InputError("The JSON is nested far deeper than any request is.") from None
        except ValueError:
            raise InputError(
                "The body is not JSON in UTF-8, or has a number of thousands of digits."
            ) from None
        if not isinstance(fields, dict):
            raise InputError("The body must be a JSON object.", "")
        return validated(kind, fields)


def described(kind: type[RequestModel], examples: dict[str, Any]) -> dict[str, Any]:
    """For a route's `openapi_extra`. FastAPI would parse a body that it knew of; `specification` fills in the schema."""
    shown = {title: {"summary": title, "value": body} for title, body in examples.items()}
    content = {"schema": {"$ref": f"#/components/schemas/{kind.__name__}"}, "examples": shown}
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


@asynccontextmanager
async def json_body(request: Request) -> AsyncIterator[JsonBody]:
    if not is_json(request):
        raise InputError("Send the body as JSON, with the header Content-Type: application/json.")
    blocks, start = request.stream(), b""
    async for block in blocks:
        if len(start := start + block) > MOST_BYTES_IN_MEMORY:
            break
    with ExitStack() as stack:
        if len(start) <= MOST_BYTES_IN_MEMORY:
            yield JsonBody(start, len(start), hashlib.sha256(start).hexdigest())
        else:
            path = stack.enter_context(scratch_folder()) / "body"
            await _save(start, blocks, path)
            yield JsonBody(path, path.stat().st_size, await run_in_threadpool(file_digest, path))


def is_json(request: Request) -> bool:
    return bool(JSON_TYPE.fullmatch(request.headers.get("content-type", "")))


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


async def uploaded(request: Request, scratch: Path) -> tuple[list[UploadedFile], dict[str, str]]:
    """The files, and the form's other fields. Files are saved under numbers; their own names never touch the disk."""
    # A form's files are written twice, and the store may share their disk. Past the limit, the gate's 413 is due.
    announced = int(request.headers.get("content-length", 0))
    if announced <= limits.UPLOAD_BYTES and free_bytes(scratch) < 2 * announced + MARGIN:
        raise DiskFullError("The disk that the service keeps temporary files on has no room for this upload.")
    if is_json(request):
        await _save(b"", request.stream(), scratch / "0")
        return [UploadedFile("records.json", scratch / "0")], {}
    files, fields = [], dict[str, str]()
    try:
        async with request.form(max_files=limits.FILES) as form:
            for number, (field, value) in enumerate(form.multi_items()):
                if isinstance(value, UploadFile) and field == "files":
                    name = value.filename or ""
                    files.append(UploadedFile(base_name(name), scratch / str(number), folder=folder_of(name)))
                    with files[-1].path.open("wb") as saved:
                        await run_in_threadpool(shutil.copyfileobj, value.file, saved)
                elif field in LISTS:
                    text = (
                        (await value.read(limits.JSON_BYTES)).decode("utf-8-sig", "replace")
                        if isinstance(value, UploadFile)
                        else value
                    )
                    fields[field] = f"{fields.get(field, '')}\n{text}".strip()
                else:
                    fields[field] = str(value)
    except HTTPException as error:
        if error.detail.startswith("Too many files"):
            raise TooLargeError(f"The upload has over {limits.FILES} files, the limit.") from None
        raise
    if not files:
        raise InputError("Send multipart/form-data with one or more `files`, or JSON records.", "/files")
    return files, fields


async def _save(start: bytes, rest: AsyncIterator[bytes], path: Path) -> None:
    async with await anyio.open_file(path, "wb") as target:
        await target.write(start)
        async for block in rest:
            await target.write(block)
