"""Runs acceptance cases through `import twolocus`, in place of HTTP: python_cases.py CHECKER CASE..."""

import runpy
import sys
import tempfile
from pathlib import Path

import twolocus as tl
from twolocus.engine.registry import ANALYSES

FUNCTIONS = {f"/v1/{analysis.route}": getattr(tl, analysis.name) for analysis in ANALYSES}


def upload(_, files):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        try:
            return 201, {"id": tl.read(*(Path(folder, name) for name in files))}
        except tl.InputError as error:
            return 422, {"detail": str(error)}


def analyse(_, route, request):
    try:
        return FUNCTIONS[route](request.pop("dataset_id", None), **request).to_dict(), None
    except tl.InputError as error:
        return None, {"http": 422, "detail": str(error)}


run = runpy.run_path(sys.argv[1])["run"]
run.__globals__.update(upload=upload, analyse=analyse)
sys.exit(run("", sys.argv[2:]))
