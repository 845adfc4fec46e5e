"""The figures of a summary: a panel for each column."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from regjax.report.figures.style import (
    BLUE,
    ORANGE,
    SKY,
    Drawings,
    Picture,
    cloud,
    ink,
    normal_quantiles,
    short,
)

MOST = 12  # panels in a figure
Stats = Mapping[str, Any]


def _histogram(ax: Any, stats: Stats, values: np.ndarray) -> None:
    values = values[~np.isnan(values)]
    bins, span = int(np.clip(np.sqrt(len(values)), 5, 60)), (values.min(), values.max())
    levels = np.unique(values[:: len(values) // 10_000 + 1])
    # Rounded values get the same number of their levels in each bar, or the bars would show stripes.
    if 1 < len(levels) < 500 and span[1] - span[0] < 1000 * (grain := np.diff(levels).min()):
        width = grain * np.ceil((span[1] - span[0]) / grain / bins)
        bins = int((span[1] - span[0] + grain / 2) // width) + 1
        span = (span[0] - grain / 2, span[0] - grain / 2 + bins * width)
    counts, edges = np.histogram(values - span[0], bins, (0, span[1] - span[0]))
    ax.stairs(counts, edges + span[0], fill=True, color=SKY)
    if stats["std"]:
        z = np.linspace(-3.5, 3.5, 150)
        height = len(values) * (edges[1] - edges[0]) / (stats["std"] * np.sqrt(2 * np.pi))
        ax.plot(stats["mean"] + z * stats["std"], height * np.exp(-z * z / 2), color=ink(), lw=1.2)
    ax.set(xlabel=short(stats["column"], 32), ylabel="rows")


def _box(ax: Any, stats: Stats, values: np.ndarray) -> None:
    inside = values[(values >= stats["lower_fence"]) & (values <= stats["upper_fence"])]
    outside = np.sort(values[(values < stats["lower_fence"]) | (values > stats["upper_fence"])])
    fliers = outside[np.linspace(0, len(outside) - 1, min(len(outside), 500)).round().astype(int)]
    box = {
        "med": stats["median"],
        "q1": stats["q1"],
        "q3": stats["q3"],
        "whislo": inside.min(),
        "whishi": inside.max(),
    }
    looks = {"medianprops": {"color": ORANGE, "lw": 2}, "flierprops": {"mec": BLUE, "ms": 4}}
    ax.bxp([box | {"fliers": fliers}], orientation="horizontal", widths=0.5, **looks)
    ax.set(xlabel=short(stats["column"], 32), yticks=[])


def _quantiles(ax: Any, stats: Stats, values: np.ndarray) -> None:
    normal_quantiles(ax, values[~np.isnan(values)])
    ax.set(xlabel="normal quantile", ylabel=short(stats["column"], 24))


def _scatter(target: str, y: np.ndarray, ax: Any, stats: Stats, values: np.ndarray) -> None:
    both = ~(np.isnan(values) | np.isnan(y))
    cloud(ax, values[both], y[both])
    ax.set(xlabel=short(stats["column"], 32), ylabel=short(target, 24))


def _panels(
    title: str, draw: Callable[..., None], columns: list[tuple[Stats, np.ndarray]]
) -> Figure:
    shown = columns[:MOST]
    across = min(len(shown), 2 if len(shown) == 4 else 3)
    down = -(-len(shown) // across)
    width, height = max(3.6 * across, 6.6), max(2.6 * down + 0.5, 4.0)
    figure = Picture((width, height))
    margins = {
        "left": 0.95 / width,
        "right": 1 - 0.25 / width,
        "bottom": 0.6 / height,
        "top": 1 - 0.55 / height,
    }
    grid = figure.add_gridspec(down, across, wspace=0.42, hspace=0.42, **margins)
    figure.suptitle(
        title + f" (the first {MOST} of {len(columns)} columns)" * (len(columns) > MOST),
        x=0.02,
        ha="left",
        size=11,
    )
    for place, column in enumerate(shown):
        ax = figure.add_subplot(grid[place])
        draw(ax, *column)
        ax.locator_params(axis="x", nbins=4)
    return figure


def drawings(table: list[Stats], values: np.ndarray) -> Drawings:
    """The last column is y."""
    columns = [(stats, each) for stats, each in zip(table, values) if stats["count"]]
    kinds = {
        "histogram": ("Histograms, with the fitted Gaussian", _histogram),
        "box": ("Box plots", _box),
        "qq": ("Normal Q-Q plots", _quantiles),
    }
    found: Drawings = {
        name: partial(_panels, title, draw, columns)
        for name, (title, draw) in kinds.items()
        if columns
    }
    if len(columns) > 1:
        name, y = columns[-1][0]["column"], columns[-1][1]
        found["scatter"] = partial(
            _panels, f"{short(name)} against each x", partial(_scatter, name, y), columns[:-1]
        )
    return found
