"""The rows behind a fit, as its figures show them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from regjax.data.dataset import Dataset
from regjax.data.kinds import Kind
from regjax.data.split import Split
from regjax.data.variables import Variable
from regjax.numerics.arrays import Flags, Indices, Inputs, PerRow
from regjax.records.fit import FitRecord
from regjax.report.figures.ground import CostLandscape
from regjax.report.figures.style import BLUE, GREEN, PINK, cloud
from regjax.status import Status

MOST_LEVELS = 8  # more curves cannot be told apart

Band = tuple[PerRow, PerRow]  # its lower and upper edges


class Level(NamedTuple):
    """The rows that agree in every text column."""

    name: str
    example: PerRow  # the x of one of them
    holds: Flags  # whether each row of the data is among them


class Scene(NamedTuple):
    """What the figures need beyond the saved result."""

    data: Dataset
    split: Split
    interval: Callable[[Inputs, str], Band | None]  # of the kind "prediction" or "confidence"
    at: Inputs
    landscape: CostLandscape | None

    @property
    def is_curve(self) -> bool:
        """Whether the fit is a single curve against one x."""
        return self.data.x.shape[1] == 1 and not self.data.indicators

    @property
    def along(self) -> tuple[Variable, int]:
        """The first input that is not text, and its column of x."""
        variable = next(each for each in self.data.inputs if each.kind != Kind.LABEL)
        return variable, min(set(range(self.data.x.shape[1])) - set(self.data.indicators))

    def levels(self) -> list[Level]:
        """The level of each curve. It is empty unless a few curves against one x show the fit."""
        data = self.data
        if data.x.shape[1] - len(data.indicators) != 1:
            return []
        levels = [Level("", data.x[0], np.ones(len(data.y), bool))]
        for variable, codes in _level_codes(data):
            parts = [
                (f"{level.name}, {name}" if level.name else name, level.holds & (codes == code))
                for level in levels
                for code, name in enumerate(variable.levels)
            ]
            levels = [Level(name, data.x[own.argmax()], own) for name, own in parts if own.any()]
            if len(levels) > MOST_LEVELS:
                return []
        return levels


def _level_codes(data: Dataset) -> list[tuple[Variable, Indices]]:
    """Each text column, with every row's position among its levels."""
    found, first = [], 0
    for variable in data.inputs:
        width = len(variable.names)
        if variable.kind == Kind.LABEL:
            positions = np.arange(len(variable.levels))[-width:]
            found.append((variable, (data.x[:, first : first + width] @ positions).astype(int)))
        first += width
    return found


def has_converged(record: FitRecord) -> bool:
    """Say whether the run converged, in which case it and the optimum are drawn as one fit."""
    return record.verdict.status is Status.CONVERGED


def draw_rows(ax: Axes, scene: Scene, x: PerRow, y: PerRow, bars: Band | None = None) -> None:
    name = "data ±1σ" if bars else "data"
    kinds = [(name, BLUE, "o"), ("held out", GREEN, "^"), ("dropped outliers", PINK, "x")]
    for rows, (label, colour, marker) in zip(scene.split, kinds):
        if len(rows):
            own_bars = bars and (bars[0][rows], bars[1][rows])
            cloud(ax, x[rows], y[rows], label, colour, marker, own_bars)
