"""The figures of many groups: small multiples, and each parameter across the groups."""

import math
import textwrap
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from regjax.data.dataset import Dataset
from regjax.data.groups import Grouped
from regjax.data.kinds import Kind
from regjax.numerics.arrays import Floats, Indices, Inputs, PerRow
from regjax.records.groups import GroupsRecord
from regjax.report.errors_text import percent
from regjax.report.figures.fit import PREDICTION_AXIS
from regjax.report.figures.scales import Scale, scale_of
from regjax.report.figures.style import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    Drawings,
    Picture,
    borrow,
    cloud,
    ink,
    logarithmic,
    short,
    whole_tick_labels,
)
from regjax.report.groups_text import cause_text, r2_text, remarks
from regjax.report.layout import counted
from regjax.status import Status

Curves = Callable[[Inputs, Indices], PerRow]  # the predictions at points, for each one's group

_MOST_PANELS, _MOST_PARAMETERS = 20, 8
_TYPICAL = 2  # of those panels
_NAMED = 100  # groups, up to which each has a line with its name
_MOST_BARS = 1000  # more only slow the drawing
_CURVE_POINTS = 150
_MARGIN = 0.12  # of the span of y
_MANY_DECADES = 3  # whose labels would touch
_FAR = 3  # interquartile ranges beyond the quartiles, as far as an axis follows a parameter


def _panels(
    into: Axes | None,
    count: int,
    across: int,
    panel: tuple[float, float],
    left: float,
    **gaps: float,
) -> tuple[Figure, list[Axes]]:
    """Make a grid of panels with fixed margins, since automatic layout draws all twice."""
    if into is not None:
        return borrow(into, count), [into]
    down = math.ceil(count / across)
    width, height = max(left + across * panel[0] + 0.2, 6.0), down * panel[1] + 1.4
    figure = Picture((width, height))
    edges = {"left": left / width, "right": 1 - 0.2 / width, "bottom": 0.65 / height}
    grid = figure.add_gridspec(down, across, top=1 - 0.95 / height, **edges, **gaps)
    return figure, [figure.add_subplot(grid[position]) for position in range(count)]


def _title(figure: Figure, text: str) -> None:
    width, height = figure.get_size_inches()
    figure.text(0.15 / width, 1 - 0.3 / height, text, size=11)


def _draw_curve(
    ax: Axes, data: Dataset, curve: Callable[[Inputs], PerRow] | None, colour: str
) -> None:
    (variable,), x, target = data.inputs, data.x[:, 0], data.target
    scale = scale_of(x) if variable.kind is Kind.NUMBER and not variable.log else Scale()

    def shown(values: Floats) -> np.ndarray:
        return values if variable.kind is Kind.TIME else variable.decode(values)

    sigma = data.sigma
    bars = (
        None
        if sigma is None
        else (target.unlogged(data.y - sigma), target.unlogged(data.y + sigma))
    )
    cloud(ax, shown(x), target.unlogged(data.y), bars=bars)
    ax.lines[-1].set_markersize(min(ax.lines[-1].get_markersize(), 3.5))
    if curve:
        along = scale.between(x.min(), x.max(), np.linspace(0, 1, _CURVE_POINTS))
        grid, margin = np.clip(along, x.min(), x.max()), _MARGIN * np.ptp(data.y) or 1.0
        # The data set the range, so that a wild curve cannot flatten them.
        values = np.clip(curve(grid[:, None]), data.y.min() - 9 * margin, data.y.max() + 9 * margin)
        ax.plot(shown(grid), target.unlogged(values), color=colour, lw=1.4)
        reach = margin + (0 if sigma is None else min(sigma.max(), 4 * margin))
        ax.set_ylim(*target.unlogged(np.array([data.y.min() - reach, data.y.max() + reach])))
    ax.locator_params("y" if variable.kind is Kind.DATE else "both", nbins=4)
    scale.apply(ax, "x")
    for which, is_log in [("x", variable.log), ("y", target.log)]:
        if is_log:
            logarithmic(ax, which)
    if variable.kind is Kind.DATE:
        dates = AutoDateLocator(minticks=2, maxticks=4)
        ax.xaxis.set(major_locator=dates, major_formatter=ConciseDateFormatter(dates))
        ax.xaxis.get_offset_text().set_fontsize(7)


def _draw_against_actual(ax: Axes, data: Dataset, predicted: PerRow) -> None:
    cloud(ax, data.y, predicted)
    ends = [data.y.min(), data.y.max()]
    ax.plot(ends, ends, "--", color=ink(), lw=1)
    ax.locator_params(nbins=4)


def small_multiples(
    record: GroupsRecord, grouped: Grouped, curves: Curves, into: Axes | None = None
) -> Figure:
    fits, whole = record.fits, grouped.data
    with_rows = record.worst_first[fits.rows[record.worst_first] > 0]
    # Those that did not train have no curve to look at, so they must not fill the picture.
    is_unfitted = fits.status[with_rows] == Status.UNDETERMINED
    spare = max(_MOST_PANELS // 4, _MOST_PANELS - np.count_nonzero(~is_unfitted))
    groups = with_rows[~is_unfitted | (is_unfitted.cumsum() <= spare)].tolist()
    if len(groups) > _MOST_PANELS:  # the worst mean little without a usual fit to go by
        fine = [group for group in groups[_MOST_PANELS - _TYPICAL :] if record.has_converged[group]]
        typical = fine[max(len(fine) - _TYPICAL, 0) // 2 :][:_TYPICAL]
        groups = groups[: _MOST_PANELS - len(typical)] + typical
    across = min(math.ceil(math.sqrt(len(groups))), 5)
    figure, panels = _panels(
        into, len(groups), across, (2.45, 2.05), 0.85, wspace=0.33, hspace=0.62
    )
    is_curve = whole.x.shape[1] == 1 and not whole.indicators and record.is_rowwise
    for ax, group in zip(panels, groups):
        data, has_converged = grouped.dataset(group), record.has_converged[group]
        has_fit = fits.status[group] != Status.UNDETERMINED

        def curve(x: Inputs, group: int = group) -> PerRow:
            return curves(x, np.full(len(x), group))

        if not record.predicts_y:
            if has_fit:
                cloud(ax, curve(data.x), data.y)
        elif is_curve:
            _draw_curve(ax, data, curve if has_fit else None, ORANGE if has_converged else RED)
        elif has_fit:
            _draw_against_actual(ax, data, curve(data.x))
        scores = [f"R² {r2_text(fits.r2[group])}"] if record.predicts_y else []
        about = "; ".join([*scores, *remarks(record, group)])
        lines = textwrap.wrap(
            about if has_converged else cause_text(record, group), 36, max_lines=2
        )
        ax.set_title(short(record.names.text(group), 26), size=9, y=0.99 + 0.09 * len(lines))
        colour = GREY if has_converged else RED
        ax.text(0, 1.03, "\n".join(lines), transform=ax.transAxes, size=7, color=colour)
        ax.tick_params(labelsize=7)
    if into is None:
        name = short(whole.target.name if is_curve else whole.target.names[0], 50)
        some = "" if len(groups) == len(record.names) else f"{len(groups)} of "
        order = ", and last the most typical" if some else ""
        order = f", the worst first{order}"
        if not record.predicts_y:  # so they have no R² to be ranked by
            order, x_name, y_name = "", PREDICTION_AXIS, short(whole.target.names[0], 50)
        elif is_curve:
            x_name, y_name = short(whole.inputs[0].name, 60), name
        else:
            x_name, y_name = f"actual {name}", f"predicted {name}"
        _title(figure, f"{some}{counted(len(record.names), 'group')}{order}")
        figure.supxlabel(x_name, size=10)
        figure.supylabel(y_name, size=10, x=0.01)
    return figure


def _limit_axis(ax: Axes, which: Literal["x", "y"], values: Floats, ends: Floats) -> int:
    """Limit an axis so that one wild group cannot squeeze the rest, and count those outside."""
    is_log = scale_of(values).is_log and values.min() > 0
    values, ends = (np.log10(values), np.log10(ends)) if is_log else (values, ends)
    q1, q3 = np.quantile(values, [0.25, 0.75])
    half_widths = (ends[1] - values)[np.isfinite(ends[1])]
    reach = _FAR * max(q3 - q1, np.median(half_widths) if len(half_widths) else 0) or np.inf
    everything = np.concatenate([values, ends[np.isfinite(ends)]])
    low, high = max(everything.min(), q1 - reach), min(everything.max(), q3 + reach)
    margin = 0.05 * (high - low) or 0.1 * abs(high) or 1.0
    limits = np.array([low - margin, high + margin])
    getattr(ax, f"set_{which}lim")(*(10**limits if is_log else limits))
    if is_log:
        logarithmic(ax, which)
        if high - low > _MANY_DECADES:
            getattr(ax, f"{which}axis").set_major_locator(LogLocator(numticks=4))
    else:
        ax.locator_params(axis=which, nbins=4)
        whole_tick_labels(getattr(ax, f"{which}axis"))
    return int(np.count_nonzero((values < limits[0]) | (values > limits[1])))


def _draw_named(ax: Axes, values: Floats, ends: Floats) -> int:
    lines = np.arange(len(values))
    ax.hlines(lines, *ends, color=BLUE, lw=1.2, alpha=0.6)
    ax.plot(values, lines, "o", color=BLUE, ms=3.5)
    ax.set_ylim(len(values) - 0.4, -0.6)
    ax.set_yticks([])
    ax.hlines(lines[::5], 0, 1, transform=ax.get_yaxis_transform(), color=GREY, lw=0.4, alpha=0.3)
    return _limit_axis(ax, "x", values, ends)


def _draw_ranked(ax: Axes, values: Floats, ends: Floats) -> int:
    order = np.argsort(values)
    ranks = np.unique(np.linspace(0, len(order) - 1, _MOST_BARS).astype(int))
    ax.vlines(ranks + 1, *ends[:, order[ranks]], color=BLUE, lw=0.6, alpha=0.25)
    ax.plot(ranks + 1, values[order[ranks]], ".", color=BLUE, ms=2)
    ax.set_xlabel("groups, in rising order", size=8)
    ax.locator_params(axis="x", nbins=4, integer=True)
    return _limit_axis(ax, "y", values, ends)


def parameters(record: GroupsRecord, into: Axes | None = None) -> Figure:
    groups, terms = np.flatnonzero(record.has_converged), record.terms[:_MOST_PARAMETERS]
    values = record.coefficients[groups]
    is_named = len(groups) <= _NAMED
    names = [short(record.names.text(group), 24) for group in groups[:_NAMED].tolist()]
    if is_named:
        panel, left = (2.3, max(0.14 * len(groups), 1.6)), 0.35 + 0.065 * max(map(len, names))
        figure, panels = _panels(into, len(terms), len(terms), panel, left, wspace=0.15)
    else:
        across = min(len(terms), 2 if len(terms) == 4 else 3)
        figure, panels = _panels(
            into, len(terms), across, (3.7, 3.0), 0.8, wspace=0.28, hspace=0.45
        )
    for index, (ax, term) in enumerate(zip(panels, terms)):
        ends = record.intervals[:, groups, index]
        outside = (_draw_named if is_named else _draw_ranked)(ax, values[:, index], ends)
        ax.set_title(short(term, 24), size=10, y=1)
        if outside:
            ax.set_title(f"{outside:,} off the scale", loc="right", size=7, color=GREY, y=1)
        ax.tick_params(labelsize=8)
    if is_named:
        panels[0].set_yticks(range(len(names)), names, size=7)
        panels[0].grid(False, axis="y")
    if into is None:
        intervals = f", with {percent(record.level)} intervals" if record.is_least_squares else ""
        _title(figure, f"{len(groups):,} converged of {len(record.names):,} groups{intervals}")
    return figure


def group_drawings(record: GroupsRecord, grouped: Grouped | None, curves: Curves) -> Drawings:
    found: Drawings = {}
    if grouped:
        found["groups"] = partial(small_multiples, record, grouped, curves)
    if record.has_converged.any():
        found["parameters"] = partial(parameters, record)
    return found
