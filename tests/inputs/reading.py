"""One small study, and reading files as a user of the library does."""

import tempfile
from pathlib import Path

import numpy as np

import twolocus as tl
from twolocus.engine.data.loading import Loader
from twolocus.engine.data.observations import load_observations
from twolocus.engine.data.request import ObservedRequest, WithCovariates
from twolocus.engine.errors import validated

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
        paths = [Path(directory) / name for name in files]
        for path, content in zip(paths, files.values(), strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tl.read(*paths, **options)


def observe(dataset=None, diallelic=False, **request):
    body = validated(Request, COLUMNS | {"dataset_id": dataset.id} | request if dataset else request)
    return load_observations(
        body, Loader(body, dataset), trait_types=("binary", "quantitative"), diallelic=diallelic
    )


def is_the_study(data):
    found = zip(*(locus.codes.tolist() for locus in data.loci), data.values.tolist(), strict=True)
    return sorted(found) == sorted(row[1:] for row in STUDY) and data.account.excluded_count == 0


def refusal(action, *arguments, **options):
    try:
        action(*arguments, **options)
    except (tl.InputError, tl.TooLargeError) as error:
        return str(error)
    raise AssertionError("This should have been refused")
