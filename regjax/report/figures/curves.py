"""A fit against its one numeric x: the data, a curve for each level of a category, and bands."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from regjax.data.kinds import Kind
from regjax.numerics.arrays import Floats, Inputs, PerRow
from regjax.records.fit import FitRecord
from regjax.report.figures.scales import Scale, scale_of, scale_of_response
from regjax.report.figures.scene import Band, Level, Scene, draw_rows, has_converged
from regjax.report.figures.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    RED,
    SKY,
    cloud,
    ink,
    legend_name,
    logarithmic,
    short,
    tint,
)

_CURVE_POINTS = 400
_MARGIN = 0.15  # of the span of y
_LOG_MARGIN = 0.07  # of a logarithmic axis, on which that much would be most of a decade
_FURTHEST = 0.5  # spans of y beyond the data, as far as bars and bands may widen the picture
_IN_VIEW = 0.05  # the share of a curve below which it is said to be off the scale
_MOST_PREDICTION_BANDS = 3  # more would hide the curves
_LEVEL_MARKERS = "os^Dv<>p"


class Heights(NamedTuple):
    """The least and largest y to show, and the margin about them."""

    low: float
    high: float
    margin: float

    @property
    def limits(self) -> tuple[float, float]:
        return self.low - self.margin, self.high + self.margin

    def drawable(self, values: PerRow) -> PerRow:
        """Bring values that lie far outside the picture nearer, though not into it."""
        return np.clip(values, self.low - 50 * self.margin, self.high + 50 * self.margin)


def heights(record: FitRecord, scene: Scene, also: ArrayLike = ()) -> Heights:
    """Choose the range of y from the data, so that a diverged or wild curve cannot flatten them."""
    y = scene.data.y
    values = np.concatenate([[y.min(), y.max()], record.model.curve.exact_curve()(scene.at), also])
    low, high = np.nanmin(values), np.nanmax(values)
    return Heights(low, high, _MARGIN * (high - low) or 0.1 * abs(high) or 1.0)


def _x_scale(scene: Scene) -> Scale:
    """Choose the scale of x as the model takes it, which under data.log is a logarithm already."""
    variable, column = scene.along
    if variable.log or variable.kind != Kind.NUMBER:
        return Scale()
    x = scene.data.x[:, column]
    return scale_of(np.append(x, scene.at[:, column])) if scale_of(x).is_log else Scale()


def response_scale(scene: Scene, also: ArrayLike = ()) -> Scale:
    if scene.data.target.log or not _x_scale(scene).is_log:
        return Scale()
    return scale_of_response(scene.data.x[:, scene.along[1]], scene.data.y, also)


def _shown_x(scene: Scene, x: Inputs) -> np.ndarray:
    variable, column = scene.along
    return x[:, column] if variable.kind == Kind.TIME else variable.decode(x[:, column])


def curve_grid(scene: Scene, level: Level) -> Inputs:
    """Space points evenly along the axis, across this level's rows and the points asked of it."""
    _, column = scene.along
    text = scene.data.indicators
    is_own = (scene.at[:, text] == level.example[None, text]).all(axis=1)
    x = np.append(scene.data.x[level.holds, column], scene.at[is_own, column])
    low, high = np.nanmin(x), np.nanmax(x)
    grid = np.tile(level.example, (_CURVE_POINTS, 1))
    along = _x_scale(scene).between(low, high, np.linspace(0, 1, _CURVE_POINTS))
    grid[:, column] = np.clip(along, low, high)  # rounding must not leave a model's domain
    return grid


def _error_bars(scene: Scene) -> Band | None:
    data, sigma = scene.data, scene.data.sigma
    if sigma is None:
        return None
    return data.target.unlogged(data.y - sigma), data.target.unlogged(data.y + sigma)


def _label_axes(ax: Axes, scene: Scene) -> None:
    """Label and scale the axes. Call it after plotting."""
    variable, _ = scene.along
    unit = f" ({variable.unit})" if variable.kind == Kind.TIME else ""
    ax.set(xlabel=short(variable.name, 60) + unit, ylabel=short(scene.data.target.name, 50))
    _x_scale(scene).apply(ax, "x")
    if variable.log:
        logarithmic(ax, "x")
    if scene.data.target.log:
        logarithmic(ax, "y")
    if variable.kind == Kind.DATE:
        ax.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))


def _draw_curve(ax: Axes, scene: Scene, grid: Inputs, y: PerRow, **style: Any) -> Line2D:
    (line,) = ax.plot(_shown_x(scene, grid), scene.data.target.unlogged(y), **style)
    return line


def _draw_run(
    ax: Axes, record: FitRecord, scene: Scene, grid: Inputs, shown: Heights, colour: str
) -> tuple[Line2D, Line2D]:
    """The trained curve and the exact one, with labels."""
    curve = record.model.curve
    low, high = shown.limits
    trained = curve(grid)
    is_in_view = np.mean((trained > low) & (trained < high)) > _IN_VIEW
    label = f"trained ({record.verdict.status}{'' if is_in_view else ', off the scale'})"
    run = _draw_curve(ax, scene, grid, shown.drawable(trained), color=colour, lw=3, label=label)
    label = "local optimum" if record.reference.is_local else "exact"
    exact = curve.exact_curve()(grid)
    return run, _draw_curve(ax, scene, grid, exact, ls="--", color=ink(), lw=1.2, label=label)


def draw_descent(ax: Axes, record: FitRecord, scene: Scene, grid: Inputs, shown: Heights) -> Line2D:
    """For an animation: the data, the exact curve and the trained one, which it returns."""
    data = scene.data
    draw_rows(ax, scene, _shown_x(scene, data.x), data.target.unlogged(data.y), _error_bars(scene))
    trained, _ = _draw_run(ax, record, scene, grid, shown, ORANGE)
    ax.set_ylim(*data.target.unlogged(np.array(shown.limits)))
    _label_axes(ax, scene)
    return trained


def _band_label(record: FitRecord, kind: str) -> str:
    assert record.reference.uncertainty
    return f"{100 * record.reference.uncertainty.level:g}% {kind} band"


def _fill(ax: Axes, scene: Scene, grid: Inputs, band: Band, **style: Any) -> None:
    lower, upper = map(scene.data.target.unlogged, band)
    ax.fill_between(_shown_x(scene, grid), lower, upper, lw=0, **style)


def _draw_single(ax: Axes, record: FitRecord, scene: Scene, grid: Inputs, shown: Heights) -> None:
    data = scene.data
    draw_rows(ax, scene, _shown_x(scene, data.x), data.target.unlogged(data.y), _error_bars(scene))
    if has_converged(record):
        fitted = shown.drawable(record.model.curve(grid))
        _draw_curve(ax, scene, grid, fitted, color=ink(), lw=1.3, label="fit")
    else:
        _draw_run(ax, record, scene, grid, shown, ORANGE)
    shades = {"confidence": (SKY, 0.45, 1.1), "prediction": (ink(), tint(), 1.0)}
    for kind, (colour, alpha, zorder) in shades.items():
        if band := scene.interval(grid, kind):
            label = _band_label(record, kind)
            _fill(ax, scene, grid, band, color=colour, alpha=alpha, zorder=zorder, label=label)


def _draw_level_rows(ax: Axes, scene: Scene, level: Level, colour: str, marker: str) -> None:
    data, bars = scene.data, _error_bars(scene)
    for rows, shape, is_hollow in zip(scene.split, (marker, marker, "x"), (False, True, False)):
        own = rows[level.holds[rows]]
        if len(own):
            x, y = _shown_x(scene, data.x[own]), data.target.unlogged(data.y[own])
            own_bars = bars and (bars[0][own], bars[1][own])
            cloud(ax, x, y, None, colour, shape, own_bars, is_hollow)


def _draw_levels(
    ax: Axes, record: FitRecord, scene: Scene, levels: Sequence[Level], shown: Heights
) -> None:
    """Draw each level in its own colour and shape. The legend explains all else once, in grey."""
    key: dict[str, dict[str, Any]] = {}
    if scene.data.sigma is not None:
        key["±1σ"] = {"ls": "", "marker": "|", "ms": 10}
    if len(scene.split.held_out):
        key["held out"] = {"ls": "", "marker": "o", "mfc": "none"}
    if len(scene.split.outliers):
        key["dropped outliers"] = {"ls": "", "marker": "x"}
    colours = cycle([BLUE, ORANGE, GREEN, PINK, SKY, ink(), RED, GREY])
    for level, colour, marker in zip(levels, colours, _LEVEL_MARKERS):
        grid = curve_grid(scene, level)
        _draw_level_rows(ax, scene, level, colour, marker)
        ax.plot([], [], color=colour, marker=marker, ms=5, lw=1.3, label=legend_name(level.name))
        if has_converged(record):
            fitted = shown.drawable(record.model.curve(grid))
            _draw_curve(ax, scene, grid, fitted, color=colour, lw=1.5)
        else:
            for line in _draw_run(ax, record, scene, grid, shown, colour):
                key[str(line.get_label())] = {
                    "ls": line.get_linestyle(),
                    "lw": line.get_linewidth(),
                }
                line.set_label(None)
        if band := scene.interval(grid, "confidence"):
            _fill(ax, scene, grid, band, color=colour, alpha=0.2)
            key[_band_label(record, "confidence")] = {"lw": 7, "alpha": 0.3}
        if len(levels) <= _MOST_PREDICTION_BANDS and (band := scene.interval(grid, "prediction")):
            for edge in band:
                _draw_curve(ax, scene, grid, edge, color=colour, ls=":", lw=0.9)
            key[_band_label(record, "prediction")] = {"ls": ":", "lw": 0.9}
    for label, style in key.items():
        ax.plot([], [], color=GREY, label=label, **style)


def _uncertain_reach(scene: Scene, grids: Sequence[Inputs]) -> Floats:
    """The ends of the error bars and the bands, within reason."""
    y, sigma = scene.data.y, scene.data.sigma
    ends = [y[:0]] if sigma is None else [y - sigma, y + sigma]
    for grid in grids:
        ends += scene.interval(grid, "prediction") or scene.interval(grid, "confidence") or ()
    furthest = _FURTHEST * np.ptp(y)
    return np.clip(np.concatenate(ends), y.min() - furthest, y.max() + furthest)


def _y_limits(record: FitRecord, scene: Scene, shown: Heights, scale: Scale) -> Floats:
    if not scale.is_log:
        near = _MARGIN * _FURTHEST * (shown.high - shown.low) or shown.margin
        return scene.data.target.unlogged(np.array([shown.low - near, shown.high + near]))
    y = np.append(scene.data.y, record.model.curve.exact_curve()(scene.at))
    y = y[np.isfinite(y) if scale.linear_below else y > 0]
    return scale.between(y.min(), y.max(), np.array([-_LOG_MARGIN, 1 + _LOG_MARGIN]))


def draw_fit(ax: Axes, record: FitRecord, scene: Scene, levels: Sequence[Level]) -> None:
    earlier_limits = ax.get_ylim() if ax.has_data() else ()  # what is there must stay in view
    grids = [curve_grid(scene, level) for level in levels]
    shown = heights(record, scene, also=_uncertain_reach(scene, grids))
    if scene.is_curve:
        _draw_single(ax, record, scene, grids[0], shown)
    else:
        _draw_levels(ax, record, scene, levels, shown)
    if len(scene.at):
        style = {"ls": "", "marker": "D", "color": RED, "mec": "white", "ms": 8, "zorder": 5}
        _draw_curve(ax, scene, scene.at, record.model.curve(scene.at), label="predicted", **style)

    y_scale = response_scale(scene, also=record.model.curve.exact_curve()(scene.at))
    limits = np.append(_y_limits(record, scene, shown, y_scale), earlier_limits)
    ax.set_ylim(limits.min(), limits.max())
    y_scale.apply(ax, "y")
    _label_axes(ax, scene)
