"""Chooses a linear or a logarithmic axis for measurements, and makes room for a zero on it."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.scale import LogTransform, SymmetricalLogTransform
from matplotlib.ticker import SymmetricalLogLocator
from matplotlib.transforms import IdentityTransform, Transform
from numpy.typing import ArrayLike

from regjax.numerics.arrays import Floats
from regjax.numerics.spread import sample_of
from regjax.report.figures.style import logarithmic

_TWO_DECADES = 100  # the least ratio of the largest value to the smallest
_CROWDED = 0.15  # of a plain axis: half the values would be squeezed into this much of it
_ROOM_FOR_ZERO = 0.7  # decades, between 0 and the start of the logarithmic part
_POWER_LAW = 0.98  # the correlation of log y with log x. A curve with a plateau has less


class _ClearOfZero(SymmetricalLogLocator):
    """0 and the powers of ten, without one whose label would run into that of 0."""

    def __init__(self, linear_below: float) -> None:
        super().__init__(base=10, linthresh=linear_below)
        self.nearest = linear_below / 2

    def tick_values(self, vmin: float, vmax: float) -> list[float]:
        ticks = super().tick_values(vmin, vmax)
        return sorted({0.0, *(tick for tick in ticks if abs(tick) >= self.nearest)})


class Scale(NamedTuple):
    is_log: bool = False
    linear_below: float = 0.0  # a logarithmic axis that must show 0 is linear up to here

    @property
    def _transform(self) -> Transform:
        if self.linear_below:
            return SymmetricalLogTransform(10, self.linear_below, _ROOM_FOR_ZERO)
        return LogTransform(10) if self.is_log else IdentityTransform()

    def between(self, low: float, high: float, shares: Floats) -> Floats:
        """The values that lie these shares of the way from `low` to `high`, as the eye sees it."""
        start, end = self._transform.transform(np.array([low, high]))
        return self._transform.inverted().transform(start + shares * (end - start))

    def apply(self, ax: Axes, which: str) -> None:
        """Give an axis this scale. Call it after plotting."""
        if self.linear_below:
            logarithmic(ax, which, linthresh=self.linear_below, linscale=_ROOM_FOR_ZERO)
            getattr(ax, f"{which}axis").set_major_locator(_ClearOfZero(self.linear_below))
            # Margins that were made for a plain axis would reach decades below 0.
            ax.autoscale_view(scalex=which == "x", scaley=which == "y")
        elif self.is_log:
            logarithmic(ax, which)


def _logarithmic_from(least: float, has_zero: bool) -> Scale:
    """Make a scale that is logarithmic from the least positive value, and linear below it.

    Both axes change at the lowest standard, so that a line through the blank has no kink.
    """
    return Scale(True, least if has_zero else 0.0)


def scale_of(values: Floats) -> Scale:
    """Choose a logarithmic scale for a dilution series, but not for even values with one near 0."""
    positive = values[values > 0]
    if not len(positive) or (values < 0).any():
        return Scale()
    least, most = positive.min(), positive.max()
    middle = np.median(np.unique(sample_of(positive)))
    if most < _TWO_DECADES * least or middle > _CROWDED * most:
        return Scale()
    return _logarithmic_from(least, has_zero=bool((values == 0).any()))


def scale_of_response(x: Floats, y: Floats, also: ArrayLike = ()) -> Scale:
    """Choose y's scale beside a logarithmic x. It must be able to show the values in `also`.

    It is logarithmic too if y goes as a power of x, so that a straight line stays straight.
    """
    dosed = x > 0
    responses = y[dosed]
    least = responses.min()
    if least <= 0 or responses.max() < _TWO_DECADES / 2 * least:  # a background takes some away
        return Scale()
    if abs(np.corrcoef(np.log(x[dosed]), np.log(responses))[0, 1]) < _POWER_LAW:
        return Scale()
    return _logarithmic_from(
        least, has_zero=bool(y.min() < least or np.any(np.less_equal(also, 0)))
    )
