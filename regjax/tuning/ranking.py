"""Puts tuned optimizers in order, and says which cannot be told apart."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from regjax.numerics.arrays import Params
from regjax.records.fit import ConvergenceRate, RankingEntry

_LUCK_OF_TUNING = 0.15  # the share by which other seeds often move a score
_SAME_STEPS = 1e-9  # of their length: another order of the same arithmetic differs by less


def _order(entry: RankingEntry) -> tuple[float, ...]:
    """Those with a cost, then those whose cost is unknown, and then those that miss."""
    if entry.evaluations is not None:
        return 0, entry.evaluations, entry.evaluations_max or math.inf
    if entry.steps is not None:
        return 1, entry.steps
    return 2, entry.final_gap if math.isfinite(entry.final_gap) else math.inf


def spread(costs: Sequence[int]) -> int:
    """Their interquartile range, which one lucky start does not stretch; or what tuning leaves."""
    lower, median, upper = np.quantile(costs, [0.25, 0.5, 0.75])
    return round(max(upper - lower, _LUCK_OF_TUNING * median))


def _are_tied(first: RankingEntry, second: RankingEntry) -> bool:
    if first.evaluations is None or second.evaluations is None:
        return False
    return abs(first.evaluations - second.evaluations) <= max(first.spread or 0, second.spread or 0)


def _twin(name: str, ties: Sequence[str], first_steps: Mapping[str, Params]) -> str | None:
    """An optimizer before this one, and tied with it, that took the very same steps."""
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
    """Best first. An optimizer shares the rank before it if it is tied with the best of that."""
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
    """What gradient descent can do on a quadratic with this condition number, at its best rate."""
    needed = math.log(max(start_gap / target, 1.0)) / 2  # the gap is the square of the error

    def rate(effective_condition: float) -> ConvergenceRate:
        shrink = 2 / (effective_condition + 1)
        per_step = -math.log1p(-min(shrink, math.nextafter(1, 0)))
        return ConvergenceRate(factor=1 - shrink, steps=math.ceil(needed / per_step))

    return {"plain descent": rate(condition), "momentum": rate(math.sqrt(condition))}
