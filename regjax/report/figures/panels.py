"""Small multiples: a panel for each combination of the swept keys that no axis or line shows."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regjax.numerics.arrays import Floats
from regjax.records.fit import Options
from regjax.records.tuning import Tuning, grouped, values_of
from regjax.report.figures.style import GREY, Picture, borrow, short
from regjax.report.labels import describe, value_text
from regjax.report.layout import number

Item = TypeVar("Item")

MOST_PANELS = 12
_MOST_TICKS = 12  # that name categories
_MOST_WRAPPED = 6  # names, each of which then has room for a word on a line
_CHARACTERS_ACROSS = 56  # a panel
_DECADES_FOR_LOG = 1.5  # that values must span to get a logarithmic axis

# The margins of a panel, in inches. They are fixed, since automatic layout draws everything twice.
_LEFT = 0.95
_RIGHT = 0.15
_BELOW = 0.6
_ABOVE = 0.3
_HEADING = 0.55  # above all the panels


class PanelShape(NamedTuple):
    """The size of one panel, in inches."""

    width: float
    height: float
    key_height: float = 0.0  # for a legend between its title and itself


def by_values(
    items: Iterable[Item], labels: Iterable[Options], names: Sequence[str]
) -> list[tuple[str, list[Item]]]:
    """Return a title and the items for each combination of these keys' values."""
    groups = grouped(zip(labels, items), lambda pair: values_of(pair[0], names)).values()
    return [(describe(own[0][0], names), [item for _, item in own]) for own in groups]


def panels(
    into: Axes | None,
    title: str,
    remarks: Sequence[str],
    names: Sequence[str],
    shape: PanelShape,
    margin: float = 0.0,
) -> tuple[Figure, list[Axes]]:
    """A figure with a panel for each name, up to `MOST_PANELS`, and a `margin` on its right."""
    if into is not None:
        return borrow(into, len(names)), [into]
    if len(names) > MOST_PANELS:
        remarks = [*remarks, f"The first {MOST_PANELS} of {len(names):,} panels."]
        names = names[:MOST_PANELS]
    columns = min(len(names), 2) if len(names) <= 4 else 3
    if len(names) == 1:
        shape = shape._replace(width=max(shape.width, 5.6), height=1.3 * shape.height)
    above = shape.key_height + (_ABOVE if any(names) else 0.1)
    cell = np.array([_LEFT + shape.width + _RIGHT, _BELOW + shape.height + above])
    size = cell * [columns, math.ceil(len(names) / columns)] + [margin, _HEADING]

    figure = Picture(tuple(size))
    figure.text(0.15 / size[0], 1 - 0.27 / size[1], title, size=11)
    figure.text(0.15 / size[0], 1 - 0.47 / size[1], " ".join(remarks), size=8, color=GREY)
    found = []
    for index, name in enumerate(names):
        row, column = divmod(index, columns)
        corner = np.array([column * cell[0] + _LEFT, size[1] - _HEADING - (row + 1) * cell[1]])
        left, bottom = (corner + np.array([0, _BELOW])) / size
        ax = figure.add_axes((left, bottom, shape.width / size[0], shape.height / size[1]))
        height = 1 + (shape.key_height + 0.06) / shape.height
        ax.text(0, height, short(name, 60), transform=ax.transAxes, size=10, weight="bold")
        ax.tick_params(labelsize=8)
        found.append(ax)
    return figure, found


def seed_remarks(tuning: Tuning) -> list[str]:
    if tuning.seeds == 1:
        return []
    return [f"Medians of {tuning.seeds} seeds, in a band that holds them all."]


def draw_seeds(ax: Axes, x: Floats, heights: list[Floats], is_joined: bool, colour: str) -> None:
    low, high = np.transpose([(np.fmin.reduce(own), np.fmax.reduce(own)) for own in heights])
    if is_joined and len(x) > 1:
        ax.fill_between(x, low, high, color=colour, alpha=0.2, lw=0)
    else:
        ax.vlines(x, low, high, color=colour, alpha=0.3, lw=6)


def decades(low: float, high: float, most: int) -> list[float]:
    """Choose round values for a logarithmic axis, between two logarithms."""
    first, last = math.ceil(low), math.floor(high)
    if high - low < _DECADES_FOR_LOG or first == last:
        powers = range(math.floor(low), math.ceil(high) + 1)
        values = [times * 10.0**power for power in powers for times in (1, 2, 5)]
        inside = [value for value in values if low <= math.log10(value) <= high]
        return inside if len(inside) > 1 else list(dict.fromkeys([10**low, 10**high]))
    return [10.0**power for power in range(first, last + 1, math.ceil((last - first + 1) / most))]


def _name_ticks(ax: Axes, places: Floats, names: list[str]) -> None:
    """A few long names take two lines each, and many are slanted."""
    width = _CHARACTERS_ACROSS // len(names)
    if len(names) > _MOST_WRAPPED and max(map(len, names)) > width:
        ax.set_xticks(places, [short(name, 14) for name in names], rotation=20)
        return
    shortened = [short(name, 2 * width) for name in names]
    ax.set_xticks(places, [f"{name[:width]}\n{name[width:]}".strip() for name in shortened])


class Across:
    """A horizontal axis for a swept key: of numbers, of their logarithms, or of categories."""

    def __init__(self, name: str, values: Iterable[object]) -> None:
        self.name = name
        distinct = {str(value): value for value in values}
        numbers = [value for value in distinct.values() if type(value) in (int, float)]
        self.is_numeric = len(numbers) == len(distinct)
        self._numbers = np.array(numbers, float)
        self._categories = distinct
        self._is_log = False
        if self.is_numeric and self._numbers.min() > 0:
            self._is_log = bool(np.ptp(np.log10(self._numbers)) >= _DECADES_FOR_LOG)
        elif self.is_numeric:  # 0 beside values that span decades, as for l2
            above = np.log10(self._numbers[self._numbers > 0])
            self.is_numeric = not (len(above) and np.ptp(above) >= _DECADES_FOR_LOG)

    def places(self, values: Sequence[object]) -> Floats:
        if not self.is_numeric:
            order = {text: place for place, text in enumerate(self._categories)}
            return np.array([order[str(value)] for value in values], float)
        numbers = np.array(values, float)
        return np.log10(numbers) if self._is_log else numbers

    def label(self, ax: Axes) -> None:
        ax.set_xlabel(short(self.name), size=9)
        values = list(self._categories.values())
        places = self.places(values)
        room = 0.04 * np.ptp(places) if self.is_numeric else 0.4
        if self._is_log:
            ticks = decades(places.min(), places.max(), 7)
            ax.set_xticks(np.log10(ticks), [number(tick, 2) for tick in ticks])
        elif not self.is_numeric:
            every = math.ceil(len(values) / _MOST_TICKS)
            _name_ticks(ax, places[::every], [value_text(value) for value in values[::every]])
        elif (places == places.round()).all():
            ax.locator_params(axis="x", integer=True)
        ax.set_xlim(places.min() - (room or 1), places.max() + (room or 1))
