"""Reads a fitted curve backwards: the x that gives a measured y, with its interval.

This is inverse prediction, or calibration. Each solution is bracketed on a grid and then found by
bisection.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regjax.data.variables import Variable
from regjax.inference.intervals import Estimates
from regjax.inference.propagation import PointErrors
from regjax.models.curve import Curve
from regjax.numerics.arrays import Flags, Floats, Indices

Function = Callable[[Floats], Floats]

_GRID = 2001  # points across the training range, between which the curve is taken not to turn
_NEAREST = 1e-9  # the grid's least distance from an end of that range, in widths of the range
_FURTHEST = 10.0  # the grid's greatest such distance
_HALVINGS = 60  # of a bracket in bisection, which shrink it to rounding error
_DOUBLINGS = 24  # of an interval's half-width, after which it has no end
_STEP = 1e-5  # of a central difference, relative to |x| or to the width of the range


class Inversion(NamedTuple):
    """The solutions: a row for each x that gives a measured y, and one for each y without any."""

    position: Indices  # among the measured values
    y: Floats
    x: Estimates
    solutions: Indices  # how many that y has
    extrapolated: Flags

    def unlogged(self, variable: Variable, target: Variable) -> "Inversion":
        """Undo any logarithm that the model takes of x or of y. A date stays a number."""
        value, _, lower, upper = map(variable.unlogged, self.x)
        stderr = self.x.stderr * value if variable.log else self.x.stderr
        return self._replace(y=target.unlogged(self.y), x=Estimates(value, stderr, lower, upper))


def _bisect(holds: Callable[[Floats], Flags], inside: Floats, outside: Floats) -> Floats:
    """Find where `holds` turns false, between each `inside` point and its `outside` one."""
    for _ in range(_HALVINGS):
        middle = inside + (outside - inside) / 2
        has_held = holds(middle)
        inside, outside = np.where(has_held, middle, inside), np.where(has_held, outside, middle)
    return inside + (outside - inside) / 2


def _grid(low: float, high: float) -> Floats:
    """Make the grid to bracket solutions on, which reaches beyond the training range.

    It is dense near both ends too, since calibration standards are often spread over decades.
    """
    offsets = (high - low) * np.geomspace(_NEAREST, _FURTHEST, _GRID // 2)
    near_ends = [end + sign * offsets for end in (low, high) for sign in (-1, 1)]
    return np.unique(np.concatenate([np.linspace(low, high, _GRID), *near_ends]))


def _before_poles(curve: Function, grid: Floats, low: float, high: float) -> Floats:
    """Cut the grid at the nearest pole on each side of the training range.

    Beyond a pole lies another branch of the curve, of which the data say nothing.
    """
    directions = np.sign(np.diff(curve(grid)))
    is_jump = (directions[1:-1] == -directions[:-2]) & (directions[1:-1] == -directions[2:])
    # Rounding makes a level curve jump too, but not by more than the data span.
    is_jump &= np.abs(np.diff(curve(grid)))[1:-1] > np.ptp(curve(np.linspace(low, high, _GRID)))
    before, after = grid[1:-2][is_jump], grid[2:-1][is_jump]
    first, last = (
        after[after <= low].max(initial=-np.inf),
        before[before >= high].min(initial=np.inf),
    )
    return grid[(first <= grid) & (grid <= last)]


class _Roots(NamedTuple):
    position: Indices  # of the y
    x: Floats


def _roots(curve: Function, grid: Floats, y: Floats) -> _Roots:
    """Find each x on the grid's span at which the curve equals one of the y.

    The grid is cut into pieces on which the curve is monotonic, and each has at most one for a y.
    """
    heights = curve(grid)
    directions = np.nan_to_num(np.sign(np.diff(heights)))
    turns = np.flatnonzero(np.diff(directions)) + 1
    positions, cells = [np.empty(0, int)], [np.empty(0, int)]
    for first, last in zip([0, *turns], [*turns, len(directions)]):
        if direction := directions[first]:
            rising, sought = direction * heights[first : last + 1], direction * y
            positions.append(np.flatnonzero((rising[0] < sought) & (sought <= rising[-1])))
            cells.append(first + np.searchsorted(rising, sought[positions[-1]]) - 1)
    position, cell = np.concatenate(positions), np.concatenate(cells)
    if not len(cell):
        return _Roots(position, np.empty(0))
    direction, sought = directions[cell], y[position]
    x = _bisect(lambda at: direction * (curve(at) - sought) < 0, grid[cell], grid[cell + 1])
    # A pole also takes the curve from one side of y to the other.
    is_root = np.abs(curve(x) - sought) <= np.abs(heights[cell + 1] - heights[cell]) / 1e3
    return _Roots(position[is_root], x[is_root])


def _chosen(roots: _Roots, count: int, low: float, high: float) -> _Roots:
    """Keep for each y its roots in the training range, or else the nearest one, or else NaN."""
    beyond = np.maximum(np.maximum(low - roots.x, roots.x - high) - _NEAREST * (high - low), 0)
    least = np.full(count, np.inf)
    np.minimum.at(least, roots.position, beyond)
    is_kept, unsolved = beyond == least[roots.position], np.flatnonzero(np.isinf(least))
    position = np.append(roots.position[is_kept], unsolved)
    x = np.append(roots.x[is_kept], np.full(len(unsolved), np.nan))
    order = np.lexsort((x, position))
    return _Roots(position[order], x[order])


def _end(is_plausible: Callable[[Floats], Flags], x: Floats, step: Floats) -> Floats:
    """Find one end of each interval, by steps from x that double and then by bisection.

    The end is infinite if every point that is tried is plausible.
    """
    inside, outside = x, x + step
    for _ in range(_DOUBLINGS):
        goes_on = is_plausible(outside)
        if not goes_on.any():
            break
        inside = np.where(goes_on, outside, inside)
        outside = np.where(goes_on, x + 2 * (outside - x), outside)
    return np.where(goes_on, np.sign(step) * np.inf, _bisect(is_plausible, inside, outside))


def _estimates(
    curve: Function,
    width: float,
    x: Floats,
    y: Floats,
    errors: PointErrors,
    weights: Floats | None,
    repeats: int,
) -> Estimates:
    """Give each solution its standard error, by the delta method, and its interval.

    As in Fieller's method, the interval holds each x whose own interval of y holds the measured y.
    `width` is that of the training range of x, and `weights` are those of the measured y.
    """
    step = _STEP * np.clip(np.abs(x), _STEP * width, width)
    slope = (curve(x + step) - curve(x - step)) / (2 * step)
    stderr = errors.stderr(x[:, None], weights, repeats) / np.abs(slope)

    def is_plausible(at: Floats) -> Flags:
        below, above = errors.margins(at[:, None], weights, repeats)
        rise = y - curve(at)
        return (-below <= rise) & (rise <= above)

    first_step = np.clip(stderr / 2, np.spacing(np.abs(x) + width), width)
    return Estimates(
        x, stderr, _end(is_plausible, x, -first_step), _end(is_plausible, x, first_step)
    )


def invert(
    fitted: Curve,
    x_range: tuple[float, float],
    y: Floats,
    errors: PointErrors | None,
    weights: Floats | None,
    repeats: int,
) -> Inversion:
    """Find each x at which the exact curve equals a measured y, with its error and its interval.

    x and y are as the model has them, and `x_range` is that of the training rows. Each y is the
    mean of `repeats` measurements. Without `errors`, the errors and the intervals are NaN.
    """
    low, high = x_range

    def curve(x: Floats) -> Floats:
        return fitted.exact_curve()(x[:, None])

    with np.errstate(all="ignore"):
        grid = _before_poles(curve, _grid(low, high), low, high)
        position, x = _chosen(_roots(curve, grid, y), len(y), low, high)
        found = Estimates(x, *np.full((3, len(x)), np.nan))
        if errors:
            own = None if weights is None else weights[position]
            found = _estimates(curve, high - low, x, y[position], errors, own, repeats)
    slack = _NEAREST * (high - low)
    return Inversion(
        position=position,
        y=y[position],
        x=found,
        solutions=np.bincount(position[~np.isnan(x)], minlength=len(y))[position],
        extrapolated=(x < low - slack) | (x > high + slack),
    )
