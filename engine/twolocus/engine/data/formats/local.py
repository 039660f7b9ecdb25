"""`twolocus.read`: files on this machine, or DataFrames, as a dataset."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twolocus.engine.data.dataset import Dataset
from twolocus.engine.data.formats.archives import is_clutter
from twolocus.engine.data.formats.plink import COMPANIONS
from twolocus.engine.data.formats.reading import read_files
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import UploadedFile
from twolocus.engine.errors import validated

if TYPE_CHECKING:
    import pandas as pd


def read(*sources: "str | os.PathLike[str] | pd.DataFrame", **options: Any) -> Dataset:
    """Read files, folders of files or DataFrames as one dataset, joined by sample id.

    The formats are those of an upload, and so are the options: `name`, `sheet`, `id_column`, `ignore_ids`,
    `header_row`, `encoding` and `separator`. A PLINK .bed or .ped brings the rest of its set with it.
    """
    chosen, paths, tables = validated(UploadOptions, options), list[Path](), []
    for number, source in enumerate(sources, 1):
        if isinstance(source, str | os.PathLike):
            paths += _files_of(Path(source).expanduser())
        else:
            from twolocus.engine.data.formats.frames import read_frame

            tables.append(read_frame(source, f"DataFrame {number}" if len(sources) > 1 else "the DataFrame"))
    if paths or not tables:
        files = [UploadedFile(path.name, path) for path in dict.fromkeys(paths)]
        with tempfile.TemporaryDirectory(prefix="twolocus-") as scratch:
            tables = read_files(files, chosen, Path(scratch)) + tables
    return Dataset(tables, chosen)


def _files_of(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(inside for inside in path.iterdir() if inside.is_file() and not is_clutter(inside.name))
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    companions = map(path.with_suffix, COMPANIONS.get(path.suffix.lower(), ()))
    return [path, *filter(Path.is_file, companions)]
