"""Arithmetic beyond float64 from float64 alone, so that it is the same on every platform."""

import math

import numpy as np

Pair = tuple[np.ndarray, np.ndarray]  # a value, and the part of it that float64 rounds away


def add(a: np.ndarray, b: np.ndarray) -> Pair:
    """Knuth's error-free sum."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _halves(a: np.ndarray) -> Pair:
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high


def multiply(a: Pair, b: Pair) -> Pair:
    """Dekker's error-free product, with the inputs' low parts to first order."""
    product = a[0] * b[0]
    (a1, a2), (b1, b2) = _halves(a[0]), _halves(b[0])
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2 + (
        a[0] * b[1] + a[1] * b[0]
    )


def power_above(value: float) -> float:
    return math.ldexp(1.0, math.frexp(value)[1])


def leading(a: np.ndarray, bits: int, bound: float) -> np.ndarray:
    """`a` rounded to multiples of bound / 2^bits. Short enough products of such arrays sum without error."""
    shift = 1.5 * power_above(bound) * 2.0 ** (52 - bits)
    rounded = a + shift
    rounded -= shift
    return rounded
