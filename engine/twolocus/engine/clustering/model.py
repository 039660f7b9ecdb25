"""The fitted model as a result keeps it, and the range of the trait that it expects of a patient.

Stored results hold this, so a field may be added with a default, and none may change its meaning.
"""

from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel
from scipy import special

from twolocus.engine.arrays import Floats
from twolocus.engine.clustering.curves import curves_of
from twolocus.engine.clustering.scales import Scale
from twolocus.engine.clustering.spread import relative_sds
from twolocus.engine.clustering.trait import Term

SHARES = np.array([0.5, 0.025, 0.975])
"""Of the median, and of the ends of the 95% range."""
BISECTIONS = 44
FAR = 1e6


class Component(BaseModel):
    cluster: int
    weight: float
    """Among genotypes."""
    share: float
    """Among samples."""
    mean: float
    variance: float
    mean_variance: float
    df: float


class KnownGenotype(BaseModel):
    by_locus: list[str]
    mean: float
    mean_variance: float
    chances: list[float]
    """Of the components, from its values and its alleles."""


class KnownCovariate(BaseModel):
    name: str
    levels: list[str] = []
    """Those that were seen, the reference first. A numeric one has none."""
    value: float = 0.0
    """The reference of a numeric one."""
    lowest: float = 0.0
    highest: float = 0.0

    def columns(self, values: Floats) -> dict[str, Floats]:
        """By the names of terms. A categorical one's values are places in `levels`."""
        indicators = {
            f"{self.name}={level}": 1.0 * (values == place) for place, level in enumerate(self.levels)
        }
        return indicators or curves_of(self.name, values) | {self.name: values}


class ClusterModel(BaseModel):
    """Means and variances are on the standard scale, where z stands for `centre + unit * z` on `scale`."""

    scale: Scale
    centre: float
    unit: float
    components: list[Component]
    genotypes: list[KnownGenotype]
    allele_variance: float
    misfit_variance: float
    terms: list[Term]
    covariates: list[KnownCovariate]
    central_spread: float
    repeat_variance: float
    shape: list[tuple[float, float]]
    """If the errors are not normal: some normal scores, each with the error of that rank."""
    set_aside: list[list[str]]
    """The genotypes that had no value but outliers, whether those were kept or not."""
    floor: float | None = None
    ceiling: float | None = None
    """The usual limits of the censored values, in the trait's units."""

    def of_components(self, field: str) -> Floats:
        return np.array([getattr(each, field) for each in self.components], np.float64)

    @property
    def merging(self) -> Floats:
        """Components by clusters."""
        clusters = self.of_components("cluster")
        return np.asarray(clusters[:, None] == np.unique(clusters), np.float64)

    def deviations(self, values: Mapping[str, Floats], size: int) -> Floats:
        """Patients by terms, each from its mean. A covariate that `values` lacks is at its reference."""
        columns: dict[str, Floats] = {}
        for each in self.covariates:
            own = each.columns(values.get(each.name, np.full(size, each.value)))
            columns = own | columns | {name: own[name] for name in own.keys() & {each.name}}
        found = [columns.get(term.name, np.full(size, term.mean)) - term.mean for term in self.terms]
        return np.reshape(found, (len(found), size)).T

    def moments(self, deviations: Floats) -> tuple[Floats, Floats]:
        """Patients by components: the mean and the SD of one new measurement, with the fit's own error."""
        slopes, errors, sds, of_spread = np.reshape(
            [(each.estimate, each.standard_error, each.sd, each.spread_slope) for each in self.terms], (-1, 4)
        ).T
        spreads = self.central_spread * relative_sds(deviations / sds, of_spread)[:, None]
        variances = spreads**2 * self.of_components("variance") + self.of_components("mean_variance")
        variances += self.repeat_variance + ((deviations * errors / self.unit) ** 2).sum(
            axis=1, keepdims=True
        )
        widening = special.stdtrit(self.of_components("df"), SHARES[2]) / special.ndtri(SHARES[2])
        return self.of_components("mean") + (deviations @ slopes)[:, None] / self.unit, widening * np.sqrt(
            variances
        )

    def ranges(self, chances: Floats, deviations: Floats, shifts: Floats | float = 0.0) -> Floats:
        """For patients with these chances of the components: the median, and the ends of the 95% range."""
        means, sds = (each[:, None] for each in self.moments(deviations))
        means, (scores, errors) = means + np.reshape(shifts, (-1, 1, 1)), self._shape()
        own = means + sds * np.interp(special.ndtri(SHARES), scores, errors)[:, None]
        low, high = own.min(axis=2), own.max(axis=2)
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            shares = special.ndtr(np.interp((middle[..., None] - means) / sds, errors, scores))
            short = (shares * chances[:, None]).sum(axis=2) < SHARES
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return self.in_units((low + high) / 2)

    def cluster_ranges(self, merging: Floats) -> Floats:
        """At the reference covariates."""
        shares = merging.T * self.of_components("share")
        return self.ranges(shares / shares.sum(axis=1, keepdims=True), self.deviations({}, len(shares)))

    def in_units(self, standard: Floats) -> Floats:
        return self.scale.to_units(self.centre + self.unit * standard)

    def _shape(self) -> tuple[Floats, Floats]:
        """Beyond its ends it goes on as a normal distribution does."""
        points = np.array(self.shape or [(0.0, 0.0)])
        scores, errors = np.vstack([points[0] - FAR, points, points[-1] + FAR]).T
        return scores, errors
