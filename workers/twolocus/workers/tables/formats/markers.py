"""What the PLINK and VCF readers share."""

import numpy as np

from twolocus.workers.tables.table import Codes, Column

NO_CALL = 3


def diallelic_column(name: str, copies: Codes, alleles: tuple[str, str], chromosome: str) -> Column:
    """`copies` counts the second allele, or is NO_CALL."""
    first, second = alleles
    genotypes = f"{first}/{first}", f"{first}/{second}", f"{second}/{second}"
    return Column(name, [*genotypes, ""], copies.astype(np.uint8), genotypes, alleles, chromosome)


def marker_name(identifier: str | None, chromosome: str, position: str | int) -> str:
    return identifier if identifier and identifier != "." else f"{chromosome}:{position}"
