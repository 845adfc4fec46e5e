"""Double-double arithmetic: extended precision from pairs of float64, alike on every platform."""

import math
from typing import NamedTuple

from regjax.numerics.arrays import Floats

FRACTION_BITS = 52  # of a float64, after its leading one
# Veltkamp's factor. It cuts a float64 into two halves of 26 bits, whose products are exact.
SPLITTER = 2.0**27 + 1


class Pair(NamedTuple):
    """The value high + low, where low is the part that float64 rounds away."""

    high: Floats
    low: Floats


def add(a: Floats, b: Floats | float) -> Pair:
    """Add by Knuth's error-free sum, so that high + low = a + b exactly."""
    total = a + b
    from_b = total - a
    return Pair(total, (a - (total - from_b)) + (b - from_b))


def _halves(a: Floats) -> Pair:
    """Split each value into two halves of 26 bits."""
    spread = a * SPLITTER
    high = spread - (spread - a)
    return Pair(high, a - high)


def multiply(a: Pair, b: Pair) -> Pair:
    """Multiply by Dekker's error-free product, with the inputs' low parts to first order."""
    product = a.high * b.high
    a1, a2 = _halves(a.high)
    b1, b2 = _halves(b.high)
    rounded_away = ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
    return Pair(product, rounded_away + (a.high * b.low + a.low * b.high))


def power_above(value: float) -> float:
    """Return the least power of two above |value|, or 1 for 0. Scaling by it rounds nothing."""
    _, exponent = math.frexp(value)
    return math.ldexp(1.0, exponent)


def leading(a: Floats, bits: int, bound: float) -> Floats:
    """Keep the leading bits of `a`, by rounding it to multiples of power_above(bound) / 2^bits.

    Products of such arrays sum without error while the bits of both, and of their count, fit in a
    float64.
    """
    # The last bit of the shift is that multiple. The 1.5 keeps its exponent for either sign of a.
    shift = 1.5 * power_above(bound) * 2.0 ** (FRACTION_BITS - bits)
    rounded = a + shift
    rounded -= shift
    return rounded
