"""The figures of a summary: a panel for each column."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regjax.data.statistics import Columns, ColumnSummary
from regjax.numerics.arrays import PerRow
from regjax.report.figures.style import (
    BLUE,
    ORANGE,
    SKY,
    Drawings,
    Picture,
    borrow,
    cloud,
    ink,
    normal_quantiles,
    short,
)

MOST = 12  # panels in a figure
Panel = Callable[[Axes, ColumnSummary, PerRow], None]


def _bins(values: PerRow) -> tuple[int, tuple[float, float]]:
    """How many bars, and the span that they cover."""
    bins = int(np.clip(np.sqrt(len(values)), 5, 60))
    low, high = values.min(), values.max()
    levels = np.unique(values[:: len(values) // 10_000 + 1])
    grain = np.diff(levels).min() if 1 < len(levels) < 500 else 0.0
    is_rounded = high - low < 1000 * grain
    if not is_rounded:
        return bins, (low, high)
    # Each bar gets the same number of levels, or the bars would show stripes.
    width = grain * np.ceil((high - low) / grain / bins)
    bins = int((high - low + grain / 2) // width) + 1
    return bins, (low - grain / 2, low - grain / 2 + bins * width)


def _histogram(ax: Axes, stats: ColumnSummary, values: PerRow) -> None:
    values = values[~np.isnan(values)]
    bins, span = _bins(values)
    counts, edges = np.histogram(values - span[0], bins, (0, span[1] - span[0]))
    ax.stairs(counts, edges + span[0], fill=True, color=SKY)
    if stats.std > 0:
        z = np.linspace(-3.5, 3.5, 150)
        height = len(values) * (edges[1] - edges[0]) / (stats.std * np.sqrt(2 * np.pi))
        ax.plot(stats.mean + z * stats.std, height * np.exp(-z * z / 2), color=ink(), lw=1.2)
    ax.set(xlabel=short(stats.name, 32), ylabel="rows")


def _box(ax: Axes, stats: ColumnSummary, values: PerRow) -> None:
    inside = values[(values >= stats.lower_fence) & (values <= stats.upper_fence)]
    outside = np.sort(values[stats.is_outlier(values)])
    fliers = outside[np.linspace(0, len(outside) - 1, min(len(outside), 500)).round().astype(int)]
    box = {
        "med": stats.median,
        "q1": stats.q1,
        "q3": stats.q3,
        "whislo": inside.min(),
        "whishi": inside.max(),
    }
    ax.bxp(
        [box | {"fliers": fliers}],
        orientation="horizontal",
        widths=0.5,
        medianprops={"color": ORANGE, "lw": 2},
        flierprops={"mec": BLUE, "ms": 4},
    )
    ax.set(xlabel=short(stats.name, 32), yticks=[])


def _quantiles(ax: Axes, stats: ColumnSummary, values: PerRow) -> None:
    normal_quantiles(ax, values[~np.isnan(values)])
    ax.set(xlabel="normal quantile", ylabel=short(stats.name, 24))


def _scatter(target: str, y: PerRow, ax: Axes, stats: ColumnSummary, values: PerRow) -> None:
    both = ~(np.isnan(values) | np.isnan(y))
    cloud(ax, values[both], y[both])
    ax.set(xlabel=short(stats.name, 32), ylabel=short(target, 24))


def _panels(
    title: str, draw: Panel, columns: list[tuple[ColumnSummary, PerRow]], into: Axes | None = None
) -> Figure:
    shown = columns[:MOST]
    if into is not None:
        figure = borrow(into, len(shown))
        draw(into, *shown[0])
        return figure
    across = min(len(shown), 2 if len(shown) == 4 else 3)
    down = math.ceil(len(shown) / across)
    width = max(3.6 * across, 6.6)
    height = max(2.6 * down + 0.5, 4.0)
    figure = Picture((width, height))
    margins = {
        "left": 0.95 / width,
        "right": 1 - 0.25 / width,
        "bottom": 0.6 / height,
        "top": 1 - 0.55 / height,
    }
    grid = figure.add_gridspec(down, across, wspace=0.42, hspace=0.42, **margins)
    if len(columns) > MOST:
        title += f" (the first {MOST} of {len(columns)} columns)"
    figure.suptitle(title, x=0.02, ha="left", size=11)
    for place, column in enumerate(shown):
        ax = figure.add_subplot(grid[place])
        draw(ax, *column)
        ax.locator_params(axis="x", nbins=4)
    return figure


def drawings(table: Sequence[ColumnSummary], values: Columns) -> Drawings:
    """Return a summary's figures by name. The last column is y."""
    columns = [(stats, each) for stats, each in zip(table, values) if stats.count]
    if not columns:
        return {}
    found: Drawings = {
        "histogram": partial(_panels, "Histograms, with the fitted Gaussian", _histogram, columns),
        "box": partial(_panels, "Box plots", _box, columns),
        "qq": partial(_panels, "Normal Q-Q plots", _quantiles, columns),
    }
    *xs, (target, y) = columns
    if xs:
        title = f"{short(target.name)} against each x"
        found["scatter"] = partial(_panels, title, partial(_scatter, target.name, y), xs)
    return found
