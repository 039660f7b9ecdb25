"""Formats that are recognised but not read."""

from twolocus.engine.data.formats.archives import starts_with
from twolocus.engine.data.table import UploadedFile
from twolocus.engine.errors import InputError

WITH_PLINK = "Convert it with PLINK, to .bed or .pgen."
AS_TABLE = "Export its table as CSV."
AS_ZIP = "Unpack it, or use zip or gzip."
CALL_FIRST = "It holds no genotypes yet: call them first."

UNREAD: list[tuple[str, str, bytes | None, str]] = [
    ("a BGEN file", ".bgen .bgi", None, WITH_PLINK),
    ("an Oxford GEN or HAPS file", ".gen .haps .sample", None, WITH_PLINK),
    ("a transposed or long PLINK file", ".tped .tfam .lgen", None, WITH_PLINK),
    ("an EIGENSTRAT file", ".eigenstratgeno .ind", None, "Convert it with convertf, to PLINK's format."),
    ("a GDS file", ".gds", b"COREARRAY", "Export it as VCF."),
    ("a JoinMap or MapQTL file", ".loc .qua", None, "Read it with R/qtl, and save it with write.cross."),
    ("a MapMaker file", "", b"data type ", "Read it with R/qtl, and save it with write.cross."),
    ("an R data file", ".rds .rda .rdata", b"RDX", AS_TABLE),
    ("an SPSS file", ".sav .zsav", b"$FL2", AS_TABLE),
    ("a Stata file", ".dta", b"<stata_dta>", AS_TABLE),
    ("a SAS file", ".sas7bdat .xpt", b"HEADER RECORD*", AS_TABLE),
    ("a Parquet file", ".parquet", b"PAR1\x15", AS_TABLE),
    ("an Arrow file", ".feather .arrow", b"ARROW1\0", AS_TABLE),
    ("an HDF5 file", ".h5 .hdf5", b"\x89HDF", AS_TABLE),
    ("an SQLite database", ".sqlite", b"SQLite format 3", AS_TABLE),
    ("a PDF document", ".pdf", b"%PDF-", AS_TABLE),
    ("a Word or Numbers document", ".doc .docx .numbers", None, AS_TABLE),
    ("an HTML page", ".html .htm", b"<html", AS_TABLE),
    ("a TaqMan run file", ".eds", None, "Export its results as text."),
    ("an Illumina or Affymetrix array file", ".idat .gtc .cel .chp", b"IDAT\x03", CALL_FIRST),
    (
        "a file of sequences or alignments",
        ".bam .cram .sam .fa .fasta .fq .fastq .ab1",
        b"BAM\x01",
        CALL_FIRST,
    ),
    ("a tar archive", ".tar .tgz", None, AS_ZIP),
    ("a 7-Zip archive", ".7z", b"7z\xbc\xaf", AS_ZIP),
    ("a RAR archive", ".rar", b"Rar!\x1a", AS_ZIP),
]
"""What it is, its suffixes, its first bytes, and what to do."""


def refuse_if_unread(file: UploadedFile) -> None:
    for kind, suffixes, magic, advice in UNREAD:
        if file.suffix in suffixes.split() or (magic and starts_with(file, magic)):
            raise InputError(f"This is {kind}, which twolocus does not read. {advice}", file=file.name)
