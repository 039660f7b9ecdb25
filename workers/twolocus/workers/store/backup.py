"""Backups: a zip file with each job and dataset read in one piece. Unfinished jobs start over when restored."""

import json
import os
import zipfile
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

from twolocus.engine.data.description import DatasetSummary
from twolocus.workers.errors import StartError
from twolocus.workers.settings import Settings
from twolocus.workers.store.connection import FORMAT, key
from twolocus.workers.store.datasets import UPLOADED, DatasetStore
from twolocus.workers.store.jobs import SCRIPT

DOCUMENTS = ("request", "result")


def write_backup(redis: Any, path: Path) -> tuple[int, int]:
    """The numbers of jobs and of datasets written."""
    try:
        stream = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
    except OSError as error:
        raise StartError(f"Cannot write {path}: {error.strerror}.") from None
    with stream:
        with zipfile.ZipFile(stream, "w") as archive:
            # Jobs first, so that every dataset an unfinished one needs is still there afterwards.
            found = {
                name.decode().split(":")[2] for name in redis.scan_iter(key("job", "*", "request"), 1000)
            }
            numbers = {job_id: _save_job(redis, archive, job_id) for job_id in found}
            jobs = sorted(filter(numbers.get, numbers), key=numbers.__getitem__)
            datasets = [
                i
                for i in map(bytes.decode, redis.zrange(UPLOADED, 0, -1))
                if _save_dataset(redis, archive, i)
            ]
            # Written last, so a backup that was cut short cannot pass for a whole one.
            archive.writestr(
                "manifest.json", json.dumps({"format": FORMAT, "jobs": jobs, "datasets": datasets})
            )
        stream.flush()
        os.fsync(stream)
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
    if manifest.get("format") != FORMAT:
        raise StartError(f"{path} has format {manifest.get('format')}, and this release reads {FORMAT}.")
    members = defaultdict(list)
    for member in archive.namelist():
        folder, _, name = member.rpartition("/")
        members[folder].append(name)

    with archive:
        datasets = [i for i in manifest["datasets"] if not redis.exists(key("dataset", i))]
        for folder in (f"datasets/{dataset_id}" for dataset_id in datasets):
            record = json.loads(archive.read(f"{folder}.json"))
            blocks = ((name, archive.read(f"{folder}/{name}")) for name in members[folder])
            DatasetStore(redis, settings, record["owner"]).write(
                DatasetSummary.model_validate_json(record["summary"]), blocks
            )
        jobs = [i for i in manifest["jobs"] if not redis.exists(key("job", i))]
        script = redis.register_script(SCRIPT)
        for job_id in jobs:
            for index in members[f"jobs/{job_id}/kept"]:
                redis.hset(key("job", job_id, "kept"), index, archive.read(f"jobs/{job_id}/kept/{index}"))
            writing = redis.pipeline()
            for name in members[f"jobs/{job_id}"]:
                writing.set(key("job", job_id, name), archive.read(f"jobs/{job_id}/{name}"))
            script(args=["restore", job_id, archive.read(f"jobs/{job_id}.json")], client=writing)
            writing.execute()
    return len(jobs), len(datasets)
