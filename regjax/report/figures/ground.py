"""The cost over one or two coefficients: what part of it to show, and its bowl or contours."""

from collections.abc import Callable, Iterable
from typing import Annotated, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.contour import ContourSet

from regjax.numerics.arrays import Floats, Params, Path, Square
from regjax.report.figures.style import (
    BLUE,
    GREY,
    compact_number,
    ink,
    short,
    whole_tick_labels,
)
from regjax.report.figures.track import (
    Extent,
    Points,
    Track,
    step_lengths,
    track_in,
)
from regjax.report.layout import digits_for

_NARROW = 5  # a valley this many times longer than wide is too thin for an upright grid
OFF_THE_CHART = 30  # times the first cost: a run that ends above it has diverged
_EARLY_STEPS = 40  # of a diverging run, among which are those that the picture makes room for
_ROOM_ALONE, _ROOM_AMONG_OTHERS = 12, 2.5  # how far those may climb, in heights of the start
_FURTHEST = 4  # times the start's distance: a wider swing may leave the picture
_BEYOND = 0.45  # how far the picture goes past the optimum, as a share of the way there
_MARGIN = 0.08
_MOST_STRETCH = 5  # of one axis, to give both one scale; more would squeeze the paths into a line
_LEVELS = 9
_LABELS_APART = 30  # pixels, from one another and from the optimum's star
_CLEAR_OF_PATHS = 16  # pixels
_STILL = 1e-9  # a smaller relative move is rounding

Costs = Annotated[Floats, "points"]
Mesh = list[Floats]  # each axis's value at every point of a grid
CostGrid = tuple[Mesh, np.ma.MaskedArray[tuple[int, ...], np.dtype[np.float64]]]


class View(NamedTuple):
    """The axes that a landscape is shown on."""

    names: list[str]
    turn: Square  # from coefficients to these axes
    units: Params | None = None  # the lengths on them that are alike to descent, if any are
    note: str = ""  # what they are, if they are not the coefficients


class CostLandscape(NamedTuple):
    """The cost as a function of one or two coefficients, with its optimum."""

    cost: Callable[[Path], Costs]
    optimum: Params
    is_local: bool
    loss: str
    view: View
    factor: Square  # |factor @ change|² is the mean squared change of the fit near the optimum

    @property
    def centre(self) -> Params:
        return self.view.turn @ self.optimum

    @property
    def least(self) -> float:
        return float(self.cost(self.optimum[None])[0])

    @property
    def optimum_name(self) -> str:
        return "local optimum" if self.is_local else "optimum"

    @property
    def axis_names(self) -> tuple[str, str]:
        x_name, y_name, *_ = [*self.view.names, f"cost ({self.loss})"]
        return short(x_name, 60), short(y_name, 50)

    def shown(self, path: Path) -> Points:
        return np.asarray(path, float) @ self.view.turn.T

    def cost_of_shown(self, points: Points) -> Costs:
        return self.cost(points @ np.linalg.inv(self.view.turn).T)

    def ends_above(self, path: Path, multiple: float) -> bool:
        """Whether its last cost is over this multiple of its first, or is not a number."""
        ends = np.asarray(path, float)[[0, -1]]
        first, last = self.cost(ends)
        return not (last <= multiple * first or np.allclose(ends[1], ends[0], _STILL, atol=0))

    def grid(self, box: Extent, size: int) -> CostGrid:
        return self._costs_on(list(np.meshgrid(*np.linspace(box.low, box.high, size).T)))

    def _costs_on(self, mesh: Mesh) -> CostGrid:
        costs = self.cost_of_shown(np.reshape(mesh, (len(mesh), -1)).T)
        return mesh, np.ma.masked_invalid(costs.reshape(mesh[0].shape))

    def valley_grid(self, box: Extent, size: int) -> CostGrid | None:
        """The cost on a grid that covers the box and runs along the valley, if that is narrow.

        A narrow valley slips between the points of an upright grid, and shows as a string of pits.
        """
        reach = np.maximum(box.high - self.centre, self.centre - box.low)
        in_box = self.factor @ np.linalg.inv(self.view.turn) * reach
        if len(in_box) < 2 or not np.isfinite(in_box).all():
            return None
        _, (steep, flat), directions = np.linalg.svd(in_box)
        if steep <= _NARROW * flat:
            return None
        even = np.sqrt(2) * np.linspace(-1, 1, size)  # out to the box's corners
        across, along = np.meshgrid(even**3 / 2, even)  # densest at the valley's floor
        offsets = np.stack([across, along], axis=-1) @ directions
        return self._costs_on([self.centre[i] + reach[i] * offsets[..., i] for i in range(2)])


def _worth_showing(land: CostLandscape, path: Path, room: float) -> Points:
    """Return all of a path, or only the first swings of one that diverges."""
    points = land.shown(path)
    if not land.ends_above(path, OFF_THE_CHART):
        return points
    early = points[:_EARLY_STEPS]
    heights = land.cost_of_shown(early) - land.least
    return early[heights <= room * abs(heights[0])]


def box_about(land: CostLandscape, paths: Iterable[Path]) -> Extent:
    """Choose the extent to show: every start, the optimum, and all but the wildest steps."""
    paths = list(paths)
    room = _ROOM_ALONE if len(paths) == 1 else _ROOM_AMONG_OTHERS
    starts = land.shown(np.array([path[0] for path in paths])) - land.centre
    offsets = np.vstack([_worth_showing(land, path, room) for path in paths]) - land.centre
    own_size = np.abs(land.centre) + (land.centre == 0)
    furthest = _FURTHEST * np.maximum(np.abs(starts).max(axis=0), own_size)
    offsets = np.vstack([starts, offsets[np.all(np.abs(offsets) <= furthest, axis=1)]])

    reach = np.abs(offsets).max(axis=0)
    is_still = reach <= _STILL * own_size  # as is the fit at the mean x, when training starts there
    units = land.view.units
    if is_still.all() or units is None:
        reach = np.where(is_still, own_size / 4, reach)
    else:
        reach = np.where(is_still, units * np.max(reach / units), reach)
    low = np.minimum(offsets.min(axis=0), -_BEYOND * reach) - _MARGIN * reach
    high = np.maximum(offsets.max(axis=0), _BEYOND * reach) + _MARGIN * reach
    return Extent(land.centre + low, land.centre + high)


def _to_scale(box: Extent, units: Params | None, ax: Axes) -> Extent | None:
    """Widen the box so that steps cross the contours at their true angles, if it stays legible."""
    if units is None:
        return None
    per_pixel = box.size / units / ax.bbox.size
    stretch = per_pixel.max() / per_pixel
    if stretch.max() > _MOST_STRETCH:
        return None
    added = box.size * (stretch - 1) / 2
    return Extent(box.low - added, box.high + added)


def _show(ax: Axes, box: Extent) -> None:
    ax.set(xlim=(box.low[0], box.high[0]), ylim=(box.low[1], box.high[1]))
    ax.locator_params(axis="x", nbins=5)
    whole_tick_labels(ax.xaxis)
    whole_tick_labels(ax.yaxis)


def _round_levels(costs: Costs, least: float) -> dict[float, str]:
    """Levels that spread over the picture, each rounded to the number that labels it."""
    levels = np.unique(np.quantile(costs, np.linspace(0.1, 0.95, _LEVELS) ** 2))
    rises = np.abs(np.diff(levels, prepend=least))
    digits = [digits_for(level, 3 * rise, 2) for level, rise in zip(levels, rises)]
    texts = map(compact_number, levels.tolist(), digits)
    return dict(sorted((float(text), text) for text in texts))


def _label_levels(
    ax: Axes, box: Extent, lines: ContourSet, texts: list[str], optimum: Params, paths: Points
) -> None:
    """Label each contour where it is furthest from the edges, the paths and the other labels."""
    size = ax.bbox.size
    on_paths, taken = box.shares(paths) * size, box.shares(optimum[None]) * size
    patch = {"facecolor": ax.get_facecolor(), "lw": 0, "pad": 0.8}
    for text, line in zip(texts, lines.get_paths()):
        points = np.asarray(line.vertices)
        spots = box.shares(points) * size
        to_edge = np.minimum(spots, size - spots).min(axis=1)
        to_path = np.linalg.norm(spots[:, None] - on_paths, axis=2).min(axis=1)
        to_taken = np.linalg.norm(spots[:, None] - taken, axis=2).min(axis=1)
        room = np.minimum(np.minimum(to_edge, to_path), to_taken)
        room[to_taken < _LABELS_APART] = 0
        if room.max(initial=0) < _CLEAR_OF_PATHS:
            continue
        taken = np.vstack([taken, spots[room.argmax()]])
        x, y = points[room.argmax()]
        ax.text(x, y, text, size=7.5, color=GREY, ha="center", va="center", bbox=patch, zorder=2.5)


def _along(box: Extent, track: Track) -> Points:
    """Evenly spaced points on a track."""
    travelled = np.append(0, np.cumsum(step_lengths(box, track.line)))
    even = np.linspace(0, travelled[-1], 60)
    return np.column_stack([np.interp(even, travelled, values) for values in track.line.T])


class Ground(NamedTuple):
    """The part of a landscape that a picture shows, and each path's track on it."""

    box: Extent
    tracks: list[Track]
    draw: Callable[[Axes, list[Track]], None]  # all that lies under these tracks, and their starts
    note: str = ""


def _mark_ends(ax: Axes, land: CostLandscape, tracks: list[Track], optimum: Floats) -> None:
    starts = np.array([track.points[0] for track in tracks])
    ax.plot(*starts.T, "s", color=ink(), mfc="none", mew=1.4, ms=9, label="start", zorder=5)
    ax.plot(*optimum, "*", color=ink(), mew=0, ms=17, label=land.optimum_name, zorder=5)


def _survey_contours(land: CostLandscape, paths: list[Path], like: Axes) -> Ground:
    fitted = box_about(land, paths)
    to_scale = _to_scale(fitted, land.view.units, like)
    box = to_scale or fitted
    mesh, costs = land.grid(box, 61)
    levels = _round_levels(costs.compressed(), land.least)
    mesh, costs = land.valley_grid(box, 61) or (mesh, costs)

    def draw(ax: Axes, tracks: list[Track]) -> None:
        lines = ax.contour(*mesh, costs, levels=list(levels), colors="#aaaaaa", linewidths=0.8)
        on_tracks = np.vstack([_along(box, track) for track in tracks])
        _label_levels(ax, box, lines, list(levels.values()), land.centre, on_tracks)
        _mark_ends(ax, land, tracks, land.centre)
        ax.grid(False)
        _show(ax, box)

    scale = "angles are as descent sees them" if to_scale else "the axes differ in scale"
    note = "; ".join(filter(None, [land.view.note, scale]))
    return Ground(box, [track_in(box, land.shown(path)) for path in paths], draw, note)


def _survey_bowl(land: CostLandscape, paths: list[Path]) -> Ground:
    span = box_about(land, paths)
    (slopes,), costs = land.grid(span, 201)
    on_bowl = [np.column_stack([path, land.cost(np.asarray(path, float))]) for path in paths]
    heights = np.append(costs.compressed(), [points[0, 1] for points in on_bowl])
    margin = _MARGIN * (np.ptp(heights) or 1.0)
    low, high = heights.min() - margin, heights.max() + margin
    box = Extent(np.append(span.low, low), np.append(span.high, high))

    def draw(ax: Axes, tracks: list[Track]) -> None:
        ax.plot(slopes, costs, color=BLUE, label="cost")
        _mark_ends(ax, land, tracks, np.append(land.centre, land.least))
        _show(ax, box)

    return Ground(box, [track_in(box, points) for points in on_bowl], draw)


def survey(land: CostLandscape, paths: Iterable[Path], like: Axes) -> Ground:
    """Work out a bowl or contours that suit all these paths, for axes of this shape."""
    if len(land.optimum) == 1:
        return _survey_bowl(land, list(paths))
    return _survey_contours(land, list(paths), like)
