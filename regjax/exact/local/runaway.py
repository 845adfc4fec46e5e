"""Tells a valley that falls for ever from one that is only long.

Near any one point the two look alike. So a parameter is held at ever larger values while the others
are fitted anew. It runs away if that profile of the loss never rises, and levels off.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from regjax.exact.bounds import Runaway
from regjax.exact.local.single import Objective, Point, Restriction, point_at
from regjax.numerics.arrays import Params

Solver = Callable[[Objective, Params], Params]  # the optimum near a start

_OUTWARDS = 4.0  # the held parameter's factor from one point of a profile to the next, going out
_INWARDS = 0.5  # and coming back
_MOST_POINTS = 32  # of a profile, in each direction
_LEAP = 1 / 32  # its factor back over level ground, which a run may have crossed for decades
_MOST_LEAPS = 16
_MOST_SUSPECTS = 4  # each costs some fits, and a model may have hundreds of parameters
_GROWN = 2.0  # a parameter that grows by this factor along the profile runs with it


class _Margin(NamedTuple):
    """A difference of losses, as a share of the loss plus a share of what the fit explains.

    The second matters for a perfect fit, whose loss is 0.
    """

    of_loss: float
    of_explained: float


_NO_CHANGE = _Margin(1e-8, 1e-13)  # a solver leaves this much undone
_LEVEL = _Margin(1e-6, 1e-11)  # a gain that no data could show
_NOTICEABLE = _Margin(1e-2, 1e-5)  # a rise that shows which way the valley falls


class Escape(NamedTuple):
    """A parameter's profile that has no minimum."""

    leader: int  # the parameter
    near: Params  # where the fit is noticeably worse
    far: Params  # where the loss has levelled off

    def named(self, names: Sequence[str]) -> Runaway:
        """Name the parameters that grow along the profile, by their signs."""
        has_grown = np.abs(self.far) > _GROWN * np.abs(self.near)
        rising = tuple(
            names[index] for index in np.flatnonzero(has_grown & (self.far > 0)).tolist()
        )
        falling = tuple(
            names[index] for index in np.flatnonzero(has_grown & (self.far < 0)).tolist()
        )
        return Runaway(rising, falling, names[self.leader])


class Profile(NamedTuple):
    """The least loss as a function of one parameter, with the others fitted anew."""

    objective: Objective
    solve: Solver
    held: int  # the parameter whose profile it is
    explained: float  # how much of a flat line's loss the fit removes

    def margin(self, margin: _Margin, point: Point) -> float:
        rounding = 16 * np.nan_to_num(point.loss_rounding)
        return margin.of_loss * abs(point.loss) + margin.of_explained * self.explained + rounding

    def refit(self, params: Params) -> Point:
        """Fit the other parameters anew, with the held one as it is."""
        others = Restriction(self.objective, params, np.arange(len(params)) != self.held)
        if others.is_free.any():
            params = others.placed(self.solve(others.objective, others.start))
        return point_at(self.objective, params)

    def _tangent(self, point: Point) -> Params:
        """How the others must move to keep the fit, as the logarithm of the held one does."""
        jacobian = np.nan_to_num(point.jacobian, posinf=0.0, neginf=0.0)
        effect = jacobian[:, self.held] * point.params[self.held]
        jacobian[:, self.held] = 0.0
        sizes = np.abs(jacobian).max(axis=0)
        sizes[sizes == 0] = 1.0
        return -np.linalg.lstsq(jacobian / sizes, np.nan_to_num(effect))[0] / sizes

    def moved(self, point: Point, factor: float) -> Point:
        """Multiply the held parameter by a factor, and refit the others from the best guess.

        Valleys curve, so the others may follow as a multiple, a power or a logarithm.
        """
        params, tangent = point.params, self._tangent(point)
        as_multiple = params + tangent * (factor - 1)
        as_power = params * factor ** np.nan_to_num(tangent / params)
        as_logarithm = params + tangent * math.log(factor)
        as_either = np.where(tangent * params > 0, as_multiple, as_power)
        guesses = np.array([params, params * factor, as_either, as_power, as_logarithm])
        guesses[:, self.held] = factor * params[self.held]
        guesses = self.objective.box.clip(guesses)
        losses = np.array([self.objective.value(guess) for guess in guesses])
        return self.refit(guesses[np.where(np.isfinite(losses), losses, np.inf).argmin()])

    def outwards(self, start: Point) -> list[Point] | None:
        """Follow the profile outwards until the loss has been level twice running.

        It returns None if the loss rises, or never levels off.
        """
        points, level_steps = [start], 0
        while len(points) < _MOST_POINTS:
            points.append(self.moved(points[-1], _OUTWARDS))
            gain = points[-2].loss - points[-1].loss
            if not (np.isfinite(gain) and gain >= -self.margin(_NO_CHANGE, points[-1])):
                return None
            level_steps = level_steps + 1 if gain <= self.margin(_LEVEL, points[-1]) else 0
            if level_steps == 2:
                return points
        return None

    def _start_of_level(self, point: Point) -> Point | None:
        """Leap inwards to roughly where the level ground begins.

        It returns None for a redundant parameter, whose profile is level everywhere.
        """
        for _ in range(_MOST_LEAPS):
            inner = self.moved(point, _LEAP)
            if not abs(inner.loss - point.loss) <= self.margin(_LEVEL, point):
                return point
            point = inner
        return None

    def last_worse(self, points: list[Point]) -> Point | None:
        """Walk inwards to the first point that fits noticeably worse than the profile's far end.

        It returns None if the loss falls on the way, since then the far end is only a plateau.
        """
        worse = points[-1].loss + self.margin(_NOTICEABLE, points[-1])
        point = self._start_of_level(next(each for each in points if each.loss <= worse))
        if point is None:
            return None
        for _ in range(_MOST_POINTS):
            outer, point = point, self.moved(point, _INWARDS)
            if not point.loss >= outer.loss - self.margin(_LEVEL, outer):
                return None
            if point.loss > worse:
                return point if np.isfinite(point.loss) else None
        return None


def suspects(objective: Objective, point: Point) -> list[int]:
    """List the parameters that are free to grow, beginning with those that the fit fixes least."""
    effects = np.nan_to_num(point.jacobian * point.params, posinf=0.0, neginf=0.0)
    flattest = np.linalg.svd(np.linalg.qr(effects, mode="r"))[2][-1]
    may_grow = np.isinf(objective.box.ahead(point.params)) & (point.params != 0)
    return [index for index in np.argsort(-np.abs(flattest)).tolist() if may_grow[index]]


def explained_by(objective: Objective, point: Point) -> float:
    """How far the point's loss is from that of a flat line at its mean prediction."""
    return abs(objective.loss_of(np.full_like(point.fitted, point.fitted.mean())) - point.loss)


def find_escape(objective: Objective, params: Params, solve: Solver) -> Escape | None:
    """Profile the likeliest parameters in turn, and return the first that runs away."""
    point = point_at(objective, params)
    explained = explained_by(objective, point)
    if not np.isfinite([explained, *params]).all():
        return None
    for index in suspects(objective, point)[:_MOST_SUSPECTS]:
        profile = Profile(objective, solve, index, explained)
        points = profile.outwards(profile.refit(params))
        if points and (near := profile.last_worse(points)):
            return Escape(index, near.params, points[-1].params)
    return None
