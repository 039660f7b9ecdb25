"""The .bed and VCF readers must agree on every call of one study: compare_readers.py STEM"""

import sys
import tempfile
from pathlib import Path

from twolocus.engine.data.dataset import Dataset
from twolocus.engine.data.options import UploadOptions
from twolocus.engine.data.table import UploadedFile
from twolocus.engine.data.formats.reading import read_upload


def calls(*suffixes: str) -> dict[tuple[str, str], list[str]]:
    with tempfile.TemporaryDirectory() as scratch:
        files = [UploadedFile(f"study{suffix}", Path(sys.argv[1] + suffix)) for suffix in suffixes]
        dataset = Dataset("", read_upload(files, UploadOptions(), Path(scratch)).blocks.__getitem__)
    markers = [column for name in dataset.index.names if (column := dataset.column(name, "")).genotypes]
    return {
        (marker.name, dataset.samples.name(sample)): sorted(call.split("/"))
        for marker in markers
        for sample, call in enumerate(marker.texts())
    }


from_bed, from_vcf = calls(".bed", ".bim", ".fam"), calls(".vcf.gz")
if not from_bed or from_bed != from_vcf:
    sys.exit("The .bed and VCF readers disagree")
print(f"The .bed and VCF readers agree on {len(from_bed)} calls")
