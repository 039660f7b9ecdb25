"""The catalogue of allelic and classical penetrance models: their names, and what they mean in words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Literal

import numpy as np

from twolocus.engine.arrays import Floats, Ints
from twolocus.engine.errors import InputError

Family = Literal["independent", "complementary", "inhibition", "cumulative", "one_locus"]

CLASSICAL_NAMES = ("additive", "multiplicative", "heterogeneity", "logistic", "liability")
CLASSICAL_PARAMETERS = ("baseline", "a_het", "a_hom2", "b_het", "b_hom2")
EXTERNAL = 4
"""An allelic model's slots are p and q at locus A, p and q at locus B, and then p_ext, once for each stratum."""


@dataclass(frozen=True)
class Action:
    """What one locus does: which allele acts, whether the other can mask it, and to what end."""

    locus: int
    allele: int
    recessive: bool = False
    inhibits: bool = False


@dataclass(frozen=True)
class AllelicModel:
    """Each copy of an acting allele expresses with probability p, unless the other allele masks it (q).

    The numbers of copies that express at the two loci then decide the phenotype, by the family's rule.
    """

    family: Family
    actions: tuple[Action, ...]
    threshold: int = 1
    fixed: tuple[tuple[str, float], ...] = ()

    @property
    def name(self) -> str:
        alleles = "/".join(map(self._allele_name, self.actions))
        prefix = {
            "independent": "IAM",
            "complementary": "COM",
            "inhibition": "IM",
            "cumulative": f"CAM{self.threshold}",
            "one_locus": "recessive" if self.actions[0].recessive else "dominant",
        }[self.family]
        return f"{prefix}({alleles})"

    def _allele_name(self, action: Action) -> str:
        letter = ("ab" if action.recessive or self.family == "cumulative" else "AB")[action.locus]
        role = ("i" if action.inhibits else "c") if self.family == "inhibition" else ""
        return f"{letter}{action.allele}{role}"

    @property
    def slots(self) -> dict[str, int]:
        """The model's parameters, each with its slot."""
        slots = {}
        for action in self.actions:
            slots[f"p_{'ab'[action.locus]}{action.allele}"] = 2 * action.locus
            if action.recessive:
                slots[self.masking_parameters()[action.locus]] = 2 * action.locus + 1
        return slots | {"p_ext": EXTERNAL}

    def masking_parameters(self) -> dict[int, str]:
        """The name of q at each recessive locus."""
        return {
            each.locus: f"p_{'ab'[each.locus]}{3 - each.allele}" for each in self.actions if each.recessive
        }

    @property
    def loci(self) -> tuple[int, ...]:
        return tuple(action.locus for action in self.actions)

    def fully_masked(self, loci: Iterable[int] = (0, 1)) -> "AllelicModel":
        return self.fixing({name: 1.0 for locus, name in self.masking_parameters().items() if locus in loci})

    def fixing(self, values: Mapping[str, float]) -> "AllelicModel":
        if unknown := sorted(values.keys() - self.slots.keys()):
            raise InputError(
                f"{self.name} has the parameters {', '.join(self.slots)}, not {unknown[0]}.",
                "/model/parameters",
            )
        return replace(self, fixed=tuple(sorted({**dict(self.fixed), **values}.items())))

    def bounds(self, strata: int = 1) -> Floats:
        """The least and the greatest value of each slot."""
        bounds = np.zeros((2, EXTERNAL + strata))
        fixed = dict(self.fixed)
        for name, slot in self.slots.items():
            bounds[:, slot] = fixed.get(name, (0, 1))
        bounds[:, EXTERNAL:] = bounds[:, [EXTERNAL]]
        return bounds

    def rule(self) -> Floats:
        """1 where the phenotype follows from s expressed copies at locus A (row) and t at B (column)."""
        expressed = np.indices((3, 3))
        if self.family == "complementary":
            return np.asarray(expressed.all(axis=0), dtype=np.float64)
        if self.family != "inhibition":
            return np.asarray(expressed.sum(axis=0) >= self.threshold, dtype=np.float64)
        conferring, inhibiting = expressed[::-1] if self.actions[0].inhibits else expressed
        return np.asarray((conferring > 0) & (inhibiting == 0), dtype=np.float64)

    def cell_order(self) -> Ints:
        """Reorders cells between copies of allele 2 and copies of the acting alleles, either way."""
        flipped = tuple(action.locus for action in self.actions if action.allele == 1)
        return np.flip(np.arange(9).reshape(3, 3), flipped).ravel()

    def made_dominant(self, locus: int) -> "AllelicModel":
        actions = (replace(each, recessive=False) if each.locus == locus else each for each in self.actions)
        return replace(self, actions=tuple(actions))


@dataclass(frozen=True)
class ClassicalModel:
    """Its loci add up on some scale of the penetrance. With one locus or none, any scale does, and it has the logit."""

    name: str
    loci: tuple[int, ...] = (0, 1)

    @property
    def family(self) -> str:
        return ("none", "one_locus", "classical")[len(self.loci)]

    @property
    def slots(self) -> dict[str, int]:
        """Further strata have their baselines after these."""
        return {
            name: slot
            for slot, name in enumerate(CLASSICAL_PARAMETERS)
            if not slot or (slot - 1) // 2 in self.loci
        }


NO_EFFECT = ClassicalModel("no_effect", ())
ALONE = ClassicalModel("locus_a", (0,)), ClassicalModel("locus_b", (1,))
PenetranceModel = AllelicModel | ClassicalModel


@cache
def catalogue(loci: int = 2) -> dict[str, PenetranceModel]:
    """Every model for one locus or for two, by name. Of two that tie, the earlier is the plainer way to put it."""
    of_a, of_b = (
        [Action(locus, allele, recessive) for allele in (1, 2) for recessive in (False, True)]
        for locus in (0, 1)
    )
    pairs = list(product(of_a, of_b))
    models: list[PenetranceModel] = [
        NO_EFFECT,
        *(AllelicModel("one_locus", (action,)) for action in of_a + of_b),
        *ALONE,
        *(AllelicModel(family, pair) for family in ("independent", "complementary") for pair in pairs),
        *(AllelicModel("inhibition", (a, replace(b, inhibits=True))) for a, b in pairs),
        *(AllelicModel("inhibition", (replace(a, inhibits=True), b)) for a, b in pairs),
        *(
            AllelicModel("cumulative", (Action(0, a), Action(1, b)), threshold)
            for threshold, a, b in product((1, 2, 3, 4), (1, 2), (1, 2))
        ),
        *map(ClassicalModel, CLASSICAL_NAMES),
    ]
    return {model.name: model for model in models if max(model.loci, default=0) < loci}


def model_named(name: str, loci: int = 2, pointer: str = "/model/name") -> PenetranceModel:
    if name in catalogue(loci):
        return catalogue(loci)[name]
    if name in catalogue(2):
        raise InputError(f"{name} needs locus B, and there is none here.", pointer)
    examples = "IAM(A2/b1), IM(a2c/B1i), CAM3(a2/b1), logistic" if loci == 2 else ", ".join(catalogue(1))
    raise InputError(f"There is no model named {name!r}. Names look like {examples}.", pointer)


CLASSICAL_MEANINGS = {
    "locus_a": "{a} each have their own probability of {phenotype}, and nothing else matters.",
    "locus_b": "{b} each have their own probability of {phenotype}, and nothing else matters.",
    "additive": "{a} and {b} each add a fixed amount to the probability of {phenotype}.",
    "multiplicative": "{a} and {b} each multiply the probability of {phenotype} by a fixed factor.",
    "heterogeneity": "{a} and {b} are separate causes of {phenotype}, and either is enough.",
    "logistic": "{a} and {b} each multiply the odds of {phenotype} by a fixed factor.",
    "liability": "{a} and {b} each add to a hidden normal liability, which leads to {phenotype} past a threshold.",
}


@dataclass(frozen=True)
class LocusNames:
    locus: str
    alleles: Sequence[str] = ("1", "2")


UNNAMED = (LocusNames("locus A"), LocusNames("locus B"))


def meaning(
    model: PenetranceModel, names: tuple[LocusNames, ...] = UNNAMED, phenotype: str = "affected"
) -> str:
    outcome = f"being {phenotype}"
    if not model.loci:
        return f"The probability of {outcome} is the same for every genotype."
    if not isinstance(model, AllelicModel):
        return "The genotypes at " + CLASSICAL_MEANINGS[model.name].format(
            a=names[0].locus, b=names[-1].locus, phenotype=outcome
        )
    alleles = [
        f"allele {names[each.locus].alleles[each.allele - 1]} of {names[each.locus].locus}"
        for each in model.actions
    ]
    if model.family == "cumulative":
        enough = (
            "at least one copy is",
            "at least two copies are",
            "at least three copies are",
            "all four copies are",
        )
        return f"Copies of {alleles[0]} and {alleles[1]} lead to {outcome} when {enough[model.threshold - 1]} expressed."
    acting = [
        f"{'recessive' if action.recessive else 'dominant'} {allele}"
        for action, allele in zip(model.actions, alleles, strict=True)
    ]
    if model.family == "one_locus":
        return f"The {acting[0]} leads to {outcome}."
    if model.family == "independent":
        return f"The {acting[0]} and the {acting[1]} each lead to {outcome}, independently."
    if model.family == "complementary":
        return f"The {acting[0]} and the {acting[1]} are both needed for {outcome}."
    conferring, inhibiting = acting[::-1] if model.actions[0].inhibits else acting
    return f"The {conferring} leads to {outcome}, unless the {inhibiting} blocks it."
