"""Finds the runs of nines, such as -99.99, that instruments write for a missing value."""

import re

import numpy as np

from regjax.arrays import PerRow

_FAR = 3  # times the range of the other values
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


def find_sentinel(values: PerRow) -> int | None:
    """The first row that holds a run of nines far outside all the other values."""
    least = np.fmin.reduce(values, initial=np.nan)
    greatest = np.fmax.reduce(values, initial=np.nan)
    suspects = [end for end in (least, greatest) if _is_nines(end)]
    if not suspects:
        return None
    ordered = np.unique(values[~np.isnan(values)]).tolist()
    others = [value for value in _without_codes(ordered) if value not in suspects]
    if len(others) < 2:
        return None
    spread = others[-1] - others[0]
    for suspect in suspects:
        distance = max(others[0] - suspect, suspect - others[-1])
        if distance > _FAR * spread:
            return int(np.argmax(values == suspect))
    return None
