"""The figures of a single run."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from regjax.arrays import Floats, Inputs, PerRow
from regjax.data.dataset import Dataset
from regjax.data.split import Split
from regjax.records import FitRecord, History
from regjax.report.figures import cost
from regjax.report.figures.ground import Landscape
from regjax.report.figures.style import (
    BLUE,
    GREEN,
    ORANGE,
    PINK,
    RED,
    Drawings,
    axes,
    caption,
    cloud,
    ink,
    logarithmic,
    normal_quantiles,
    short,
    shown_gaps,
    tint,
)
from regjax.report.fit_text import target_name
from regjax.status import Status

_OFF_THE_TOP = 1e200  # a cost above the picture, and within what a logarithmic axis can place
_MARKED_STEPS = 40  # more dots would merge
_LEVELLED = 0.01  # of its fall is left where a cost has passed its elbow
_SHARP = 0.1  # an elbow within this share of the steps looks like a right angle


class Scene(NamedTuple):
    """What the figures need beyond the saved result."""

    data: Dataset
    split: Split
    interval: Callable[..., tuple[PerRow, PerRow] | None]  # at x, of a kind
    at: Inputs
    landscape: Landscape | None

    @property
    def is_curve(self) -> bool:
        """Whether the fit can be drawn against one x."""
        return self.data.x.shape[1] == 1 and not self.data.indicators


class Heights(NamedTuple):
    """The least and largest y to show, and the margin about them."""

    low: float
    high: float
    margin: float

    @property
    def limits(self) -> tuple[float, float]:
        return self.low - self.margin, self.high + self.margin

    def drawable(self, values: PerRow) -> PerRow:
        """Values far outside the picture are brought nearer, though not into it."""
        return np.clip(values, self.low - 50 * self.margin, self.high + 50 * self.margin)


def _points(ax: Axes, scene: Scene, x: PerRow, y: PerRow) -> None:
    kinds = [
        ("training rows", BLUE, "o"),
        ("held out", GREEN, "^"),
        ("dropped outliers", PINK, "x"),
    ]
    for rows, (label, colour, marker) in zip(scene.split, kinds):
        if len(rows):
            cloud(ax, x[rows], y[rows], label, colour, marker)


def heights(record: FitRecord, scene: Scene, also: ArrayLike = ()) -> Heights:
    """The data set the range, so that a diverged or wildly swinging curve cannot flatten them."""
    y = scene.data.y
    values = np.concatenate([[y.min(), y.max()], record.model.curve.exact_curve()(scene.at), also])
    low, high = np.nanmin(values), np.nanmax(values)
    return Heights(low, high, 0.15 * (high - low) or 0.1 * abs(high) or 1.0)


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


def curve_grid(scene: Scene) -> Inputs:
    x = scene.data.x
    span = np.concatenate([[x.min(), x.max()], scene.at[np.isfinite(scene.at)]])
    return np.linspace(span.min(), span.max(), 400)[:, None]


def draw_fit(ax: Axes, record: FitRecord, scene: Scene, shown: Heights) -> Line2D:
    """The data, the exact curve and the trained one, which it returns."""
    data = scene.data
    curve = record.model.curve
    (variable,) = data.inputs
    ax.set(xlabel=short(variable.name, 60), ylabel=short(data.target.name, 50))
    is_time = variable.kind == "time"
    shown_x: Callable[[Floats], np.ndarray] = np.asarray if is_time else variable.decode
    shown_y = data.target.unlogged

    _points(ax, scene, shown_x(data.x[:, 0]), shown_y(data.y))
    if len(scene.at):
        at_x, at_y = shown_x(scene.at[:, 0]), shown_y(curve(scene.at))
        ax.plot(at_x, at_y, "D", color=RED, mec="white", ms=8, zorder=5, label="at")

    grid = curve_grid(scene)
    along = shown_x(grid[:, 0])
    band = scene.interval(grid)
    if band:
        lower, upper = map(shown_y, band)
        label = "95% prediction interval"
        ax.fill_between(along, lower, upper, color=ink(), alpha=tint(), lw=0, label=label)

    low, high = shown.limits
    trained = curve(grid)
    share_in_view = np.mean((trained > low) & (trained < high))
    label = "trained" if share_in_view > 0.05 else "trained (off the scale)"
    (line,) = ax.plot(along, shown_y(shown.drawable(trained)), color=ORANGE, lw=3, label=label)
    label = "local optimum" if record.reference.is_local else "exact"
    ax.plot(along, shown_y(curve.exact_curve()(grid)), "--", color=ink(), lw=1.2, label=label)

    ax.set_ylim(*shown_y(np.array([low, high])))
    _in_own_units(ax, data)
    return line


def fitted_curve(record: FitRecord, scene: Scene) -> Figure:
    data = scene.data
    title = f"{data.target.name} against {data.inputs[0].name}: {record.verdict.status}"
    figure, ax = axes(title, "", "")
    draw_fit(ax, record, scene, heights(record, scene))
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


def draw_costs(ax: Axes, record: FitRecord, history: History) -> Line2D:
    """On plain axes, as in a textbook, unless the cost blows up."""
    costs = np.minimum(np.nan_to_num(history.loss, nan=np.inf), _OFF_THE_TOP)
    least = record.reference.loss
    marks = ".-" if len(costs) <= _MARKED_STEPS else "-"
    (line,) = ax.plot(history.step, costs, marks, color=BLUE, label="trained")
    ax.axhline(least, color=ink(), ls="--", lw=1, label="at the optimum")
    ax.set(xlabel="step", ylabel=f"cost ({record.settings['loss']})")
    if costs.min() > 0 and costs.max() > 1e3 * costs[0]:
        ax.set_ylim(max(least, costs.min() / 1e3) / 5, min(costs.max() * 5, _OFF_THE_TOP / 5))
        logarithmic(ax, "y")
    ax.locator_params(axis="x", integer=True, nbins=6)
    return line


def _steps_of_elbow(history: History) -> int | None:
    """How many first steps show the elbow, if it is too sharp to see among all of them."""
    fall = history.loss[0] - history.loss[-1]
    if not fall > 0:
        return None
    still_high = history.loss - history.loss[-1] > _LEVELLED * fall
    levelled = history.step[np.flatnonzero(still_high)[-1] + 1]
    steps = max(2 * int(levelled), 10)
    return steps if steps < _SHARP * history.step[-1] else None


def cost_curve(record: FitRecord, history: History) -> Figure:
    has_diverged = record.verdict.status is Status.DIVERGED
    figure, ax = axes("Cost against step" + (": diverged" if has_diverged else ""), "", "")
    draw_costs(ax, record, history)
    skips = np.flatnonzero(np.diff(history.step) > 1)
    if len(skips):  # a cost that jumps to and fro would seem to come to rest there
        caption(ax, f"After step {history.step[skips[0]]:,} only some steps are drawn")
    steps = _steps_of_elbow(history)
    if steps is None:
        ax.legend(loc="best")
        return figure
    early = history.step <= steps
    inset = ax.inset_axes((0.3, 0.27, 0.66, 0.55))
    marks = ".-" if steps <= _MARKED_STEPS else "-"
    inset.plot(history.step[early], history.loss[early], marks, color=BLUE)
    inset.axhline(record.reference.loss, color=ink(), ls="--", lw=1)
    inset.set_title(f"The first {steps:,} steps", size=9, x=0.1, y=1)
    inset.locator_params(axis="x", integer=True)
    inset.tick_params(labelsize=8)
    ax.grid(False)
    ax.legend(loc="upper right", ncols=2)
    return figure


def drawings(record: FitRecord, history: History, scene: Scene | None) -> Drawings:
    of_history: Drawings = {
        "gap": partial(gap_curve, record, history),
        "cost": partial(cost_curve, record, history),
    }
    if scene is None:
        return of_history
    found: Drawings = {
        "fit": partial(fitted_curve if scene.is_curve else predicted_against_actual, record, scene),
        **of_history,
        "residuals": partial(residuals, record, scene),
        "qq": partial(residual_quantiles, record, scene),
    }
    land = scene.landscape
    if land and len(land.optimum) == 1:
        found["bowl"] = partial(cost.bowl, land, {"steps": history.coefficients})
    elif land:
        found["contours"] = partial(cost.contours, land, {"steps": history.coefficients})
        found["surface"] = partial(cost.surface, land, history.coefficients)
    return found
