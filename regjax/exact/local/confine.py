"""Finds bounds that give a fit an optimum, where it has none, at next to no cost in loss.

A parameter is walked in from where it ran away to, while the others are fitted anew, and is bounded
at the last value that leaves the fit as it was. If others still run away, they are bounded in turn.
"""

from collections.abc import Iterator
from decimal import ROUND_UP, Context
from typing import NamedTuple

import numpy as np

from regjax.exact.bounds import Box
from regjax.exact.local.minimum import brief_minimum, brief_solver
from regjax.exact.local.runaway import Profile, explained_by, suspects
from regjax.exact.local.single import Objective, Point, point_at
from regjax.numerics.arrays import Flags, Params

_COST = 0.01  # the share by which all bounds together may raise the loss
_PERFECT = 1e-7  # a fit is perfect if its loss is under this share of what it explains
_COST_IF_PERFECT = 1e-5  # and then its bounds may cost this share of what it explains
# A parameter has a limit of its own if it moves by less than this share as the bounded one doubles.
_SETTLED = 1e-3
_SHIFT = 0.02  # a bound may move it from that limit by this share, or by what the noise hides
# The factors by which a parameter is walked inwards. Each is used for as long as the fit stays.
_STRIDES = (1 / 32, 1 / 2, 2**-0.25)
_MOST_STRIDES = 16  # of each length
_MOST_BOUNDS = 3  # in one answer
_MOST_WALKS = 12  # in the whole search


class Confined(NamedTuple):
    """Bounds under which a fit has a confirmed optimum."""

    box: Box
    optimum: Point  # within it


def _has_moved(far: Point, near: Point, has_limit: Flags, noise: float) -> bool:
    """Whether a parameter that has a limit of its own has noticeably left it."""
    shifts = np.abs(near.params - far.params)
    is_seen = shifts * np.abs(far.jacobian).max(axis=0) > noise
    return bool((has_limit & is_seen & (shifts > _SHIFT * np.abs(far.params))).any())


def _walk_inwards(profile: Profile, start: Params, ceiling: float) -> Point | None:
    """Find the innermost point of the profile that fits as the start does, or None if all do."""
    far = profile.refit(start)
    beyond = profile.moved(far, 2.0)
    has_limit = np.abs(beyond.params - far.params) <= _SETTLED * np.abs(far.params)
    objective = profile.objective
    noise = float((objective.y - far.fitted).std()) if objective.loss else np.inf
    low, high = (side[profile.held] for side in objective.box)

    point = far
    for stride in _STRIDES:
        for _ in range(_MOST_STRIDES):
            if not low < stride * point.params[profile.held] < high:
                break
            inner = profile.moved(point, stride)
            if not inner.loss <= ceiling or _has_moved(far, inner, has_limit, noise):
                break
            point = inner
        else:
            return None
    return point


def _bounded_at(objective: Objective, params: Params, index: int) -> tuple[Objective, Params]:
    """Bound this parameter at its value, rounded outwards to two digits, and put it there."""
    limit = float(Context(2, ROUND_UP).create_decimal(repr(float(params[index]))))
    is_it, (low, high) = np.arange(len(params)) == index, objective.box
    box = Box(np.where(is_it & (limit < 0), limit, low), np.where(is_it & (limit > 0), limit, high))
    return objective._replace(box=box), np.where(is_it, limit, params)


class _BoundSearch:
    """Tries one bound after another, depth first, within a budget of walks."""

    def __init__(self, least: Point, explained: float, leader: int | None) -> None:
        self.least, self.explained, self.leader = least, explained, leader
        self.walks_left = _MOST_WALKS
        self.allowance = _COST * min(abs(least.loss), explained)
        if abs(least.loss) < _PERFECT * explained:
            self.allowance = _COST_IF_PERFECT * explained
        self.allowance += np.nan_to_num(least.loss_rounding)

    def bounds(self, objective: Objective, point: Point, left: int) -> Iterator[Confined]:
        """Yield the ways to confine the fit with at most `left` more bounds.

        Each bound may use half of what is left of the allowance, since more may follow.
        """
        most = self.least.loss + self.allowance
        for index in sorted(suspects(objective, point), key=lambda each: each != self.leader):
            if not self.walks_left:
                return
            self.walks_left -= 1
            profile = Profile(objective, brief_solver, index, self.explained)
            near = _walk_inwards(profile, point.params, (point.loss + most) / 2)
            if near is None:
                continue
            bounded, start = _bounded_at(objective, near.params, index)
            minimum = brief_minimum(bounded, profile.refit(start).params)
            if not minimum.point.loss <= most:
                continue
            if minimum.is_confirmed:
                yield Confined(bounded.box, minimum.point)
            elif left > 1:
                yield from self.bounds(bounded, minimum.point, left - 1)


def confinements(objective: Objective, params: Params, leader: int | None) -> Iterator[Confined]:
    """Yield bounds with a confirmed optimum that fits about as well as these parameters do.

    `leader` is the parameter to try first.
    """
    with np.errstate(all="ignore"):
        least = point_at(objective, params)
        search = _BoundSearch(least, explained_by(objective, least), leader)
    found = search.bounds(objective, least, _MOST_BOUNDS)
    while True:
        with np.errstate(all="ignore"):  # which must not stay in force while the caller works
            try:
                confined = next(found)
            except (StopIteration, np.linalg.LinAlgError):  # or the range of float64 has ended
                return
        yield confined
