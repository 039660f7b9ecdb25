"""Scales, tests and effects in a reader's words, and under the caller's own names."""

import re
from dataclasses import dataclass

from twolocus.engine.reports.phrases import joined

SCALES = {
    "logit": ("log-odds", "their odds ratios multiplied"),
    "probit": ("liability", ""),
    "identity": ("risk", "their risks added"),
    "log": ("log", "their risks multiplied"),
    "log_complement": ("log-complement", "they were independent causes"),
    "odds": ("odds", "their excess odds added"),
    "raw": ("measured", ""),
    "sqrt": ("square-root", ""),
    "rank_normal": ("rank", ""),
    "trait": ("trait's", ""),
}
"""Each one's name, and what it means for two loci to add up on it in a binary trait."""

PARAMETERIZATIONS = {
    "f2": "F2",
    "f_infinity": "F∞",
    "g2a": "G2A",
    "noia_functional": "functional NOIA",
    "noia_statistical": "statistical NOIA",
}


def on_scales(names: list[str]) -> str:
    return f"on the {joined([SCALES[name][0] for name in names], 'or')} scale"


@dataclass(frozen=True)
class Wording:
    a: str
    b: str
    by_genotype: bool = False
    """Whether a locus's two effects are those of its heterozygote and its second homozygote."""

    def __call__(self, name: str) -> str:
        """Of a test, an effect or a component of the variance."""
        a, b = self.a, self.b
        kinds = {"add": "additive", "dom": "dominance"}
        if self.by_genotype:
            kinds = {"add": "heterozygous", "dom": "homozygous"}
        phrases = {
            "additive_by_additive": "trend in the interaction",
            "overall": f"any effect of {a} or {b}",
            "main_a": f"{a}, given {b}",
            "main_b": f"{b}, given {a}",
            "chosen": "the chosen effects",
            "locus_a": a,
            "locus_b": b,
        }
        for kind, word in kinds.items():
            phrases |= {f"{kind}_a": f"{a} {word}", f"{kind}_b": f"{b} {word}"}
            phrases |= {f"{kind}_{other}": f"{a} {word} × {b} {kinds[other]}" for other in kinds}
        if classes := re.fullmatch(r"(?:a\[(.*?)\])?:?(?:b\[(.*)\])?", name, re.DOTALL):
            pairs = zip((a, b), classes.groups(), strict=True)
            return " × ".join(f"{locus} {label}" for locus, label in pairs if label)
        return phrases.get(name, name)

    def listing(self, names: list[str], most: int = 9) -> str:
        more = [f"{len(names) - most} more"] * (len(names) > most)
        return "; ".join([*map(self, names[:most]), *more])
