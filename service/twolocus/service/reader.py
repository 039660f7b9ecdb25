"""Reading an upload in a process of its own. That process imports this module, and so no analysis."""

import os
import resource
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from twolocus.engine import limits
from twolocus.engine.data.dataset import Dataset
from twolocus.engine.data.formats.reading import read_files
from twolocus.engine.data.request import UploadOptions
from twolocus.engine.data.table import UploadedFile
from twolocus.engine.errors import TooLargeError
from twolocus.workers.errors import REFUSALS, Problem, problem_of
from twolocus.workers.store.blocks import PackedDataset

OUT_OF_MEMORY = TooLargeError(
    f"Reading this upload needs over {limits.READER_MEMORY_BYTES >> 30} GiB, the limit."
)


def read_in_own_process(
    files: list[UploadedFile], options: UploadOptions, scratch: Path
) -> PackedDataset | Problem:
    """The entry point of a reader process, whose memory it caps for good."""
    # Nobody reads this process's errors, so htslib's warnings would fill the pipe and block it.
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    with suppress(ValueError):  # A lower cap is already in force.
        resource.setrlimit(resource.RLIMIT_DATA, (limits.READER_MEMORY_BYTES, limits.READER_MEMORY_BYTES))
    pa.set_memory_pool(
        pa.system_memory_pool()
    )  # Arrow's own asks for huge pages, which are slow to touch once.
    try:
        return PackedDataset.of(Dataset(read_files(files, options, scratch), options))
    except MemoryError:
        return problem_of(OUT_OF_MEMORY)
    except REFUSALS as error:
        return problem_of(error)
