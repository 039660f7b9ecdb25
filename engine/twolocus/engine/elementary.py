"""The exponential and the logarithm, written so that a loop over them vectorises."""

import math

import numpy as np

from twolocus.engine.compiled import inner

LOG_2 = math.log(2)
ROUNDER = 2.0**52 + 1023
"""Adding this rounds to a whole number, and leaves it in the low bits as a biased exponent."""
EXP_SERIES = tuple(1 / math.factorial(power) for power in range(10, -1, -1))
ATANH_SERIES = tuple(1 / power for power in range(17, 0, -2))


@inner
def power_of_2(rounded: float) -> float:
    return float(np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64))


@inner
def exp(x: float) -> float:
    """To 12 digits, and never below exp(-300), so no product is subnormal."""
    floored = x if x > -300.0 else -300.0
    rounded = floored * (1 / LOG_2) + ROUNDER
    rest, series = floored - (rounded - ROUNDER) * LOG_2, EXP_SERIES[0]
    for coefficient in EXP_SERIES[1:]:
        series = series * rest + coefficient
    return series * power_of_2(rounded)


@inner
def log(x: float) -> float:
    """To 14 digits, for positive x."""
    power = float(np.int32(np.float64(x * math.sqrt(2)).view(np.int64) >> 52)) - 1023
    mantissa = x * power_of_2(ROUNDER - power)
    ratio, series = (mantissa - 1) / (mantissa + 1), ATANH_SERIES[0]
    for coefficient in ATANH_SERIES[1:]:
        series = series * (ratio * ratio) + coefficient
    return power * LOG_2 + 2 * ratio * series
