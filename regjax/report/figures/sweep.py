"""The figures of a sweep."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from regjax.arrays import PerStep
from regjax.records import History, RunFacts, RunRow, SweepRecord
from regjax.report.figures.style import (
    BLUE,
    GREEN,
    ORANGE,
    Drawings,
    axes,
    line_styles,
    logarithmic,
    short,
    shown_gaps,
    side_legend,
    step_axis,
)
from regjax.report.layout import number
from regjax.status import Status

Item = TypeVar("Item")
Key = TypeVar("Key")

_MOST_HEAT_MAPS = 4  # one for each optimizer, the best first
_MOST_RATES = 40  # across a heat map, where more would leave no room for the marks
_MARKS = {
    Status.CONVERGED: "o",
    Status.UNFINISHED: ">",
    Status.STALLED: "s",
    Status.DIVERGED: "X",
    Status.UNDETERMINED: "_",
}


class Run(NamedTuple):
    row: RunRow
    facts: RunFacts


def _grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _gap(run: Run) -> float:
    return run.row.gap if math.isfinite(run.row.gap) else math.inf


def _degree(run: Run) -> int:
    return run.facts.degree or 0


def _scale_curves(ax: Axes, curves: Sequence[PerStep]) -> None:
    """From the highest start down to the least value."""
    start = max(curve[0] for curve in curves)
    least = min(np.nanmin(curve) for curve in curves)
    bottom = max(least, 1e-12 * start) / 1.3
    ax.set_ylim(bottom, 10 * start + 1e-300 if start else 1)
    logarithmic(ax, "y")


def loss_curves(histories: Mapping[str, History]) -> Figure:
    figure, ax = axes("Loss against step", "step", "loss", legend_room=True)
    for (name, history), style in zip(histories.items(), line_styles()):
        losses = np.nan_to_num(history.loss, nan=np.inf, posinf=1e200)
        ax.plot(history.step, losses, lw=1.2, label=short(name, 36), **style)
    curves = [history.loss for history in histories.values()]
    if min(np.nanmin(curve) for curve in curves) > 0:
        _scale_curves(ax, curves)
    step_axis(ax)
    side_legend(ax)
    return figure


def gap_against_rate(runs: Sequence[Run], scope: str) -> Figure:
    title = f"Final gap against rate{scope}"
    figure, ax = axes(title, "learning rate", "gap (diverged runs at the top)", legend_room=True)
    by_optimizer = _grouped(runs, lambda run: run.facts.optimizer)
    for (name, own), style in zip(by_optimizer.items(), line_styles()):
        by_rate = _grouped(own, lambda run: run.facts.lr)
        rates = sorted(by_rate)
        gaps = [min(map(_gap, by_rate[lr])) for lr in rates]
        marker = "." if len(rates) < 60 else ""
        ax.plot(rates, shown_gaps(gaps), marker=marker, lw=1.2, label=short(name, 30), **style)
    logarithmic(ax, "x")
    logarithmic(ax, "y")
    side_legend(ax)
    return figure


def _label_cells(axis: Axis, values: Sequence[float], most: int) -> None:
    every = math.ceil(len(values) / most)
    axis.set_ticks(range(0, len(values), every), [number(value, 2) for value in values[::every]])


def heat_map(runs: Sequence[Run], scope: str) -> Figure:
    figure, ax = axes(f"Gap by rate and degree{scope}", "learning rate", "degree", legend_room=True)
    degrees = sorted({_degree(run) for run in runs})
    rates = sorted({run.facts.lr for run in runs})
    rates = rates[:: math.ceil(len(rates) / _MOST_RATES)]
    cells = _grouped(runs, lambda run: (_degree(run), run.facts.lr))

    shades = np.full((len(degrees), len(rates)), np.nan)
    places = defaultdict(list)
    for up, across in np.ndindex(len(degrees), len(rates)):
        best = min(cells.get((degrees[up], rates[across]), []), key=_gap, default=None)
        if best is None:
            continue
        places[best.row.status].append((across, up))
        if best.row.status is not Status.UNDETERMINED:
            shades[up, across] = np.log10(shown_gaps(_gap(best)))

    image = ax.imshow(shades, cmap="cividis", vmin=-16, vmax=2, origin="lower", aspect="auto")
    for status, marker in _MARKS.items():
        if status in places:
            x, y = np.transpose(places[status])
            ax.plot(x, y, marker, color="black", mfc="white", mew=0.8, ms=6, label=str(status))
    _label_cells(ax.xaxis, rates, most=6)
    _label_cells(ax.yaxis, degrees, most=15)
    ax.grid(False)
    side_legend(ax)
    bar = figure.add_axes((0.75, 0.12, 0.02, 0.45))
    figure.colorbar(image, bar, label="log10 gap", extend="both")
    return figure


class _Series(NamedTuple):
    label: str
    colour: str
    style: str
    points: list[tuple[float, float]]  # the loss and its standard error, at each degree


def _error_series(rows: Sequence[RunRow], columns: Sequence[str]) -> list[_Series]:
    series = [_Series("training", BLUE, "o-", [(row.final_loss, np.nan) for row in rows])]
    if "cv_loss" in columns:
        points = [(row.cv_loss, row.cv_se) for row in rows]
        series.append(_Series("cross-validated", ORANGE, "s-", points))
    elif "exact_loo_loss" in columns:
        points = [(row.exact_loo_loss, row.exact_loo_se) for row in rows]
        series.append(_Series("leave-one-out of the exact fit", ORANGE, "s-", points))
    elif "loo_loss" in columns:
        points = [(row.loo_loss, row.loo_se) for row in rows]
        series.append(_Series("leave-one-out", ORANGE, "s-", points))
    if "test_loss" in columns:
        series.append(_Series("test", GREEN, "^:", [(row.test_loss, np.nan) for row in rows]))
    return series


def error_against_degree(runs: Sequence[Run], columns: Sequence[str], loss: str) -> Figure:
    figure, ax = axes("Training and held-out error", "degree", f"loss ({loss})")
    by_degree = _grouped(runs, _degree)
    best = [min(by_degree[degree], key=_gap) for degree in sorted(by_degree)]
    best = [run for run in best if run.row.status not in (Status.DIVERGED, Status.UNDETERMINED)]
    degrees = [_degree(run) for run in best]
    shown: list[float] = []
    for label, colour, style, points in _error_series([run.row for run in best], columns):
        values, errors = np.where(np.isfinite(points), points, np.nan).reshape(-1, 2).T
        bars = None
        if not np.isnan(errors).all():
            bars = np.minimum(errors, 0.99 * values)  # a logarithmic axis cannot reach 0
            label += " ± 1 standard error"
        ax.errorbar(degrees, values, bars, fmt=style, color=colour, capsize=3, label=label)
        shown.extend(values[values > 0])
    if shown and max(shown) > 30 * min(shown):
        ax.set_ylim(max(min(shown), 1e-3 * float(np.median(shown))) / 2, 3 * max(shown))
        logarithmic(ax, "y")
    ax.locator_params(axis="x", integer=True)
    ax.legend(loc="best")
    return figure


def _heat_maps(runs: Sequence[Run], best_optimizer: str) -> Drawings:
    by_optimizer = _grouped(runs, lambda run: run.facts.optimizer)
    names = sorted(by_optimizer, key=lambda name: name != best_optimizer)
    found: Drawings = {}
    for place, name in enumerate(names[:_MOST_HEAT_MAPS], 1):
        key = "heatmap" if place == 1 else f"heatmap_{place}"
        found[key] = partial(heat_map, by_optimizer[name], f", for {name}")
    return found


def sweep_drawings(record: SweepRecord, histories: Mapping[str, History], loss: str) -> Drawings:
    """Each figure holds the runs that share the best run's loss and rows."""
    runs = [Run(row, facts) for row, facts in zip(record.table.rows, record.facts) if facts.rival]
    with_degree = [run for run in runs if run.facts.degree]
    best = record.facts[record.leaders[0]]
    several_rates = len({run.facts.lr for run in runs}) > 1
    several_degrees = len({run.facts.degree for run in with_degree}) > 1

    found: Drawings = {}
    if several_degrees:
        found["degrees"] = partial(error_against_degree, with_degree, record.table.columns, loss)
    if several_rates:
        at_best_degree = [run for run in runs if run.facts.degree == best.degree]
        scope = f", at degree {best.degree}" if several_degrees else ""
        found["rates"] = partial(gap_against_rate, at_best_degree, scope)
    if several_rates and several_degrees:
        found |= _heat_maps(with_degree, best.optimizer)
    if histories:
        found["curves"] = partial(loss_curves, histories)
    return found
