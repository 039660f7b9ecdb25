"""VCF, through htslib."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from cyvcf2 import VCF

from twolocus.engine.data.formats.delimited import read_lines
from twolocus.engine.data.formats.markers import NO_CALL, diallelic_column, marker_name, named_chromosomes
from twolocus.engine.data.table import Column, Table, UploadedFile, require_size
from twolocus.engine.errors import InputError

MAGIC = b"##fileformat=VCF"


def read_vcf(file: UploadedFile, scratch: Path) -> Table:
    tidied = scratch / "tidied.vcf"
    variant_rows = _tidy(file, tidied)
    columns: list[Column] = []
    row = None
    try:
        reader = VCF(str(tidied))
        columns.append(Column.of("id", reader.samples))
        for row in variant_rows:  # noqa: B007
            columns.append(_variant_column(next(reader)))
    except Exception:  # cyvcf2 raises nothing more specific.
        message = f"This {'variant' if row else 'header'} is not valid VCF with genotypes (GT) of uniquely named samples."
        raise InputError(message, file=file.name, row=row) from None
    chromosomes = named_chromosomes([column.chromosome or "" for column in columns])
    columns = [
        replace(column, chromosome=name or None) for column, name in zip(columns, chromosomes, strict=True)
    ]
    return Table(file.name, "vcf", columns, id_column="id")


def _tidy(file: UploadedFile, copy: Path) -> list[int]:
    """Copy without padding, and list the variants' rows. Htslib would cut a short row off with only a warning."""
    rows: list[int] = []
    fields = 0
    with copy.open("w", encoding="utf-8") as target:
        for number, padded in enumerate(read_lines(file), 1):
            if not (line := padded.strip()):
                continue
            target.write(line + "\n")
            if line.startswith("#"):
                fields = line.count("\t") + 1
            else:
                if fields < 10:
                    break
                if (found := line.count("\t") + 1) != fields:
                    message = f"This row has {found} tab-separated fields and the header has {fields}."
                    raise InputError(message, file=file.name, row=number)
                rows.append(number)
                require_size(file.name, fields - 9, len(rows))
    if not rows:
        raise InputError("There are no genotypes: a VCF needs samples, variants and tabs.", file=file.name)
    return rows


def _variant_column(variant: Any) -> Column:
    name = marker_name(variant.ID, variant.CHROM, variant.POS)
    alleles = [variant.REF, *(variant.ALT or ["."])]
    # One column for each allele of the widest call, then the phase. No-calls and absent alleles are negative.
    calls = variant.genotype.array()[:, :-1]
    if calls.max() >= len(alleles):
        raise ValueError
    if calls.shape[1] == 1:
        calls = np.column_stack([calls, np.full(len(calls), -1)])
    low, high = np.minimum(calls[:, 0], calls[:, 1]), np.maximum(calls[:, 0], calls[:, 1])
    diploid = (low >= 0) & (calls[:, 2:] == -2).all(axis=1)
    seen = [0, 1] if len(alleles) == 2 else np.unique(calls[diploid, :2]).tolist()
    if len(seen) <= 2:
        first, second = seen if len(seen) == 2 else (0, max(1, *seen, 0))
        copies = np.where(diploid, (low == second).astype(np.uint8) + (high == second), NO_CALL)
        return diallelic_column(name, copies, (alleles[first], alleles[second]), variant.CHROM)
    texts = (
        f"{alleles[i]}/{alleles[j]}" if called else ""
        for i, j, called in zip(low, high, diploid, strict=True)
    )
    return replace(Column.of(name, texts), chromosome=variant.CHROM)
