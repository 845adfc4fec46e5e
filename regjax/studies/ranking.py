"""Puts tuned optimizers in order, and says which cannot be told apart."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from regjax.arrays import Params
from regjax.records import ConvergenceRate, RankingEntry

_SAME_STEPS = 1e-9  # of their length: another order of the same arithmetic differs by less


def _order(entry: RankingEntry) -> tuple[float, ...]:
    """Those with a cost, then those whose cost is unknown, and then those that miss."""
    if entry.evaluations is not None:
        return 0, entry.evaluations, entry.evaluations_max or math.inf
    if entry.steps is not None:
        return 1, entry.steps
    return 2, entry.final_gap if math.isfinite(entry.final_gap) else math.inf


def _covers(entry: RankingEntry, other: RankingEntry) -> bool:
    """Whether the other's score lies in its range over the starts that held."""
    low, high, score = entry.evaluations_min, entry.evaluations_max, other.evaluations
    if entry.evaluations is None or low is None or high is None or score is None:
        return False
    return low <= score <= high


def _are_tied(first: RankingEntry, second: RankingEntry) -> bool:
    return _covers(first, second) or _covers(second, first)


def ranked(entries: Sequence[RankingEntry]) -> list[RankingEntry]:
    """Best first. An optimizer shares the rank before it if it is tied with the best of that."""
    ordered = sorted(entries, key=_order)
    found, leader, rank = [], ordered[0], 1
    for place, entry in enumerate(ordered, 1):
        if not _are_tied(entry, leader):
            leader, rank = entry, place
        ties = [each.optimizer for each in ordered if each is not entry and _are_tied(entry, each)]
        own_rank = None if entry.evaluations is None else rank
        found.append(replace(entry, rank=own_rank, tied_with=tuple(ties)))
    return found


def twins(first_steps: Mapping[str, Params]) -> dict[str, str]:
    """For an optimizer that steps exactly as an earlier one does, the name of that."""
    found: dict[str, str] = {}
    names = list(first_steps)
    for name, other in permutations(names, 2):
        own, others = first_steps[name], first_steps[other]
        if names.index(other) > names.index(name) or not np.isfinite(own).any() or not own.any():
            continue
        if np.allclose(own, others, rtol=_SAME_STEPS, atol=0, equal_nan=True):
            found.setdefault(name, other)
    return found


def theory(condition: float, start_gap: float, target: float) -> dict[str, ConvergenceRate]:
    """What gradient descent can do on a quadratic with this condition number, at its best rate."""
    needed = math.log(max(start_gap / target, 1.0)) / 2  # the gap is the square of the error

    def rate(effective_condition: float) -> ConvergenceRate:
        shrink = 2 / (effective_condition + 1)
        per_step = -math.log1p(-min(shrink, math.nextafter(1, 0)))
        return ConvergenceRate(factor=1 - shrink, steps=math.ceil(needed / per_step))

    return {"plain descent": rate(condition), "momentum": rate(math.sqrt(condition))}
