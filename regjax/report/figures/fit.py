"""The figures of a single run."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from regjax.data.dataset import Dataset
from regjax.data.split import Split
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
from regjax.report.fit_text import Record, target_name


class Scene(NamedTuple):
    """What the figures need beyond the saved result."""

    data: Dataset
    split: Split
    predictor: Any
    at: np.ndarray  # (points, inputs)
    landscape: cost.Landscape | None


def _points(ax: Any, scene: Scene, x: np.ndarray, y: np.ndarray) -> None:
    kinds = [
        ("training rows", BLUE, "o"),
        ("held out", GREEN, "^"),
        ("dropped outliers", PINK, "x"),
    ]
    for rows, (label, colour, marker) in zip(scene.split, kinds):
        if len(rows):
            cloud(ax, x[rows], y[rows], label, colour, marker)


def fitted_curve(record: Record, scene: Scene) -> Figure:
    data, (variable,), curve = scene.data, scene.data.inputs, scene.predictor.curve
    figure, ax = axes(
        f"{data.target.name} against {variable.name}: {record['status']}",
        variable.name,
        data.target.name,
    )
    shown_x = variable.decode if variable.kind != "time" else np.asarray
    shown_y = data.target.decode
    _points(ax, scene, shown_x(data.x[:, 0]), shown_y(data.y))
    span = np.concatenate([[data.x.min(), data.x.max()], scene.at[np.isfinite(scene.at)]])
    grid = np.linspace(span.min(), span.max(), 400)[:, None]
    along, best = shown_x(grid[:, 0]), curve.exact_curve()(grid)
    if len(scene.at):
        ax.plot(
            shown_x(scene.at[:, 0]),
            shown_y(curve(scene.at)),
            "D",
            color=RED,
            mec="white",
            ms=8,
            zorder=5,
            label="at",
        )
    # The data set the range, so that a diverged or wildly swinging curve cannot flatten them.
    values = np.concatenate([[data.y.min(), data.y.max()], curve.exact_curve()(scene.at)])
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.15 * (high - low) or 0.1 * abs(high) or 1.0
    if band := scene.predictor.interval(grid):
        ax.fill_between(
            along,
            *map(shown_y, band),
            color=ink(),
            alpha=tint(),
            lw=0,
            label="95% prediction interval",
        )
    trained = curve(grid)
    hidden = " (off the scale)" * (
        not np.mean((trained > low - margin) & (trained < high + margin)) > 0.05
    )
    ax.plot(
        along,
        shown_y(np.clip(trained, low - 50 * margin, high + 50 * margin)),
        color=ORANGE,
        lw=3,
        label="trained" + hidden,
    )
    ax.plot(
        along,
        shown_y(best),
        "--",
        color=ink(),
        lw=1.2,
        label="local optimum" if record["exact"]["local"] else "exact",
    )
    ax.set_ylim(*shown_y(np.array([low - margin, high + margin])))
    for which, each in (("x", variable), ("y", data.target)):
        if each.log:
            logarithmic(ax, which)
    if variable.kind == "date":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    elif variable.kind == "time":
        ax.set_xlabel(f"{variable.name} ({variable.unit})")
    ax.legend(loc="best")
    return figure


def _predictions(record: Record, scene: Scene) -> tuple[np.ndarray, str]:
    """A diverged run's predictions show nothing, so the figures then show the optimum's, and say so."""
    curve = scene.predictor.curve
    if record["status"] == "diverged":
        return curve.exact_curve()(scene.data.x), " of the optimum (the run diverged)"
    return curve(scene.data.x), ""


def predicted_against_actual(record: Record, scene: Scene) -> Figure:
    (predicted, whose), name = _predictions(record, scene), target_name(record)
    figure, ax = axes(
        f"Predictions{whose} against actual values", f"actual {name}", f"predicted {name}"
    )
    _points(ax, scene, scene.data.y, predicted)
    ax.plot(
        *[[scene.data.y.min(), scene.data.y.max()]] * 2,
        "--",
        color=ink(),
        lw=1,
        label="a perfect fit",
    )
    if len(scene.at) and not whose:
        values = scene.predictor.curve(scene.at)
        ax.plot(values, values, "D", color=RED, mec="white", ms=8, label="at")
    ax.legend(loc="upper left")
    return figure


def residuals(record: Record, scene: Scene) -> Figure:
    predicted, whose = _predictions(record, scene)
    figure, ax = axes(f"Residuals{whose}", f"predicted {target_name(record)}", "actual - predicted")
    _points(ax, scene, predicted, scene.data.y - predicted)
    ax.axhline(0, color=ink(), lw=1)
    if len(scene.split.train) < len(predicted):
        ax.legend(loc="best")
    return figure


def residual_quantiles(record: Record, scene: Scene) -> Figure:
    figure, ax = axes(
        "Are the optimum's residuals normal?",
        "normal quantile",
        f"residual of {target_name(record)}",
    )
    x, y = scene.data.take(scene.split.train)
    normal_quantiles(ax, y - scene.predictor.curve.exact_curve()(x))
    return figure


def gap_curve(record: Record, history: Mapping[str, Any]) -> Figure:
    figure, ax = axes(f"Distance from the optimum: {record['status']}", "step", "gap")
    gaps = np.clip(np.nan_to_num(history["gap"], nan=np.inf), shown_gaps(0), 1e30)
    ax.plot(history["step"], gaps, ".-" if len(gaps) < 30 else "-", color=BLUE, label="gap")
    ax.axhline(record["threshold"], color=ink(), ls="--", lw=1, label="converged below this")
    ax.set_ylim(min(gaps.min(), record["threshold"]) / 5, max(gaps.max(), record["threshold"]) * 5)
    ax.locator_params(axis="x", integer=True)
    logarithmic(ax, "y")
    ax.legend(loc="best")
    return figure


def cost_curve(record: Record, history: Mapping[str, Any]) -> Figure:
    figure, ax = axes("Cost against step", "step", f"cost ({record['settings']['loss']})")
    costs, least = (
        np.minimum(np.nan_to_num(history["loss"], nan=np.inf), 1e200),
        record["exact"]["loss"],
    )
    ax.plot(history["step"], costs, ".-" if len(costs) < 30 else "-", color=BLUE, label="trained")
    ax.axhline(least, color=ink(), ls="--", lw=1, label="at the optimum")
    if costs.min() > 0 and costs.max() > 1e3 * costs[0]:
        ax.set_ylim(max(least, costs.min() / 1e3) / 5, costs.max() * 5)
        logarithmic(ax, "y")
    ax.locator_params(axis="x", integer=True)
    if history["step"][-1] > 300:
        step_axis(ax)
    ax.legend(loc="best")
    return figure


def drawings(record: Record, history: Mapping[str, Any], scene: Scene | None) -> Drawings:
    found: Drawings = {}
    if scene:
        is_curve = scene.data.x.shape[1] == 1 and not scene.data.indicators
        found["fit"] = partial(
            fitted_curve if is_curve else predicted_against_actual, record, scene
        )
    found |= {
        "gap": partial(gap_curve, record, history),
        "cost": partial(cost_curve, record, history),
    }
    if scene:
        found |= {
            "residuals": partial(residuals, record, scene),
            "qq": partial(residual_quantiles, record, scene),
        }
        land, path = scene.landscape, history["coefficients"]
        if land and len(land.optimum) == 1:
            found["bowl"] = partial(cost.bowl, land, path)
        elif land:
            found |= {
                "contours": partial(cost.contours, land, {"steps": path}),
                "surface": partial(cost.surface, land, path),
            }
    return found
