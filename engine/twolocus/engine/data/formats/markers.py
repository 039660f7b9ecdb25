"""What the PLINK and VCF readers share."""

import re

import numpy as np

from twolocus.engine.data.table import Codes, Column

NO_CALL = 3
HUMAN_CHROMOSOMES = {"23": "X", "24": "Y", "25": "XY", "26": "MT"}


def diallelic_column(name: str, copies: Codes, alleles: tuple[str, str], chromosome: str) -> Column:
    """`copies` counts the second allele, or is NO_CALL."""
    first, second = alleles
    genotypes = f"{first}/{first}", f"{first}/{second}", f"{second}/{second}"
    return Column(name, [*genotypes, ""], copies.astype(np.uint8), genotypes, alleles, chromosome)


def named_chromosomes(chromosomes: list[str]) -> list[str]:
    """23 is the human X, but an autosome in species whose numbers run on to 27."""
    plain = [
        re.sub(r"^chr|^NC_0000|\.\d+$", "", chromosome, flags=re.IGNORECASE) for chromosome in chromosomes
    ]
    names = {} if "27" in plain else HUMAN_CHROMOSOMES
    return [names.get(number, chromosome) for number, chromosome in zip(plain, chromosomes, strict=True)]


def marker_name(identifier: str | None, chromosome: str, position: str | int) -> str:
    return identifier if identifier and identifier != "." else f"{chromosome}:{position}"
