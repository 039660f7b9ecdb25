"""One small study, and reading files as the service does but in this process."""

import tempfile
from pathlib import Path

import numpy as np
import zstandard

from twolocus.workers.errors import RefusalError
from twolocus.engine.data.loading import load_observations
from twolocus.engine.data.request import ObservedRequest, WithCovariates
from twolocus.engine.data.dataset import Dataset
from twolocus.engine.data.description import DatasetDetails
from twolocus.engine.data.options import UploadOptions
from twolocus.engine.data.table import UploadedFile
from twolocus.engine.data.formats.reading import read_upload

_rng = np.random.default_rng(1)
IDS = [f"s{i:02}" for i in range(24)]
A, B = (_rng.permutation(np.arange(24) % 3).tolist() for _ in range(2))
Y = _rng.normal(10, 3, 24).round(2).tolist()
STUDY = list(zip(IDS, A, B, Y, strict=True))
COLUMNS = {"a": {"column": "snp1"}, "b": {"column": "snp2"}, "trait": {"column": "y", "type": "quantitative"}}


class Request(WithCovariates, ObservedRequest):
    pass


def rows(a=("AA", "AG", "GG"), b=("CC", "CT", "TT")):
    return [["id", "snp1", "snp2", "y"], *([i, a[x], b[z], str(y)] for i, x, z, y in STUDY)]


def text(table, separator=",", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in table)


def upload(files, **options):
    with tempfile.TemporaryDirectory() as directory:
        saved = [UploadedFile(name, Path(directory) / str(number)) for number, name in enumerate(files)]
        for file, content in zip(saved, files.values(), strict=True):
            file.path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_upload(saved, UploadOptions(**options), Path(directory))


def details(packed):
    return DatasetDetails.model_validate_json(zstandard.decompress(packed.blocks["details"]))


def observe(packed=None, diallelic=False, **request):
    dataset = packed and Dataset("", packed.blocks.__getitem__)
    body = Request.model_validate(COLUMNS | {"dataset_id": "x"} | request if packed else request)
    return load_observations(body, dataset, trait_types=("binary", "quantitative"), diallelic=diallelic)


def is_the_study(data):
    found = zip(*(locus.codes.tolist() for locus in data.loci), data.values.tolist(), strict=True)
    return sorted(found) == sorted(row[1:] for row in STUDY) and data.account.excluded_count == 0


def refusal(action, *arguments, **options):
    try:
        action(*arguments, **options)
    except RefusalError as error:
        return error.problem().detail
    raise AssertionError("This should have been refused")
