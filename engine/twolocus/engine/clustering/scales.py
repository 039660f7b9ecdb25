"""The way back from the scale that was clustered to the trait's own units."""

import numpy as np
from pydantic import BaseModel

from twolocus.engine.arrays import Floats
from twolocus.engine.clustering.measurements import AS_MEASURED, Measurements

MOST_KNOTS = 200


class Scale(BaseModel):
    transform: str = AS_MEASURED
    non_negative: bool = False
    """No value was negative, so no range is."""
    knots: list[tuple[float, float]] = []
    """For ranks: some normal scores, each with the value that has it."""

    @classmethod
    def of(cls, transform: str, data: Measurements) -> "Scale":
        knots = []
        if transform == "rank_normal":
            pairs = np.unique(np.column_stack([data.on_scale(transform), data.values]), axis=0)
            wanted = np.linspace(pairs[0, 0], pairs[-1, 0], MOST_KNOTS)
            knots = pairs[np.unique(np.searchsorted(pairs[:, 0], wanted))].tolist()
        return cls(transform=transform, non_negative=bool(data.values.min() >= 0), knots=knots)

    def to_units(self, values: Floats) -> Floats:
        match self.transform:
            case "log":
                return np.asarray(np.exp(values.clip(max=300)))
            case "sqrt":
                return np.asarray(values.clip(0) ** 2)
            case "rank_normal":
                return np.asarray(np.interp(values, *np.transpose(self.knots)))
        return values.clip(0) if self.non_negative else values
