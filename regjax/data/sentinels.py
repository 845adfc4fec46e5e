"""Finds the runs of nines, such as -99.99, that instruments and agencies write for a missing value."""

import re

import numpy as np

_FAR = 3  # times the range of the other values


def _is_nines(value: float) -> bool:
    """99, -9.99, 9999.9 or 9.9e37, but not an everyday 0.99 or 9.9."""
    digits = f"{abs(value):.12e}".partition("e")[0].replace(".", "").rstrip("0")
    return bool(re.fullmatch("99+", digits)) and abs(value) > 9.95


def find_sentinel(values: np.ndarray) -> int | None:
    """The first row that holds a run of nines far outside all the other values."""
    ends = (np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan))
    if not (suspects := [end for end in ends if _is_nines(end)]):
        return None
    others = np.unique(values[~np.isnan(values)]).tolist()
    for end in (0, -1):  # a file may have several codes
        while (
            others
            and _is_nines(others[end])
            and abs(others[end]) > _FAR * abs(others[len(others) // 2])
        ):
            others.pop(end)
    others = [value for value in others if value not in suspects]
    for suspect in suspects if len(others) > 1 else ():
        if max(others[0] - suspect, suspect - others[-1]) > _FAR * (others[-1] - others[0]):
            return int(np.argmax(values == suspect))
    return None
