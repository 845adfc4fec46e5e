"""Draws the paths of descent across the cost, with one or two coefficients."""

from collections.abc import Mapping
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d import Axes3D

from regjax.numerics.arrays import Path
from regjax.report.figures.ground import OFF_THE_CHART, CostLandscape, box_about, survey
from regjax.report.figures.style import (
    GREY,
    ORANGE,
    RED,
    Picture,
    axes,
    borrow,
    caption,
    ink,
    line_styles,
    sentence,
    short,
    side_legend,
    tick_label,
    too_many_panels,
    whole_tick_labels,
)
from regjax.report.figures.track import (
    Track,
    draw_track,
    track_in,
)

_MOST_STEPS = 150  # that the surface marks
_MOST_OVERLAID = 3  # more paths hide one another, so each gets a panel
_PANELS_ACROSS = 3
_LEGEND_WIDTH, _PANEL_WIDTH = 30, 42  # in characters
_HIGHER = 1.01  # times the first cost: a run that ends above it has visibly climbed


def _fate(land: CostLandscape, path: Path, track: Track) -> str:
    """Describe a path that goes wrong, for the legend."""
    if land.ends_above(path, OFF_THE_CHART):
        return "diverges"
    if land.ends_above(path, _HIGHER):
        return "ends above its start"
    return "leaves the picture" if track.is_cut else ""


def _told(name: str, fate: str) -> str:
    return f"{name}: {fate}" if fate else name


def _key(ax: Axes, land: CostLandscape, paths: Mapping[str, Path], tracks: list[Track]) -> None:
    """The legend's entries for how paths end. Of a single one, it says where it went."""
    if not all(track.is_cut for track in tracks):
        ax.plot([], [], "o", color=GREY, mec=ink(), mew=0.6, ms=7, label="last step")
    if any(track.is_cut and track.way_out is None for track in tracks):
        ax.plot([], [], "x", color=GREY, ms=9, mew=2.5, label="then not finite")
    if all(track.way_out is None for track in tracks):
        return
    label = "leaves the picture"
    if len(paths) == 1:
        (path,) = paths.values()
        outside = land.shown(path[len(tracks[0].points)])
        label += f",\nfor ({', '.join(tick_label(float(f'{each:.3g}'), 0) for each in outside)})"
    ax.plot([], [], ">", color=GREY, mec=ink(), mew=0.5, ms=9, label=label)


def _title(land: CostLandscape, paths: Mapping[str, Path]) -> str:
    taken = "each run's path" if len(paths) > 1 else "the path taken"
    shape = "The bowl" if len(land.optimum) == 1 else "Contours"
    return f"{shape} of the cost ({land.loss}), and {taken}"


def overlaid(land: CostLandscape, paths: Mapping[str, Path], into: Axes | None = None) -> Figure:
    """Draw all the paths in one picture."""
    figure, ax = axes(into, _title(land, paths), *land.axis_names, legend_room=True)
    ground = survey(land, paths.values(), ax)
    ground.draw(ax, ground.tracks)
    for (name, path), track, style in zip(paths.items(), ground.tracks, line_styles()):
        fate = _fate(land, path, track)
        if len(paths) == 1:
            style = {"color": RED if fate else ORANGE}
        label = fill(_told(short(name, 60), fate), _LEGEND_WIDTH)
        draw_track(ax, ground.box, track, label, **style)
    _key(ax, land, paths, ground.tracks)
    caption(ax, ground.note)
    side_legend(ax)
    return figure


def _panels(land: CostLandscape, paths: Mapping[str, Path], into: Axes | None) -> Figure:
    """A panel for each path, all on the same axes."""
    if into is not None:
        raise too_many_panels(len(paths))
    across = 2 if len(paths) == 4 else min(len(paths), _PANELS_ACROSS)
    down = -(-len(paths) // across)
    height = 1.5 + (3.1 if across == 2 else 2.5) * down
    figure = Picture((9.6, height))
    margins = {"left": 0.1, "right": 0.98, "bottom": 0.65 / height, "top": 1 - 1.05 / height}
    grid = figure.add_gridspec(down, across, hspace=0.24, wspace=0.06, **margins)
    panels = [figure.add_subplot(grid[place]) for place in range(len(paths))]
    ground = survey(land, paths.values(), panels[0])
    for place, (ax, (name, path), track) in enumerate(zip(panels, paths.items(), ground.tracks)):
        fate = _fate(land, path, track)
        ground.draw(ax, [track])
        draw_track(ax, ground.box, track, "", RED if fate else ORANGE)
        ax.set_title(fill(_told(short(name, 56), fate), _PANEL_WIDTH), size=9, y=0.99)
        is_lowest, is_first = place + across >= len(paths), place % across == 0
        ax.tick_params(labelsize=8, labelbottom=is_lowest, labelleft=is_first)

    _key(panels[0], land, paths, ground.tracks)
    entries = panels[0].get_legend_handles_labels()
    figure.legend(*entries, loc="upper right", ncols=3, frameon=False, fontsize=8)
    figure.suptitle(_title(land, paths), x=0.1, y=1 - 0.12 / height, ha="left", size=11)
    figure.text(0.1, 1 - 0.55 / height, sentence(ground.note), size=8, color=GREY)
    x_name, y_name = land.axis_names
    figure.supxlabel(x_name, size=10)
    figure.supylabel(y_name, size=10)
    return figure


def contours(land: CostLandscape, paths: Mapping[str, Path], into: Axes | None = None) -> Figure:
    draw = overlaid if len(paths) <= _MOST_OVERLAID else _panels
    return draw(land, paths, into)


def bowl(land: CostLandscape, paths: Mapping[str, Path], into: Axes | None = None) -> Figure:
    """Draw the cost of one coefficient. Each path gets a panel, since two would overlap."""
    draw = overlaid if len(paths) == 1 else _panels
    return draw(land, paths, into)


def _draw_surface(ax: Axes3D, land: CostLandscape, path: Path) -> str:
    """Draw the cost as a surface with the path on it, and return the path's fate."""
    ax.computed_zorder = False
    box = box_about(land, [path])
    mesh, costs = land.grid(box, 25)
    ax.plot_surface(*mesh, costs.filled(np.nan), cmap="cividis", alpha=0.6, linewidth=0)

    track = track_in(box, land.shown(path))
    early_and_late = np.unique(np.geomspace(1, len(track.points), _MOST_STEPS).round()).astype(int)
    points = track.points[early_and_late - 1]
    heights = np.where(box.holds(points), land.cost_of_shown(points), np.nan)
    fate = _fate(land, path, track)
    ax.plot(*points.T, heights, ".-", color=RED if fate else ink(), lw=1.2)
    ax.plot(*points[:1].T, heights[:1], "s", color=ink(), mfc="none", ms=9, label="start")
    ax.legend(loc="upper left", bbox_to_anchor=(-0.2, 0.9), frameon=False)
    ax.locator_params(nbins=4)
    ax.tick_params(labelsize=8)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        whole_tick_labels(axis)
    ax.tick_params(axis="z", pad=8)
    ax.zaxis.labelpad = 16
    x_name, y_name = map(short, land.view.names)
    ax.set(xlabel=x_name, ylabel=y_name, zlabel=f"cost ({land.loss})")
    return fate


def surface(land: CostLandscape, path: Path, into: Axes | None = None) -> Figure:
    if into is not None:
        figure = borrow(into, projection="3d")
        _draw_surface(into, land, path)
        return figure
    figure = Picture((6.6, 4.4))
    ax = figure.add_axes((0, 0.1, 0.95, 0.86), projection="3d")
    title = _told("The cost surface, and the path on it", _draw_surface(ax, land, path))
    figure.suptitle(title, x=0.14, ha="left", size=11)
    return figure
