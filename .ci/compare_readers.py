"""The .bed and VCF readers must agree on every call of one study: compare_readers.py STEM"""

import sys

import twolocus as tl


def calls(*suffixes: str) -> dict[tuple[str, str], list[str]]:
    dataset = tl.read(*(sys.argv[1] + suffix for suffix in suffixes))
    markers = [column for name in dataset.names if (column := dataset.column(name, "")).genotypes]
    return {
        (marker.name, dataset.samples.name(sample)): sorted(call.split("/"))
        for marker in markers
        for sample, call in enumerate(marker.texts())
    }


from_bed, from_vcf = calls(".bed", ".bim", ".fam"), calls(".vcf.gz")
if not from_bed or from_bed != from_vcf:
    sys.exit("The .bed and VCF readers disagree")
print(f"The .bed and VCF readers agree on {len(from_bed)} calls")
