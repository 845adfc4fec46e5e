"""The figures of a single run."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from regjax.arrays import Floats, Inputs, PerRow
from regjax.data.dataset import Dataset
from regjax.data.split import Split
from regjax.records import FitRecord, History
from regjax.report.figures import cost
from regjax.report.figures.style import (
    BLUE,
    GREEN,
    ORANGE,
    PINK,
    RED,
    Drawings,
    axes,
    cloud,
    ink,
    logarithmic,
    normal_quantiles,
    shown_gaps,
    step_axis,
    tint,
)
from regjax.report.fit_text import target_name
from regjax.status import Status


class Scene(NamedTuple):
    """What the figures need beyond the saved result."""

    data: Dataset
    split: Split
    interval: Callable[[Inputs], tuple[PerRow, PerRow] | None]  # the 95% prediction interval
    at: Inputs
    landscape: cost.Landscape | None


def _points(ax: Axes, scene: Scene, x: PerRow, y: PerRow) -> None:
    kinds = [
        ("training rows", BLUE, "o"),
        ("held out", GREEN, "^"),
        ("dropped outliers", PINK, "x"),
    ]
    for rows, (label, colour, marker) in zip(scene.split, kinds):
        if len(rows):
            cloud(ax, x[rows], y[rows], label, colour, marker)


def _heights(record: FitRecord, scene: Scene) -> tuple[float, float, float]:
    """The least and largest y to show, and the margin about them.

    The data set the range, so that a diverged or wildly swinging curve cannot flatten them.
    """
    y = scene.data.y
    values = np.concatenate([[y.min(), y.max()], record.model.curve.exact_curve()(scene.at)])
    low, high = np.nanmin(values), np.nanmax(values)
    return low, high, 0.15 * (high - low) or 0.1 * abs(high) or 1.0


def _in_own_units(ax: Axes, data: Dataset) -> None:
    (variable,) = data.inputs
    if variable.log:
        logarithmic(ax, "x")
    if data.target.log:
        logarithmic(ax, "y")
    if variable.kind == "date":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    elif variable.kind == "time":
        ax.set_xlabel(f"{variable.name} ({variable.unit})")


def fitted_curve(record: FitRecord, scene: Scene) -> Figure:
    data = scene.data
    curve = record.model.curve
    (variable,) = data.inputs
    title = f"{data.target.name} against {variable.name}: {record.verdict.status}"
    figure, ax = axes(title, variable.name, data.target.name)
    is_time = variable.kind == "time"
    shown_x: Callable[[Floats], np.ndarray] = np.asarray if is_time else variable.decode
    shown_y = data.target.unlogged

    _points(ax, scene, shown_x(data.x[:, 0]), shown_y(data.y))
    if len(scene.at):
        at_x, at_y = shown_x(scene.at[:, 0]), shown_y(curve(scene.at))
        ax.plot(at_x, at_y, "D", color=RED, mec="white", ms=8, zorder=5, label="at")

    span = np.concatenate([[data.x.min(), data.x.max()], scene.at[np.isfinite(scene.at)]])
    grid = np.linspace(span.min(), span.max(), 400)[:, None]
    along = shown_x(grid[:, 0])
    band = scene.interval(grid)
    if band:
        lower, upper = map(shown_y, band)
        label = "95% prediction interval"
        ax.fill_between(along, lower, upper, color=ink(), alpha=tint(), lw=0, label=label)

    low, high, margin = _heights(record, scene)
    trained = curve(grid)
    share_in_view = np.mean((trained > low - margin) & (trained < high + margin))
    label = "trained" if share_in_view > 0.05 else "trained (off the scale)"
    drawable = np.clip(trained, low - 50 * margin, high + 50 * margin)
    ax.plot(along, shown_y(drawable), color=ORANGE, lw=3, label=label)
    label = "local optimum" if record.reference.is_local else "exact"
    ax.plot(along, shown_y(curve.exact_curve()(grid)), "--", color=ink(), lw=1.2, label=label)

    ax.set_ylim(*shown_y(np.array([low - margin, high + margin])))
    _in_own_units(ax, data)
    ax.legend(loc="best")
    return figure


def _predictions(record: FitRecord, scene: Scene) -> tuple[PerRow, str]:
    """A diverged run's predictions show nothing, so the figures show the optimum's, and say so."""
    curve = record.model.curve
    if record.verdict.status is Status.DIVERGED:
        return curve.exact_curve()(scene.data.x), " of the optimum (the run diverged)"
    return curve(scene.data.x), ""


def predicted_against_actual(record: FitRecord, scene: Scene) -> Figure:
    predicted, whose = _predictions(record, scene)
    name = target_name(record)
    figure, ax = axes(
        f"Predictions{whose} against actual values", f"actual {name}", f"predicted {name}"
    )
    _points(ax, scene, scene.data.y, predicted)
    ends = [scene.data.y.min(), scene.data.y.max()]
    ax.plot(ends, ends, "--", color=ink(), lw=1, label="a perfect fit")
    if len(scene.at) and not whose:
        values = record.model.curve(scene.at)
        ax.plot(values, values, "D", color=RED, mec="white", ms=8, label="at")
    ax.legend(loc="upper left")
    return figure


def residuals(record: FitRecord, scene: Scene) -> Figure:
    predicted, whose = _predictions(record, scene)
    figure, ax = axes(f"Residuals{whose}", f"predicted {target_name(record)}", "actual - predicted")
    _points(ax, scene, predicted, scene.data.y - predicted)
    ax.axhline(0, color=ink(), lw=1)
    if len(scene.split.train) < len(predicted):
        ax.legend(loc="best")
    return figure


def residual_quantiles(record: FitRecord, scene: Scene) -> Figure:
    figure, ax = axes(
        "Are the optimum's residuals normal?",
        "normal quantile",
        f"residual of {target_name(record)}",
    )
    x, y = scene.data.take(scene.split.train)
    normal_quantiles(ax, y - record.model.curve.exact_curve()(x))
    return figure


def gap_curve(record: FitRecord, history: History) -> Figure:
    figure, ax = axes(f"Distance from the optimum: {record.verdict.status}", "step", "gap")
    gaps = np.clip(np.nan_to_num(history.gap, nan=np.inf), shown_gaps(0), 1e30)
    ax.plot(history.step, gaps, ".-" if len(gaps) < 30 else "-", color=BLUE, label="gap")
    ax.axhline(record.verdict.threshold, color=ink(), ls="--", lw=1, label="converged below this")
    ax.set_ylim(
        min(gaps.min(), record.verdict.threshold) / 5, max(gaps.max(), record.verdict.threshold) * 5
    )
    ax.locator_params(axis="x", integer=True)
    logarithmic(ax, "y")
    ax.legend(loc="best")
    return figure


def cost_curve(record: FitRecord, history: History) -> Figure:
    figure, ax = axes("Cost against step", "step", f"cost ({record.settings['loss']})")
    costs = np.minimum(np.nan_to_num(history.loss, nan=np.inf), 1e200)
    least = record.reference.loss
    ax.plot(history.step, costs, ".-" if len(costs) < 30 else "-", color=BLUE, label="trained")
    ax.axhline(least, color=ink(), ls="--", lw=1, label="at the optimum")
    if costs.min() > 0 and costs.max() > 1e3 * costs[0]:
        ax.set_ylim(max(least, costs.min() / 1e3) / 5, costs.max() * 5)
        logarithmic(ax, "y")
    ax.locator_params(axis="x", integer=True)
    if history.step[-1] > 300:
        step_axis(ax)
    ax.legend(loc="best")
    return figure


def drawings(record: FitRecord, history: History, scene: Scene | None) -> Drawings:
    of_history: Drawings = {
        "gap": partial(gap_curve, record, history),
        "cost": partial(cost_curve, record, history),
    }
    if scene is None:
        return of_history
    is_curve = scene.data.x.shape[1] == 1 and not scene.data.indicators
    found: Drawings = {
        "fit": partial(fitted_curve if is_curve else predicted_against_actual, record, scene),
        **of_history,
        "residuals": partial(residuals, record, scene),
        "qq": partial(residual_quantiles, record, scene),
    }
    land = scene.landscape
    if land and len(land.optimum) == 1:
        found["bowl"] = partial(cost.bowl, land, history.coefficients)
    elif land:
        found["contours"] = partial(cost.contours, land, {"steps": history.coefficients})
        found["surface"] = partial(cost.surface, land, history.coefficients)
    return found
