"""Finds the runs of nines, such as -99.99, that instruments write for a missing value."""

import re

import numpy as np

from regjax.numerics.arrays import PerRow

_FAR = 3  # times the range of the other values
_APART = 2  # times the widest gap between the other values
_FEWEST_GAPS = 4  # that show how far apart the other values are
_SMALLEST = 9.95  # between an everyday 9.9 and the code 9.99


def _is_nines(value: float) -> bool:
    """99, -9.99, 9999.9 or 9.9e37, but not an everyday 0.99 or 9.9."""
    mantissa, _, _ = f"{abs(value):.12e}".partition("e")
    digits = mantissa.replace(".", "").rstrip("0")
    return bool(re.fullmatch("99+", digits)) and abs(value) > _SMALLEST


def _without_codes(ordered: list[float]) -> list[float]:
    """Less the large runs of nines at both ends, since a file may have several codes."""
    kept = list(ordered)
    for end in (0, -1):
        while kept and _is_nines(kept[end]) and abs(kept[end]) > _FAR * abs(kept[len(kept) // 2]):
            kept.pop(end)
    return kept


def _is_code(suspect: float, others: list[float], is_commonest: bool) -> bool:
    """Whether a run of nines lies too far from the others, which are distinct and in order.

    Prices end in nines too. One that is negative or that fills many rows need not lie as far.
    """
    distance = max(others[0] - suspect, suspect - others[-1])
    if distance > _FAR * (others[-1] - others[0]):
        return True
    gaps = np.diff(others)
    is_unlike_a_price = suspect < 0 or is_commonest
    return is_unlike_a_price and len(gaps) >= _FEWEST_GAPS and distance > _APART * gaps.max()


def find_sentinel(values: PerRow) -> int | None:
    """The first row that holds a run of nines far outside all the other values."""
    least = np.fmin.reduce(values, initial=np.nan)
    greatest = np.fmax.reduce(values, initial=np.nan)
    suspects = [end for end in (least, greatest) if _is_nines(end)]
    if not suspects:
        return None
    ordered, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    others = [value for value in _without_codes(ordered.tolist()) if value not in suspects]
    if len(others) < 2:
        return None
    most_repeats = counts[np.isin(ordered, others)].max()
    for suspect in suspects:
        is_suspect = values == suspect
        if _is_code(suspect, others, is_commonest=is_suspect.sum() > most_repeats):
            return int(is_suspect.argmax())
    return None
