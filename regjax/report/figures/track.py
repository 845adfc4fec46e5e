"""A run's path across a picture: its steps, its direction, and where it ends or leaves."""

from typing import Annotated, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch

from regjax.numerics.arrays import Flags, Floats
from regjax.report.figures.style import ink

Points = Annotated[Floats, "points axes"]

# Lengths, as shares of the picture's side.
_DOTS_APART = 0.012  # nearer steps would merge into a thick line
_ARROWS_APART = 0.17
_MOST_ARROWS = 5
_TANGLED = 8  # a longer path is drawn finely, so that its swings do not merge


class Extent(NamedTuple):
    """What a picture shows of each axis."""

    low: Floats
    high: Floats

    @property
    def size(self) -> Floats:
        return self.high - self.low

    def shares(self, points: Points) -> Points:
        """Return the points' places as shares of the box, from 0 to 1."""
        return (points - self.low) / self.size

    def holds(self, points: Points) -> Flags:
        return np.asarray(np.all((self.low <= points) & (points <= self.high), axis=-1))

    def crossing(self, inside: Floats, outside: Floats) -> Floats:
        """Where the straight step between these points meets the edge."""
        step = outside - inside
        room = np.where(step > 0, self.high - inside, inside - self.low)
        moves = step != 0
        return inside + step * np.min(room[moves] / np.abs(step[moves]))


class Track(NamedTuple):
    points: Points  # up to the last that is in the picture
    way_out: Floats | None  # where the step after that crosses the edge
    is_cut: bool  # whether the path ends outside the picture

    @property
    def line(self) -> Points:
        return self.points if self.way_out is None else np.vstack([self.points, self.way_out])


def track_in(box: Extent, points: Points) -> Track:
    """Clip a path to the box, in which it must start."""
    count = np.flatnonzero(box.holds(points))[-1] + 1
    is_cut = bool(count < len(points))
    has_direction = is_cut and np.isfinite(points[count]).all()
    way_out = box.crossing(points[count - 1], points[count]) if has_direction else None
    return Track(points[:count], way_out, is_cut)


def step_lengths(box: Extent, points: Points) -> Floats:
    return np.linalg.norm(np.diff(box.shares(points), axis=0), axis=1)


def _arrowhead(ax: Axes, tip: Floats, direction: Floats, colour: str, size: float) -> None:
    head = FancyArrowPatch(
        tuple(tip - direction),
        tuple(tip),
        arrowstyle="-|>",
        mutation_scale=size,
        shrinkA=0,
        shrinkB=0,
        facecolor=colour,
        edgecolor=ink(),
        lw=0.5,
        zorder=4,
        clip_on=False,
    )
    ax.add_artist(head)


def _arrows(ax: Axes, box: Extent, line: Points, colour: str) -> None:
    """Draw arrows in the middle of steps, spaced along the path and never on top of one another."""
    lengths = step_lengths(box, line)
    middles = (line[:-1] + line[1:]) / 2
    travelled = np.cumsum(lengths) - lengths / 2
    apart = max(_ARROWS_APART, min(lengths.sum() / _MOST_ARROWS, 2 * _ARROWS_APART))
    placed = [box.shares(line[0]), box.shares(line[-1])]  # these have marks of their own
    due = min(apart, lengths.sum()) / 3
    for index in np.flatnonzero(box.holds(middles) & (lengths > 0)):
        spot = box.shares(middles[index])
        is_crowded = any(np.linalg.norm(spot - other) < _ARROWS_APART / 4 for other in placed)
        if travelled[index] < due or is_crowded:
            continue
        direction = (line[index + 1] - line[index]) / lengths[index]
        _arrowhead(ax, middles[index], 1e-3 * direction, colour, size=17)
        placed.append(spot)
        due = travelled[index] + apart
        if len(placed) == _MOST_ARROWS + 2:
            return


def draw_track(
    ax: Axes, box: Extent, track: Track, label: str, color: str, linestyle: str = "-"
) -> None:
    """A dot for each step that stands apart, and a disc at the end, or an arrow at the edge."""
    line = track.line
    length = step_lengths(box, line).sum()
    width = 0.6 if length > _TANGLED else 1.3
    ax.plot(*line.T, color=color, linestyle=linestyle, lw=width, label=label, zorder=3)
    stands_apart = step_lengths(box, track.points) > _DOTS_APART
    ax.plot(*track.points[1:][stands_apart].T, ".", color=color, ms=4 * width, zorder=3)
    if length > _ARROWS_APART / 3:
        _arrows(ax, box, line, color)
    if track.way_out is not None:
        direction = track.way_out - track.points[-1]
        _arrowhead(ax, track.way_out, 1e-3 * direction, color, size=28)
    elif track.is_cut:  # the next step is not finite, so has no direction
        ax.plot(*line[-1], "x", color=color, ms=13, mew=2.5, zorder=6)
    else:
        ax.plot(*line[-1], "o", color=color, mec=ink(), mew=0.6, ms=7, zorder=6)
