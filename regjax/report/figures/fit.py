"""The figures of a single run."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from regjax.data.kinds import Kind
from regjax.numerics.arrays import PerRow
from regjax.records.fit import FitRecord, History
from regjax.report.figures import cost
from regjax.report.figures.curves import draw_fit, response_scale
from regjax.report.figures.scales import scale_of
from regjax.report.figures.scene import Scene, draw_rows, has_converged
from regjax.report.figures.style import (
    BLUE,
    RED,
    Drawings,
    axes,
    caption,
    ink,
    logarithmic,
    normal_quantiles,
    short,
    shown_gaps,
    side_legend,
)
from regjax.report.fit_text import target_name
from regjax.status import Status

_OFF_THE_TOP = 1e200  # a cost above the picture, and within what a logarithmic axis can place
_MOST_BARS = 1000  # more would be a solid block
_MARKED_STEPS = 40  # more dots would merge
_LEVELLED = 0.01  # of its fall is left where a cost has passed its elbow
_SHARP = 0.1  # an elbow within this share of the steps looks like a right angle
_BINS, _FEWEST_IN_BIN = 10, 5
PREDICTION_AXIS = "prediction, on the scale of the loss"


def fit_on_data(record: FitRecord, scene: Scene, into: Axes | None = None) -> Figure:
    levels = scene.levels()
    if not levels:
        return predicted_against_actual(record, scene, into)
    data = scene.data
    title = f"{data.target.name} against {scene.along[0].name}"
    if not has_converged(record):
        title += f": {record.verdict.status}"
    figure, ax = axes(into, title, "", "", legend_room=not scene.is_curve)
    draw_fit(ax, record, scene, levels)
    if scene.is_curve:
        handles, labels = ax.get_legend_handles_labels()
        once = dict(zip(labels, handles))  # of several fits in one Axes
        ax.legend(once.values(), once.keys(), loc="best", fontsize="small")
    else:
        categories = [each.name for each in data.inputs if each.kind == Kind.LABEL]
        side_legend(ax, short(", ".join(categories), 26))
    return figure


def _predictions(ax: Axes, record: FitRecord, scene: Scene) -> PerRow:
    """A diverged run's predictions show nothing, so the figures show the optimum's, and say so."""
    curve, status = record.model.curve, record.verdict.status
    if status is Status.DIVERGED:
        caption(ax, "Of the optimum: the run diverged")
        return curve.exact_curve()(scene.data.x)
    if not has_converged(record):
        caption(ax, f"Of the run, which is {status}")
    return curve(scene.data.x)


def predicted_against_actual(record: FitRecord, scene: Scene, into: Axes | None = None) -> Figure:
    name, y, sigma = target_name(record), scene.data.y, scene.data.sigma
    title = "Predictions against actual values"
    figure, ax = axes(into, title, f"actual {name}", f"predicted {name}")
    predicted = _predictions(ax, record, scene)
    draw_rows(ax, scene, y, predicted)
    if sigma is not None and len(y) <= _MOST_BARS:
        ax.hlines(predicted, y - sigma, y + sigma, color=BLUE, lw=0.9, alpha=0.5, label="±1σ")
    ends = [y.min(), y.max()]
    ax.plot(ends, ends, "--", color=ink(), lw=1, label="a perfect fit")
    if len(scene.at) and record.verdict.status is not Status.DIVERGED:
        values = record.model.curve(scene.at)
        ax.plot(values, values, "D", color=RED, mec="white", ms=8, label="predicted")
    ax.legend(loc="upper left")
    return figure


def actual_against_prediction(record: FitRecord, scene: Scene, into: Axes | None = None) -> Figure:
    """Draw y against predictions that are on another scale, each on an axis of its own."""
    name = target_name(record)
    figure, ax = axes(into, f"{name} against the prediction", PREDICTION_AXIS, name)
    predicted = _predictions(ax, record, scene)
    draw_rows(ax, scene, predicted, scene.data.y)
    train = scene.split.train
    if len(train) >= _BINS * _FEWEST_IN_BIN:
        bins = np.array_split(train[np.argsort(predicted[train])], _BINS)
        means = [(predicted[rows].mean(), scene.data.y[rows].mean()) for rows in bins]
        ax.plot(*zip(*means), "s-", color=ink(), ms=4, lw=1.2, label=f"means in {_BINS} bins")
    ax.legend(loc="best")
    return figure


def _weighted(scene: Scene, residuals: PerRow, name: str) -> tuple[PerRow, str]:
    """Scale the residuals to be equally noisy if the weights are right, and name them."""
    weights, sigma = scene.data.weights, scene.data.sigma
    if sigma is not None:
        return residuals / sigma, f"({name}) / σ"
    if weights is not None:
        relative = weights / weights[scene.split.train].mean()
        return residuals * np.sqrt(relative), f"({name}) × √weight"
    return residuals, name


def residuals(record: FitRecord, scene: Scene, into: Axes | None = None) -> Figure:
    title = "Residuals" if scene.data.weights is None else "Weighted residuals"
    figure, ax = axes(into, title, f"predicted {target_name(record)}", "")
    predicted = _predictions(ax, record, scene)
    values, name = _weighted(scene, scene.data.y - predicted, "actual - predicted")
    draw_rows(ax, scene, predicted, values)
    ax.axhline(0, color=ink(), lw=1)
    ax.set_ylabel(name)
    scale = response_scale(scene, also=predicted) if scene.is_curve else scale_of(predicted)
    scale.apply(ax, "x")
    if len(scene.split.train) < len(predicted):
        ax.legend(loc="best")
    return figure


def residual_quantiles(record: FitRecord, scene: Scene, into: Axes | None = None) -> Figure:
    data = scene.data
    plain = data.y - record.model.curve.exact_curve()(data.x)
    values, name = _weighted(scene, plain, f"residual of {short(target_name(record), 24)}")
    whose = "" if has_converged(record) else "optimum's "
    kind = "" if data.weights is None else "weighted "
    figure, ax = axes(into, f"Are the {whose}{kind}residuals normal?", "normal quantile", name)
    normal_quantiles(ax, values[scene.split.train])
    return figure


def gap_curve(record: FitRecord, history: History, into: Axes | None = None) -> Figure:
    figure, ax = axes(into, f"Distance from the optimum: {record.verdict.status}", "step", "gap")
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
    """Draw the cost on linear axes, as in a textbook, unless it blows up."""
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


def cost_curve(record: FitRecord, history: History, into: Axes | None = None) -> Figure:
    has_diverged = record.verdict.status is Status.DIVERGED
    figure, ax = axes(into, "Cost against step" + (": diverged" if has_diverged else ""), "", "")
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
    if not len(history.step):  # as for one of many groups
        of_history = {}
    if scene is None:
        return of_history
    if not record.predicts_y:
        return {"fit": partial(actual_against_prediction, record, scene), **of_history}
    found: Drawings = {
        "fit": partial(fit_on_data, record, scene),
        **of_history,
        "residuals": partial(residuals, record, scene),
        "qq": partial(residual_quantiles, record, scene),
    }
    land = scene.landscape if of_history else None
    if land and len(land.optimum) == 1:
        found["bowl"] = partial(cost.bowl, land, {"steps": history.coefficients})
    elif land:
        found["contours"] = partial(cost.contours, land, {"steps": history.coefficients})
        found["surface"] = partial(cost.surface, land, history.coefficients)
    return found
