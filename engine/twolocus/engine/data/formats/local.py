"""`twolocus.read`: files on this machine, or DataFrames, as a dataset."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twolocus.engine.data.dataset import Dataset
from twolocus.engine.data.formats.archives import is_clutter
from twolocus.engine.data.formats.plink import COMPANIONS
from twolocus.engine.data.formats.reading import read_files, reshaped
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import UploadedFile
from twolocus.engine.errors import validated

if TYPE_CHECKING:
    import pandas as pd


def read(*sources: "str | os.PathLike[str] | pd.DataFrame", **options: Any) -> Dataset:
    """Read files, folders of files or DataFrames as one dataset, joined by sample id.

    The formats are those of an upload, and so are the options, such as `sheet`, `id_column` and `species`.
    A PLINK .bed, .pgen or .ped brings the rest of its set with it.
    """
    chosen, paths, tables = validated(UploadOptions, options), list[Path](), []
    for number, source in enumerate(sources, 1):
        if isinstance(source, str | os.PathLike):
            paths += _files_of(Path(source).expanduser())
        else:
            from twolocus.engine.data.formats.frames import read_frame

            name = f"DataFrame {number}" if len(sources) > 1 else "the DataFrame"
            tables.append(reshaped(read_frame(source, name), chosen))
    files = [
        UploadedFile(path.name, path, folder=str(path.parent.resolve())) for path in dict.fromkeys(paths)
    ]
    with tempfile.TemporaryDirectory(prefix="twolocus-") as scratch:
        return Dataset(read_files(files, chosen, Path(scratch), tables), chosen)


def _files_of(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(
            inside
            for inside in path.rglob("*")
            if inside.is_file() and not any(map(is_clutter, inside.relative_to(path).parts))
        )
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    found = (
        [path.with_suffix(suffix + packing) for suffix in suffixes for packing in ("", ".zst", ".gz")]
        for suffixes in COMPANIONS.get(path.suffix.lower(), ())
    )
    return [path, *(each for options in found for each in list(filter(Path.is_file, options))[:1])]
