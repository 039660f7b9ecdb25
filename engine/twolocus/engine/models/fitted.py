"""A finished job's fit, as a model to plan with."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.data.accounting import Account
from twolocus.engine.errors import InputError
from twolocus.engine.links import Link
from twolocus.engine.models.model import Model
from twolocus.engine.models.optimism import assured_share
from twolocus.engine.models.parameterizations import INTERACTION_EFFECTS, design_matrix
from twolocus.engine.models.planned_test import PlannedTest
from twolocus.engine.models.population import Population
from twolocus.engine.reports.phrases import evidence


@dataclass(frozen=True)
class FittedModel:
    model: Model
    population: Population
    sample_size: int
    case_fraction: float | None = None
    """If cases were selected."""
    selected: bool = False
    """The model and the population are then the sample's own, since no prevalence was given."""
    link: Link = "logit"
    """That of the analysis."""
    interaction_p_value: float | None = None
    """With every guard, but before any allowance for a search."""
    covariance: Floats | None = None
    """Of the model's predictors."""
    efficiency: float = 1.0
    """The share of a plain sample's information that censoring, relatives or unequal variances left the job."""
    name: str | None = None
    mechanism: dict[str, Any] | None = None
    """The same model in the allelic form."""
    contest: dict[str, Any] = field(default_factory=dict)
    """The fields of an acceptance study of its rivals."""

    def at_prevalence(self, prevalence: float) -> "FittedModel":
        """Cases and controls each keep their genotypes' frequencies, and are mixed anew."""
        if not self.selected:
            raise InputError(
                "This fit's prevalence is known already, or its trait has none.", "/model/prevalence"
            )
        risks, joint = self.model.means, self.population.joint
        share = self.population.mean(risks)
        mixed = joint * (prevalence * risks / share + (1 - prevalence) * (1 - risks) / (1 - share))
        shifted = Model(self.model.predictors + special.logit(prevalence) - special.logit(share), "logit")
        return replace(self, model=shifted, population=Population(mixed), selected=False)

    def own_test(self) -> PlannedTest:
        """Of interaction, in a study like the one that gave the fit. A fitted risk of 0 or 1 has no log odds."""
        model = self.model
        if model.link:
            margins = 0.5 / (self.sample_size * self.population.joint + 1)
            certain = abs(model.means - 0.5) > 0.5 - 1e-9
            model = Model(np.where(certain, model.means.clip(margins, 1 - margins), model.means), "identity")
        return PlannedTest(model, self.population, link=self.link, case_fraction=self.case_fraction)

    def scaled(self, test: PlannedTest, factor: float) -> "FittedModel":
        return replace(self, model=test.scaled(factor).model, mechanism=None, covariance=None)

    def assured_share(self, test: PlannedTest) -> float:
        """Of the effects of a test that is like `own_test`, or else a refusal."""
        statistic = self.sample_size * test.noncentrality
        if self.interaction_p_value is not None and set(test.tested) <= set(INTERACTION_EFFECTS):
            # The job's own test knows of covariates and relatives, and of the effects before they were shrunk.
            own = self.own_test()
            observed = float(special.chdtri(own.df, max(self.interaction_p_value, 1e-300)))
            statistic *= observed / (self.sample_size * own.noncentrality) if own.noncentrality else 1
        if (share := assured_share(statistic, test.df)) == 0:
            found = (
                f"could well be 0 ({evidence(float(special.chdtrc(test.df, statistic)))})"
                if statistic > 1e-6
                else "are 0, as they are for a scan's pair that was not significant"
            )
            raise InputError(
                f"In that fit the tested effects {found}, so no study can be planned on it. State the smallest "
                "effect that would matter as a model" + ", or set as_estimated" * (statistic > 1e-6) + ".",
                "/model/job_id",
            )
        return float(share * self.efficiency**0.5)


def cell_numbers(result: Account, cells: Iterable[Any], pointer: str) -> list[int]:
    """Row by row in the 3 × 3 table."""
    if not (result.b and result.a.alleles and result.b.alleles):
        raise InputError(
            "That job's fit is not one of two loci with two alleles and three genotypes each, without a coding that merges any.",
            pointer,
        )
    return [3 * result.a.genotypes.index(cell.a) + result.b.genotypes.index(cell.b) for cell in cells]


def completed(predictors: Floats, weights: Floats) -> Floats:
    """As 3 × 3. A cell that is not known gets what the two loci's main effects give it."""
    known, even = ~np.isnan(predictors), np.full(3, 1 / 3)
    main, roots = design_matrix("unweighted", even, even)[:, :5], np.sqrt(weights[known] + 1e-9)
    effects = np.linalg.lstsq(main[known] * roots[:, None], predictors[known] * roots)[0]
    return np.where(known, predictors, main @ effects).reshape(3, 3)
