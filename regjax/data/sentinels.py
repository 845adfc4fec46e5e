"""Finds the runs of nines, such as -99.99, that instruments write for a missing value."""

import re

import numpy as np

from regjax.config.settings import Source
from regjax.data.cells import Values
from regjax.data.kinds import Kind
from regjax.data.table import Column
from regjax.numerics.arrays import PerRow

# A value is far out if it lies beyond the others by this many times their range. When several codes
# are set aside, it is this many times the size of the median.
_FAR = 3
# A value stands apart if it lies beyond the others by this many times their widest gap.
_APART = 2
_FEWEST_GAPS = 4  # it takes this many gaps to show how far apart the other values are
_SMALLEST = 9.95  # a code is larger than this, so 9.99 may be one but 9.9 is not


def _is_nines(value: float) -> bool:
    """Whether the value is a run of nines such as 99, -9.99 or 9.9e37. 0.99 and 9.9 are not."""
    mantissa, _, _ = f"{abs(value):.12e}".partition("e")
    digits = mantissa.replace(".", "").rstrip("0")
    return bool(re.fullmatch("99+", digits)) and abs(value) > _SMALLEST


def _without_codes(ordered: list[float]) -> list[float]:
    """Drops the large runs of nines from both ends, since a file may use several codes."""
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
    """Returns the first row that holds a run of nines far outside the other values, or None."""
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


def sentinel_row(column: Column, found: Values) -> int | None:
    """Returns a row that seems to hold a code for a missing value, such as -999, if any does.

    Only files are searched. Arrays are taken as given.
    """
    if column.origin.is_file and found.kind is Kind.NUMBER:
        return find_sentinel(found.values)
    return None


def sentinel_notes(column: Column, found: Values, source: Source) -> list[str]:
    """Refuses a value that looks like a code for missing, or notes it if data.missing is given."""
    row = sentinel_row(column, found)
    if row is None:
        return []
    code = f"{found.values[row]:.12g}"
    if source.missing is None:
        raise column.error(
            row,
            code,
            "is far outside its column, and looks like a code for a missing value. "
            f"Set 'data.missing=[{code}]' to leave such rows out, "
            "or 'data.missing=[]' to keep them.",
        )
    return [f"Kept {code} in {column.name} as a value, since data.missing does not name it."]
