"""The text of a VCF, in batches. Variants that hold nothing but plain calls are read here, and the rest is tidied for htslib."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from twolocus.engine import limits
from twolocus.engine.arrays import Octets
from twolocus.engine.bitsets import UNCALLED
from twolocus.engine.data.blocks import Variant
from twolocus.engine.data.columns import map_numbers
from twolocus.engine.data.formats.keeping import Keeping
from twolocus.engine.data.formats.markers import marker_name, passes
from twolocus.engine.data.formats.text import read_lines, with_encoding
from twolocus.engine.data.table import UploadedFile
from twolocus.engine.errors import InputError, TooLargeError

NO_GENOTYPES = "There are no genotypes: a VCF needs samples, variants and tabs."
BATCH_CHARACTERS = 2**25
OPENING_PHASE = re.compile(r"\t[|/]")
DEPTH_FIELDS = "".join(
    f'##FORMAT=<ID={name},Number={number},Type=Integer,Description="Depth">\n'
    for name, number in (("DP", 1), ("AD", "."))
)
"""Htslib reads an undeclared field as text, and ignores a second declaration."""
UNPHASED, PHASED, NO_CALL, ALLELE_BITS = np.frombuffer(b"0/0\t0|0\t./.\t\1\0\1\0", "<u4")


@dataclass
class Batch:
    lines: list[str]
    """The header, and the variants for htslib."""
    variants: list[tuple[int, tuple[Variant, Octets] | None]] = field(default_factory=list)
    """Each one's row and, unless it is among the lines, its calls."""
    size: int = 0


def batches_of(file: UploadedFile, keeping: Keeping) -> Iterator[Batch]:
    """There is at least one. Htslib would cut a short row off with only a warning."""
    header, batch, fields, besides = list[str](), Batch([]), 0, 0
    for number, padded in enumerate(read_lines(with_encoding(file, most_bytes=BATCH_CHARACTERS)), 1):
        if not (line := padded.strip()) or line.startswith("#"):
            if (besides := besides + len(padded) + 10) > limits.VCF_HEADER_CHARACTERS:
                most = f"{limits.VCF_HEADER_CHARACTERS:,} characters"
                raise TooLargeError(f"{file.name} has over {most} besides its variants, the limit.")
            if not line.startswith("#CHROM"):
                header += [line] * bool(line and not fields)
            elif not fields:
                header += [DEPTH_FIELDS + line]
                batch, fields = Batch(header.copy()), line.count("\t") + 1
            elif DEPTH_FIELDS + line != header[-1]:
                message = "This second header has other samples. Upload each VCF as a file of its own."
                raise InputError(message, file=file.name, row=number)
            continue
        if fields < 10:
            break
        parts = line.split("\t", 9)
        copies = _plain_calls(parts, fields - 9)
        if copies is None and (found := line.count("\t") + 1) != fields:
            message = f"This row has {found} tab-separated fields and the header has {fields}."
            raise InputError(message, file=file.name, row=number)
        chromosome, position, identifier, first, second = parts[:5]
        name, place = marker_name(identifier, chromosome, position), map_numbers(position, None)
        if not keeping.wants(name, chromosome, place[0]):
            continue
        if copies is None:
            # From version 4.4, a call may open with its phase.
            batch.lines.append(OPENING_PHASE.sub("\t", line) if "\t|" in line or "\t/" in line else line)
        variant = Variant(name, sys.intern(chromosome), *place, first, second)
        batch.variants.append((number, None if copies is None else (variant, copies)))
        batch.size += len(line)
        if batch.size > BATCH_CHARACTERS:
            yield batch
            batch = Batch(header.copy())
    if fields < 10:
        raise InputError(NO_GENOTYPES, file=file.name)
    yield batch


def _plain_calls(parts: list[str], samples: int) -> Octets | None:
    """Those of an array: one other allele, and nothing but whole diploid calls, each of four characters with its tab."""
    if len(parts) < 10 or parts[8] != "GT" or len(parts[9]) != 4 * samples - 1 or not parts[9].isascii():
        return None
    if not (parts[1].isdecimal() and parts[3].isalpha() and parts[4].isalpha() and passes(parts[6])):
        return None
    calls = np.frombuffer(f"{parts[9]}\t".encode(), "<u4")
    frames, uncalled = calls & ~ALLELE_BITS, calls == NO_CALL
    if not (uncalled | (frames == UNPHASED) | (frames == PHASED)).all():
        return None
    copies = (calls.astype(np.uint8) & 1) + ((calls >> 16).astype(np.uint8) & 1)
    return np.asarray(copies | uncalled.view(np.uint8) * np.uint8(UNCALLED))
