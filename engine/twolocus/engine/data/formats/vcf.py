"""VCF and BCF, through htslib."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from cyvcf2 import VCF
from cyvcf2.cyvcf2 import set_htslib_log_level

from twolocus.engine.arrays import Flags
from twolocus.engine.data.formats.archives import starts_with
from twolocus.engine.data.formats.markers import called_column, marker_name, passes
from twolocus.engine.data.formats.text import read_lines
from twolocus.engine.data.table import Codes, Column, Table, UploadedFile, require_size
from twolocus.engine.errors import InputError
from twolocus.engine.schema import ResultNote

MAGIC, BINARY_MAGIC = b"##fileformat=VCF", b"BCF\x02"
NO_GENOTYPES = "There are no genotypes: a VCF needs samples, variants and tabs."
DEPTH_FIELDS = "".join(
    f'##FORMAT=<ID={name},Number={number},Type=Integer,Description="Depth">\n'
    for name, number in (("DP", 1), ("AD", "."))
)
"""Htslib reads an undeclared field as text, and ignores a second declaration."""


def read_vcf(file: UploadedFile, scratch: Path, *, keep_failed: bool) -> Table:
    binary, tidied = starts_with(file, BINARY_MAGIC), scratch / "tidied.vcf"
    rows = [] if binary else _tidy(file, tidied)
    columns, dropped, has_calls = list[Column](), Counter[str](), False
    set_htslib_log_level(0)
    try:
        reader = VCF(str(file.path if binary else tidied))
        columns.append(Column.of("id", reader.samples))
        for variant in reader:
            require_size(file.name, len(reader.samples), len(columns))
            has_calls |= "GT" in variant.FORMAT
            columns.append(_variant_column(variant, len(reader.samples), keep_failed, dropped))
        if len(columns) <= len(rows):
            raise ValueError
    except InputError:
        raise
    except Exception:  # cyvcf2 raises nothing more specific.
        message = f"This {'variant' if columns else 'header'} is not valid VCF with uniquely named samples."
        raise InputError(
            message, file=file.name, row=rows[len(columns) - 1] if columns and rows else None
        ) from None
    if len(columns) == 1 or not reader.samples:
        raise InputError(NO_GENOTYPES, file=file.name)
    if not has_calls:
        raise InputError(
            "No variant has genotypes (GT). Make hard calls of its dosages first, as PLINK 2 can.",
            file=file.name,
        )
    counts = "; ".join(f"{count:,} {why}" for why, count in dropped.items() if count)
    keep = " To keep those that failed or have no reads, upload with keep_failed_calls." * (not keep_failed)
    notes = [
        ResultNote("dropped_calls", f"{file.name}: some calls are read as missing: {counts}.{keep}")
    ] * bool(counts)
    return Table(file.name, "bcf" if binary else "vcf", columns, id_column="id", notes=notes)


def _tidy(file: UploadedFile, copy: Path) -> list[int]:
    """Copy without padding, and list the variants' rows. Htslib would cut a short row off with only a warning."""
    rows: list[int] = []
    fields = 0
    with copy.open("w", encoding="utf-8") as target:
        for number, padded in enumerate(read_lines(file), 1):
            if not (line := padded.strip()):
                continue
            if line.startswith("#"):
                fields = line.count("\t") + 1
                target.write(DEPTH_FIELDS * line.startswith("#CHROM") + line + "\n")
                continue
            if fields < 10:
                break
            if (found := line.count("\t") + 1) != fields:
                message = f"This row has {found} tab-separated fields and the header has {fields}."
                raise InputError(message, file=file.name, row=number)
            # From version 4.4, a call may open with its phase.
            target.write(
                re.sub(r"\t[|/]", "\t", line) + "\n" if "\t|" in line or "\t/" in line else line + "\n"
            )
            rows.append(number)
            require_size(file.name, fields - 9, len(rows))
    if not rows:
        raise InputError(NO_GENOTYPES, file=file.name)
    return rows


def _variant_column(variant: Any, samples: int, keep_failed: bool, dropped: Counter[str]) -> Column:
    # One column for each allele of the widest call, then the phase.
    calls = variant.genotype.array()[:, :-1] if "GT" in variant.FORMAT else np.full((samples, 2), -1)
    for why, failing in () if keep_failed else _failures(variant, calls):
        dropped[why] += int((failing & (calls[:, 0] >= 0)).sum())
        calls[failing] = -1
    name = marker_name(variant.ID, variant.CHROM, variant.POS)
    column = called_column(name, calls, [variant.REF, *(variant.ALT or ["."])], variant.CHROM)
    blank = np.array([not label for label in column.labels])[column.codes]
    dropped["that are partial or not diploid"] += int((blank & (calls >= 0).any(axis=1)).sum())
    return column.placed(str(variant.POS))


def _failures(variant: Any, calls: Codes) -> Iterator[tuple[str, Flags]]:
    fields = variant.FORMAT
    if not passes(variant.FILTER):
        yield "at variants that fail FILTER", np.ones(len(calls), np.bool_)
    if "FT" in fields:
        yield "that fail FT", np.array([not passes(filters) for filters in variant.format("FT").tolist()])
    # GATK and GLnexus write a sample without reads as homozygous for the reference. An absent depth is negative.
    depths = [variant.format(name) for name in ("DP", "AD") if name in fields]
    if depths := [each.max(axis=1) for each in depths if each is not None and each.dtype.kind in "if"]:
        depth = np.where(depths[0] >= 0, depths[0], depths[-1])
        yield "of the reference with no reads", (depth == 0) & (calls.max(axis=1) == 0)
