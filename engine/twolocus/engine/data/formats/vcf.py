"""VCF and BCF, through htslib."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
from cyvcf2 import VCF
from cyvcf2.cyvcf2 import set_htslib_log_level

from twolocus.engine.arrays import Flags
from twolocus.engine.data.columns import Codes, Column
from twolocus.engine.data.formats.archives import starts_with
from twolocus.engine.data.formats.keeping import Keeping
from twolocus.engine.data.formats.markers import MarkerTable, called_column, marker_name, passes
from twolocus.engine.data.formats.vcf_text import NO_GENOTYPES, batches_of
from twolocus.engine.data.table import Table, UploadedFile
from twolocus.engine.errors import InputError, TooLargeError
from twolocus.engine.schema import ResultNote

BINARY_MAGIC = b"BCF\x02"


def read_vcf(file: UploadedFile, scratch: Path, *, keep_failed: bool, keeping: Keeping) -> Table:
    binary, dropped, has_calls = starts_with(file, BINARY_MAGIC), Counter[str](), False
    markers: MarkerTable | None = None
    set_htslib_log_level(0)
    for batch in [None] if binary else batches_of(file, keeping):
        part, row, path = "header", None, scratch / "tidied.vcf" if batch else file.path
        if batch:
            path.write_text("\n".join([*batch.lines, ""]), encoding="utf-8")
        try:
            with closing(VCF(str(path))) as reader:
                if not (size := len(reader.samples)):
                    raise InputError(NO_GENOTYPES, file=file.name)
                ids, part = Column.of("id", (normalize("NFC", each) for each in reader.samples)), "variant"
                markers = markers or MarkerTable(
                    Table(file.name, "bcf" if binary else "vcf", [ids], id_column="id")
                )
                for row, plain in batch.variants if batch else repeat((None, None)):  # noqa: B007
                    if plain:
                        markers.add(*plain)
                        has_calls = True
                    elif (variant := next(reader) if batch else next(reader, None)) is None:
                        break
                    elif keeping.wants(
                        name := marker_name(variant.ID, variant.CHROM, variant.POS),
                        variant.CHROM,
                        variant.POS,
                    ):
                        has_calls |= "GT" in variant.FORMAT
                        markers.add_column(_variant_column(name, variant, size, keep_failed, dropped))
        except (InputError, TooLargeError, MemoryError):
            raise
        except Exception:  # cyvcf2 raises nothing more specific.
            message = f"This {part} is not valid VCF with uniquely named samples."
            raise InputError(message, file=file.name, row=row) from None
    assert markers, "Even a file without variants has one batch"
    table = markers.whole()
    if not table.markers and len(table.columns) == 1:
        if keeping.everything:
            raise InputError(NO_GENOTYPES, file=file.name)
        return table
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
    return replace(table, notes=notes)


def _variant_column(
    name: str, variant: Any, samples: int, keep_failed: bool, dropped: Counter[str]
) -> Column:
    # One column for each allele of the widest call, then the phase.
    calls = variant.genotype.array()[:, :-1] if "GT" in variant.FORMAT else np.full((samples, 2), -1)
    for why, failing in () if keep_failed else _failures(variant, calls):
        dropped[why] += int((failing & (calls[:, 0] >= 0)).sum())
        calls[failing] = -1
    column = called_column(name, calls, [variant.REF, *(variant.ALT or ["."])], variant.CHROM)
    blank = np.array([not label for label in column.labels]).take(column.codes)
    dropped["that are partial or not diploid"] += int((calls[blank] >= 0).any(axis=1).sum())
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
