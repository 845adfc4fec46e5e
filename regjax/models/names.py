"""Makes the names of a table's columns differ from one another."""

from collections.abc import Sequence
from itertools import count


def distinct(names: Sequence[str]) -> list[str]:
    """Add a number to each name that repeats an earlier one, so that a, a becomes a, a (2)."""
    taken = set(names)
    seen = set()
    result = []
    for name in names:
        if name in seen:
            numbered = (f"{name} ({number})" for number in count(2))
            unique = next(candidate for candidate in numbered if candidate not in taken)
            taken.add(unique)
        else:
            unique = name
            seen.add(name)
        result.append(unique)
    return result
