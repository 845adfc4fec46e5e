"""Puts tuned optimizers in order, and says which cannot be told apart."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from regjax.numerics.arrays import Params
from regjax.records.studies import ConvergenceRate, RankingEntry

_LUCK_OF_TUNING = 0.15  # the share by which tuning with other seeds often moves a cost
_SAME_STEPS = 1e-9  # steps within this relative difference are the same arithmetic, reordered


def _order(entry: RankingEntry) -> tuple[float, ...]:
    """Give the sort key: first by cost, then those of unknown cost by steps, then misses by gap."""
    if entry.evaluations is not None:
        return 0, entry.evaluations, entry.evaluations_max or math.inf
    if entry.steps is not None:
        return 1, entry.steps
    return 2, entry.final_gap if math.isfinite(entry.final_gap) else math.inf


def spread(costs: Sequence[int]) -> int:
    """Estimate how much an optimizer's cost varies by luck, from its cost at each start.

    That is the interquartile range, which one lucky start does not stretch, but at least the share
    of the median that tuning leaves to chance.
    """
    lower, median, upper = np.quantile(costs, [0.25, 0.5, 0.75])
    return round(max(upper - lower, _LUCK_OF_TUNING * median))


def _are_tied(first: RankingEntry, second: RankingEntry) -> bool:
    """Whether two costs differ by no more than the larger of their spreads."""
    if first.evaluations is None or second.evaluations is None:
        return False
    return abs(first.evaluations - second.evaluations) <= max(first.spread or 0, second.spread or 0)


def _twin(name: str, ties: Sequence[str], first_steps: Mapping[str, Params]) -> str | None:
    """Find an optimizer listed before this one, and tied with it, that took the very same steps."""
    own = first_steps[name]
    if not np.nan_to_num(own).any():
        return None
    for other in takewhile(lambda other: other != name, first_steps):
        if other in ties and np.allclose(own, first_steps[other], _SAME_STEPS, 0, equal_nan=True):
            return other
    return None


def ranked(
    entries: Sequence[RankingEntry], first_steps: Mapping[str, Params]
) -> list[RankingEntry]:
    """Sort the entries, the best first, and fill in their ranks and ties.

    An optimizer shares the rank before it if it is tied with the best optimizer of that rank.
    """
    ordered = sorted(entries, key=_order)
    found, leader, rank = [], ordered[0], 1
    for place, entry in enumerate(ordered, 1):
        if not _are_tied(entry, leader):
            leader, rank = entry, place
        ties = [each.optimizer for each in ordered if each is not entry and _are_tied(entry, each)]
        own_rank = None if entry.evaluations is None else rank
        twin = _twin(entry.optimizer, ties, first_steps)
        found.append(replace(entry, rank=own_rank, tied_with=tuple(ties), same_as=twin))
    return found


def theory(condition: float, start_gap: float, target: float) -> dict[str, ConvergenceRate]:
    """Give the textbook convergence rates on a quadratic, and the steps that they need.

    With the condition number κ and the best settings, each step multiplies the error by (κ - 1) /
    (κ + 1) in gradient descent, and by (√κ - 1) / (√κ + 1) with heavy-ball momentum.
    """
    needed = math.log(max(start_gap / target, 1.0)) / 2  # the gap is the square of the error

    def rate(effective_condition: float) -> ConvergenceRate:
        shrink = 2 / (effective_condition + 1)
        per_step = -math.log1p(-min(shrink, math.nextafter(1, 0)))
        return ConvergenceRate(factor=1 - shrink, steps=math.ceil(needed / per_step))

    return {"plain descent": rate(condition), "momentum": rate(math.sqrt(condition))}
