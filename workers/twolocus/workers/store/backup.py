"""Backups: a zip file with each job and dataset read in one piece. Unfinished jobs start over when restored."""

import json
import os
import tempfile
import zipfile
import zlib
from collections import Counter, defaultdict
from pathlib import Path
from typing import IO, Any

from twolocus.workers.errors import RefusalError, StartError
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import key
from twolocus.workers.store.datasets import DatasetStore
from twolocus.workers.store.disk import UNLIMITED
from twolocus.workers.store.opening import FORMAT, dataset_ids, job_ids
from twolocus.workers.store.script import operate
from twolocus.workers.store.space import require_room

DOCUMENTS = ("request", "result")


def write_backup(redis: Any, path: Path) -> tuple[int, int]:
    """The numbers of jobs and of datasets written. The file appears only once it is whole."""
    try:
        if path.exists():
            raise StartError(f"{path} exists already. Choose another name.")
        with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
            (partial := Path(folder) / "partial").touch(0o600)
            with partial.open("wb") as stream:
                counts = _save(redis, stream)
                stream.flush()
                os.fsync(stream)
            partial.rename(path)
    except OSError as error:
        raise StartError(f"Cannot write {path}: {error.strerror}.") from None
    return counts


def _save(redis: Any, stream: IO[bytes]) -> tuple[int, int]:
    with zipfile.ZipFile(stream, "w") as archive:
        # Jobs first, so that every dataset an unfinished one needs is still there afterwards.
        numbers = {job_id: _save_job(redis, archive, job_id) for job_id in job_ids(redis)}
        jobs = sorted(filter(numbers.get, numbers), key=numbers.__getitem__)
        datasets = [i for i in dataset_ids(redis) if _save_dataset(redis, archive, i)]
        number = int(redis.get(key("format")) or FORMAT)
        archive.writestr("manifest.json", json.dumps({"format": number, "jobs": jobs, "datasets": datasets}))
    return len(jobs), len(datasets)


def _save_job(redis: Any, archive: zipfile.ZipFile, job_id: str) -> int:
    """Its place in the order of jobs, or 0 if it was deleted meanwhile."""
    reading = (
        redis.pipeline().hgetall(key("job", job_id)).mget(key("job", job_id, name) for name in DOCUMENTS)
    )
    record, documents, kept = reading.hkeys(key("job", job_id, "kept")).execute()
    _save_fields(redis, archive, key("job", job_id, "kept"), kept, f"jobs/{job_id}/kept")
    if not record or not redis.exists(key("job", job_id)):
        return 0
    _save_record(archive, f"jobs/{job_id}", record)
    for name, document in zip(DOCUMENTS, documents, strict=True):
        if document:
            archive.writestr(f"jobs/{job_id}/{name}", document)
    return int(record[b"number"])


def _save_dataset(redis: Any, archive: zipfile.ZipFile, dataset_id: str) -> bool:
    blocks = key("dataset", dataset_id, "blocks")
    _save_fields(redis, archive, blocks, redis.hkeys(blocks), f"datasets/{dataset_id}")
    # A dataset never changes, so if it is still there, its blocks were whole.
    if record := redis.hgetall(key("dataset", dataset_id)):
        _save_record(archive, f"datasets/{dataset_id}", record)
    return bool(record)


def _save_fields(redis: Any, archive: zipfile.ZipFile, of: str, fields: list[bytes], folder: str) -> None:
    for field in fields:
        archive.writestr(f"{folder}/{field.decode()}", redis.hget(of, field) or b"")


def _save_record(archive: zipfile.ZipFile, folder: str, record: dict[bytes, bytes]) -> None:
    archive.writestr(
        f"{folder}.json", json.dumps({name.decode(): value.decode() for name, value in record.items()})
    )


def read_backup(redis: Any, settings: Settings, path: Path) -> tuple[int, int]:
    """The numbers of jobs and of datasets added."""
    try:
        archive = zipfile.ZipFile(path)
        manifest = json.loads(archive.read("manifest.json"))
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged} is damaged")
    except (zipfile.BadZipFile, KeyError, ValueError, OSError, zlib.error) as error:
        raise StartError(f"{path} is not a whole twolocus backup: {error}") from None
    if manifest.get("format") not in range(1, FORMAT + 1):
        raise StartError(f"{path} has format {manifest.get('format')}, and this release reads {FORMAT}.")
    members = defaultdict(list)
    for member in archive.namelist():
        folder, _, name = member.rpartition("/")
        members[folder].append(name)

    with archive:
        datasets = [i for i in manifest["datasets"] if not redis.exists(key("dataset", i))]
        jobs = [i for i in manifest["jobs"] if not redis.exists(key("job", i))]
        _require_room(
            redis, settings, archive, {f"datasets/{i}" for i in datasets} | {f"jobs/{i}" for i in jobs}
        )
        for folder in (f"datasets/{dataset_id}" for dataset_id in datasets):
            record = json.loads(archive.read(f"{folder}.json"))
            if "idempotency" in record and redis.exists(record["idempotency"]):
                del record["idempotency"]
            blocks = ((name, archive.read(f"{folder}/{name}")) for name in members[folder])
            DatasetStore(redis, settings, record["owner"]).write(record, blocks)
        for job_id in jobs:
            for index in members[f"jobs/{job_id}/kept"]:
                redis.hset(key("job", job_id, "kept"), index, archive.read(f"jobs/{job_id}/kept/{index}"))
            writing = redis.pipeline()
            for name in members[f"jobs/{job_id}"]:
                writing.set(key("job", job_id, name), archive.read(f"jobs/{job_id}/{name}"))
            operate(writing, "restore", job_id, archive.read(f"jobs/{job_id}.json")).execute()
    return len(jobs), len(datasets)


def _require_room(redis: Any, settings: Settings, archive: zipfile.ZipFile, folders: set[str]) -> None:
    """Before anything is written, so that a refusal leaves the store as it was."""
    sizes, shares = Counter[str](), Counter[str]()
    for member in archive.infolist():
        sizes["/".join(member.filename.removesuffix(".json").split("/")[:2])] += member.file_size
    for folder in folders:
        record = json.loads(archive.read(f"{folder}.json"))
        shares[record["owner"]] += max(sizes[folder], int(record.get("stored_bytes", 0)))
    try:
        if shares:
            require_room(
                redis, settings.model_copy(update={"max_size_per_key": UNLIMITED}), "", shares.total()
            )
        for owner, size in shares.items():
            require_room(redis, settings, owner, size)
    except RefusalError as error:
        raise StartError(f"Nothing was restored. {error}") from None
