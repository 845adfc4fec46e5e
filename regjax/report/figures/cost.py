"""The cost as a landscape over one or two coefficients, with descent's path across it."""

from collections.abc import Callable, Mapping
from typing import Annotated, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d import Axes3D

from regjax.arrays import Floats, Params, Path, Square
from regjax.report.figures.style import (
    BLUE,
    ORANGE,
    Picture,
    axes,
    ink,
    line_styles,
    short,
    side_legend,
    tick_label,
)

_NARROW = 5  # a valley this many times longer than wide is too thin for an upright grid
_EARLY_STEPS = 40  # a diverging run leaves the picture within these
_GONE = 30  # times the first cost: a point above it is far outside the picture
_MOST_STEPS = 150  # that a path marks

Points = Annotated[Floats, "points parameters"]
Costs = Annotated[Floats, "points"]
Mesh = list[Floats]  # each axis's value at every point of a grid
CostGrid = tuple[Mesh, np.ma.MaskedArray[tuple[int, ...], np.dtype[np.float64]]]


class Landscape(NamedTuple):
    cost: Callable[[Points], Costs]
    optimum: Params
    names: list[str]
    loss: str
    turn: Square  # from coefficients to the axes shown
    factor: Square  # |factor @ change|² is the mean squared change of the fit near the optimum

    def cost_of_shown(self, points: Points) -> Costs:
        """The cost at points that are given on the axes shown."""
        return self.cost(np.asarray(np.linalg.solve(self.turn, points.T).T, np.float64))

    def shown(self, path: Path) -> Points:
        """A path on the axes shown, cut where a diverging run has left the picture."""
        points = np.array(path, float) @ self.turn.T
        costs = self.cost(np.array(path[:_EARLY_STEPS], float))
        gone = ~np.isfinite(points).all(axis=1)
        gone[:_EARLY_STEPS] |= ~(costs <= _GONE * costs[0])
        return points[: max(gone.argmax(), 2)] if gone.any() else points

    def grid(self, start: Params, points: Points, size: int) -> CostGrid:
        """The cost on a grid about the optimum that holds the start and the nearer points."""
        centre = self.turn @ self.optimum
        reach = np.abs(start - centre)
        least = 0.25 * np.abs(centre) + (centre == 0)
        furthest = np.nanmax(np.abs(points - centre), axis=0)
        near = np.minimum(furthest, 2 * np.maximum(reach, least))
        reach = 1.15 * np.maximum(near, reach)
        reach = np.where(reach > 1e-6 * least, reach, least)
        mesh = np.meshgrid(*np.linspace(centre - reach, centre + reach, size).T)
        return self._costs_on(list(mesh))

    def _costs_on(self, mesh: Mesh) -> CostGrid:
        costs = self.cost_of_shown(np.reshape(mesh, (len(mesh), -1)).T)
        return mesh, np.ma.masked_invalid(costs.reshape(mesh[0].shape))

    def valley_grid(self, box: Mesh) -> CostGrid | None:
        """The cost on a grid that covers the box and runs along the valley, if that is narrow.

        A narrow valley slips between the points of an upright grid, and shows as a string of pits.
        """
        reach = np.array([np.ptp(each) / 2 for each in box])
        in_box = self.factor @ np.linalg.inv(self.turn) * reach
        if len(in_box) < 2 or not np.isfinite(in_box).all():
            return None
        _, (steep, flat), directions = np.linalg.svd(in_box)
        if steep <= _NARROW * flat:
            return None
        even = np.sqrt(2) * np.linspace(-1, 1, len(box[0]))  # out to the box's corners
        across, along = np.meshgrid(even**3 / 2, even)  # densest at the valley's floor
        offsets = np.stack([across, along], axis=-1) @ directions
        centre = self.turn @ self.optimum
        return self._costs_on([centre[i] + reach[i] * offsets[..., i] for i in range(2)])


def _thinned(points: Points) -> Points:
    """Every early step, and ever fewer of the later ones."""
    return points[np.unique(np.geomspace(1, len(points), _MOST_STEPS).astype(int)) - 1]


def bowl(land: Landscape, path: Path) -> Figure:
    figure, ax = axes("The cost bowl, and the descent on it", land.names[0], f"cost ({land.loss})")
    points = land.shown(path)
    (slopes,), costs = land.grid(points[0], points, 201)
    ax.plot(slopes, costs, color=BLUE, label="cost")
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    points = _thinned(points)
    ax.plot(points[:, 0], land.cost(points), "o-", color=ORANGE, ms=4, lw=1, label="steps")
    ax.plot(land.optimum, land.cost(land.optimum[None]), "*", color=ink(), ms=12, label="optimum")
    ax.legend(loc="upper center")
    return figure


def contours(land: Landscape, paths: Mapping[str, Path]) -> Figure:
    several = len(paths) > 1
    figure, ax = axes(
        f"Contours of the cost ({land.loss}), and the {'paths' if several else 'path'} down",
        land.names[0],
        land.names[1],
        several,
    )
    shown = {name: land.shown(path) for name, path in paths.items()}
    points = np.vstack(list(shown.values()))
    mesh, costs = land.grid(points[0], points, 61)
    levels = np.unique(np.quantile(costs.compressed(), np.linspace(0.06, 0.97, 11) ** 2))
    ax.set(xlim=(mesh[0].min(), mesh[0].max()), ylim=(mesh[1].min(), mesh[1].max()))
    mesh, costs = land.valley_grid(mesh) or (mesh, costs)
    ax.contour(*mesh, costs, levels=levels, colors="#aaaaaa", linewidths=0.8)
    ax.grid(False)
    ax.locator_params(axis="x", nbins=5)
    for (name, path), style in zip(shown.items(), line_styles()):
        ax.plot(*path.T, marker="" if several else ".", lw=1.2, label=short(name, 28), **style)
    ax.plot(*points[0], "s", color="black", mfc="white", label="start")
    ax.plot(*(land.turn @ land.optimum), "*", color=ink(), ms=12, label="optimum")
    if several:
        side_legend(ax)
    else:
        ax.legend(loc="best")
    return figure


def surface(land: Landscape, path: Path) -> Figure:
    figure = Picture((6.6, 4.4))
    ax = Axes3D(figure, (0, 0.06, 0.95, 0.92), computed_zorder=False)
    figure.add_axes(ax)
    points = land.shown(path)
    mesh, costs = land.grid(points[0], points, 25)
    ax.plot_surface(*mesh, costs.filled(np.nan), cmap="cividis", alpha=0.6, linewidth=0)
    points = _thinned(points)
    points = points[
        np.all([(m.min() <= p) & (p <= m.max()) for m, p in zip(mesh, points.T)], axis=0)
    ]
    ax.plot(*points.T, land.cost_of_shown(points), ".-", color=ink(), lw=1.2)
    ax.locator_params(nbins=4)
    ax.tick_params(labelsize=8)
    ax.zaxis.set_major_formatter(tick_label)
    ax.set(xlabel=short(land.names[0]), ylabel=short(land.names[1]), zlabel=f"cost ({land.loss})")
    figure.suptitle("The cost surface, and the path down it", x=0.14, ha="left", size=11)
    return figure
