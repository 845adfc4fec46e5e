"""A GIF of a fit settling on the data, beside its path on the cost."""

import io
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from PIL import Image

from regjax.exact.losses import monomials
from regjax.numerics.arrays import Indices, Inputs, Params, PerRow
from regjax.records.fit import FitRecord, History
from regjax.report.figures import curves, fit
from regjax.report.figures.fonts import show_as_written
from regjax.report.figures.ground import survey
from regjax.report.figures.scene import Scene
from regjax.report.figures.style import BLUE, ORANGE, RED, Picture, caption, in_style, ink, short
from regjax.report.figures.track import Points
from regjax.report.fit_text import target_name
from regjax.report.layout import number
from regjax.status import Status

# Frames, 60 at most: the first steps one by one, steps at which the fit has moved on by equal
# amounts, and ever fewer of the later ones.
_FIRST_FRAMES, _PACED_FRAMES, _LATER_FRAMES = 12, 32, 15
_MOST_ROWS = 2000  # that move in each frame
_FIRST_MS, _EACH_MS, _LAST_MS = 900, 130, 2000
_SLOWEST_MS, _SHORTEST_RUN_MS = 600, 4000  # a run of a few steps plays more slowly
_GONE = 1e4  # times the first cost: by then a diverging run has left both pictures
_COLOURS = 64
_MARGIN = 0.1  # of the span of the predictions
_VISIBLE = 0.05  # of the margin about the data: a few pixels
_START_WITHIN = 5  # spans of y: a start that is further from the data is left out of the picture


class Panel(NamedTuple):
    moving: list[Artist]
    move_to: Callable[[int], None]  # a row of the history


def _predict(record: FitRecord, coefficients: Params, x: Inputs) -> PerRow:
    curve = record.model.curve
    if curve.basis is None:
        return replace(curve, weights=coefficients)(x)
    return coefficients @ monomials(curve.basis.columns(x), curve.basis.terms)


def _frame_rows(history: History) -> Indices:
    """Choose the rows of the history to show. For a diverging run they are the visible steps."""
    last = len(history.step) - 1
    seen = np.union1d([0], np.flatnonzero(history.loss <= _GONE * history.loss[0]))
    distances = np.sqrt(np.abs(np.nan_to_num(history.gap[seen])))  # of the fit, from the optimum's
    moved = np.cumsum(np.abs(np.diff(distances, prepend=distances[0])))
    paced = seen[np.searchsorted(moved, np.linspace(0, moved[-1], _PACED_FRAMES))]
    later = np.geomspace(1, seen[-1] + 1, _LATER_FRAMES).astype(int) - 1
    first = np.arange(min(_FIRST_FRAMES, last))
    return np.unique(np.concatenate([first, paced, later, [last]]))


def _can_follow(record: FitRecord, x: Inputs, heights: curves.Heights) -> bool:
    """Say whether the history's raw coefficients are precise enough to draw the curve from.

    Their terms cancel at a high degree far from x = 0.
    """
    from_raw = _predict(record, record.reference.coefficients, x)
    error = np.abs(from_raw - record.model.curve.exact_curve()(x))
    return not np.any(error > _VISIBLE * heights.margin)


def _still(ax: Axes) -> Panel:
    caption(ax, "only the final fit: rounding hides the steps. Centre x to see them")
    return Panel([], lambda _: None)


def _heights(record: FitRecord, scene: Scene, start: PerRow) -> curves.Heights:
    """Choose the range of y, with room for the first predictions if they are near the data."""
    y = scene.data.y
    is_near = np.abs(start - y.mean()) <= _START_WITHIN * np.ptp(y)
    return curves.heights(record, scene, also=start[is_near])


def _curve_panel(ax: Axes, record: FitRecord, history: History, scene: Scene) -> Panel:
    bare = scene._replace(at=scene.at[:0])
    (level,) = bare.levels()
    grid = curves.curve_grid(bare, level)
    heights = _heights(record, bare, _predict(record, history.coefficients[0], grid))
    line = curves.draw_descent(ax, record, bare, grid, heights)
    if isinstance(ax.xaxis.get_major_locator(), MaxNLocator):
        ax.locator_params(axis="x", nbins=5)
    can_follow = _can_follow(record, grid, heights)
    if can_follow:
        line.set_label("at this step")
    ax.legend(loc="best", fontsize=8)

    def move_to(row: int) -> None:
        values = _predict(record, history.coefficients[row], grid)
        line.set_ydata(scene.data.target.unlogged(heights.drawable(values)))

    return Panel([line], move_to) if can_follow else _still(ax)


def _predictions_panel(ax: Axes, record: FitRecord, history: History, scene: Scene) -> Panel:
    rows = scene.split.train
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    x, y = scene.data.x[rows], scene.data.y[rows]
    heights = _heights(record, scene, _predict(record, history.coefficients[0], x))
    label = "training rows"
    if len(rows) < len(scene.split.train):
        label += f" ({len(rows):,} of {len(scene.split.train):,} shown)"
    final = heights.drawable(record.model.curve(x))
    (dots,) = ax.plot(y, final, "o", color=BLUE, ms=4, mew=0, alpha=0.6, label=label)
    ends = [y.min(), y.max()]
    ax.plot(ends, ends, "--", color=ink(), lw=1, label="a perfect fit")
    name = short(target_name(record))
    ax.set(xlabel=f"actual {name}", ylabel=f"predicted {name}", ylim=heights.limits)
    ax.legend(loc="upper left", fontsize=8)

    def move_to(row: int) -> None:
        dots.set_ydata(heights.drawable(_predict(record, history.coefficients[row], x)))

    return Panel([dots], move_to) if _can_follow(record, x, heights) else _still(ax)


def _other_scale_panel(ax: Axes, record: FitRecord, history: History, scene: Scene) -> Panel:
    """y against the predictions, where those are on another scale."""
    rows = np.random.default_rng(0).permutation(scene.split.train)[:_MOST_ROWS]
    x, y = scene.data.x[rows], scene.data.y[rows]
    exact = record.model.curve.exact_curve()(x)
    ends = np.append(exact, _predict(record, history.coefficients[0], x))
    reach = curves.Heights(ends.min(), ends.max(), _MARGIN * np.ptp(ends) or 1.0)
    final = reach.drawable(record.model.curve(x))
    (dots,) = ax.plot(final, y, "o", color=BLUE, ms=4, mew=0, alpha=0.6)
    ax.set(xlabel=fit.PREDICTION_AXIS, ylabel=short(target_name(record)), xlim=reach.limits)

    def move_to(row: int) -> None:
        dots.set_xdata(reach.drawable(_predict(record, history.coefficients[row], x)))

    return Panel([dots], move_to) if _can_follow(record, x, reach) else _still(ax)


def _trail(ax: Axes, line: Points, steps_in_view: int, colour: str) -> Panel:
    """The path so far, and a disc on its latest step while that is in the picture."""
    (trail,) = ax.plot([], [], color=colour, lw=1.8)
    (head,) = ax.plot([], [], "o", color=colour, mec=ink(), mew=0.8, ms=8)

    def move_to(row: int) -> None:
        trail.set_data(*line[: row + 1].T)
        head.set_data(*line[:steps_in_view][row : row + 1].T)

    return Panel([trail, head], move_to)


def _cost_panel(ax: Axes, record: FitRecord, history: History, scene: Scene) -> Panel:
    land, path = scene.landscape, history.coefficients
    colour = RED if record.verdict.status is Status.DIVERGED else ORANGE
    if land is None:
        line = fit.draw_costs(ax, record, history)
        line.set(alpha=0.3, marker="", label="the whole run")
        ax.legend(loc="best", fontsize=8)
        return _trail(ax, np.asarray(line.get_xydata()), len(path), colour)
    ground = survey(land, [path], ax)
    ground.draw(ax, ground.tracks)
    x_name, y_name = land.axis_names
    ax.set(xlabel=x_name, ylabel=y_name)
    caption(ax, ground.note.replace("; ", ";\n"))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1.08), ncols=3, frameon=False, fontsize=8)
    (track,) = ground.tracks
    return _trail(ax, track.line, len(track.points), colour)


def _heading(record: FitRecord, history: History, row: int) -> str:
    loss = float(history.loss[row])
    words = f"Step {history.step[row]:,} of {history.step[-1]:,}"
    words += f"    cost {number(loss, 5) if np.isfinite(loss) else 'not finite'}"
    is_last = row == len(history.step) - 1
    if is_last:
        words += f"    {record.verdict.status}"
    elif record.verdict.status is Status.DIVERGED and loss > history.loss[0]:
        words += "    higher than at the start"
    return words


def _encode(frames: list[Image.Image]) -> bytes:
    """Encode the frames with one palette, so that each need hold only what changed."""
    width, height = frames[0].size
    both = Image.new("RGB", (width, 2 * height))
    both.paste(frames[0])
    both.paste(frames[-1], (0, height))
    palette = both.quantize(_COLOURS, Image.Quantize.FASTOCTREE)
    first, *others = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in frames)
    each_ms = int(np.clip(_SHORTEST_RUN_MS / len(frames), _EACH_MS, _SLOWEST_MS))
    durations = [_FIRST_MS, *[each_ms] * len(others)]
    durations[-1] = _LAST_MS
    buffer = io.BytesIO()
    first.save(
        buffer,
        "GIF",
        save_all=True,
        append_images=others,
        duration=durations if others else _LAST_MS,
        loop=0,
        optimize=False,
    )
    return buffer.getvalue()


def descent_gif(record: FitRecord, history: History, scene: Scene) -> bytes:
    with in_style():
        figure = Picture((10, 4.4), dpi=96)
        left = figure.add_axes((0.09, 0.12, 0.38, 0.74))
        right = figure.add_axes((0.58, 0.12, 0.4, 0.74))
        data_panel = _curve_panel if scene.is_curve else _predictions_panel
        if not record.predicts_y:
            data_panel = _other_scale_panel
        panels = [
            data_panel(left, record, history, scene),
            _cost_panel(right, record, history, scene),
        ]
        heading = figure.text(0.09, 0.94, "", size=12)
        moving = [heading, *(artist for panel in panels for artist in panel.moving)]
        for artist in moving:
            artist.set_animated(True)
        show_as_written(figure, figure.findobj(Text))

        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        background = canvas.copy_from_bbox(figure.bbox)
        frames = []
        for row in _frame_rows(history):
            canvas.restore_region(background)
            heading.set_text(_heading(record, history, row))
            for panel in panels:
                panel.move_to(row)
            for artist in moving:
                figure.draw_artist(artist)
            frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    return _encode(frames)
