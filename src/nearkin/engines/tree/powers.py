"""A quick x ** p for whole vectors, for bounds only. The C library's takes one number at a time."""

import math
from typing import Any

from numba import float64, int64

from nearkin.jit.routines import inlined
from nearkin.jit.vector import greater, lesser, multiply_add, reinterpret, where

# Twice the largest relative error for powers up to 20: the series for log2 is out by at most
# 1.9e-6, which costs p × ln 2 times as much, and the series for 2^x by 3.5e-6.
POWER_SLACK = 1e-4
POWER_FLOOR = 1e-290  # the absolute error of a term: exponents are clamped

SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
TO_NEAREST = 1.5 * 2.0**52  # adding this leaves a small integer in a float64's low bits
TO_NEAREST_BITS = 0x4338000000000000
LOG1, LOG3, LOG5 = (2 / math.log(2) / n for n in (1, 3, 5))
EXP1, EXP2, EXP3, EXP4, EXP5 = (math.log(2) ** n / math.factorial(n) for n in range(1, 6))


@inlined
def rough_power(values: Any, power: float) -> Any:
    """`values ** power`, for values of 0 or more."""
    scaled = reinterpret(lesser(values, 1e200) * 2.0**64, int64)  # lifts subnormal numbers
    exponent = (scaled - SQRT_HALF_BITS) >> 52
    mantissa = reinterpret(scaled - (exponent << 52), float64)  # between √½ and √2
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    whole = reinterpret(exponent + TO_NEAREST_BITS, float64) - (TO_NEAREST + 64)
    series = multiply_add(multiply_add(square, LOG5, LOG3), square, LOG1)
    wanted = lesser(greater(multiply_add(series, ratio, whole) * power, -1000.0), 1020.0)
    rounded = wanted + TO_NEAREST
    rest = wanted - (rounded - TO_NEAREST)
    series = multiply_add(multiply_add(multiply_add(rest, EXP5, EXP4), rest, EXP3), rest, EXP2)
    series = multiply_add(multiply_add(series, rest, EXP1), rest, 1.0)
    result = reinterpret(reinterpret(series, int64) + (reinterpret(rounded, int64) << 52), float64)
    return where(values > 0.0, result, 0.0)
