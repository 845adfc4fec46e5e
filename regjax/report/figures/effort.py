"""Draws what each setting of a sweep cost: its steps if it converged, or else its gap."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regjax.config.roles import Role
from regjax.numerics.arrays import Floats
from regjax.records.fit import Options
from regjax.records.studies import RunRow
from regjax.records.tuning import (
    RateLine,
    Setting,
    Tuning,
    best_along,
    best_trained,
    deciding_column,
    effort,
    grouped,
)
from regjax.report.figures.panels import (
    Across,
    PanelShape,
    by_values,
    decades,
    draw_seeds,
    panels,
    seed_remarks,
)
from regjax.report.figures.style import (
    GREY,
    ink,
    legend_name,
    line_styles,
    short,
    shown_gaps,
    tint,
    too_many_panels,
)
from regjax.report.labels import describe
from regjax.report.layout import counted, number
from regjax.report.study_text import rate_text, working_range
from regjax.status import Status

_MOST_LINES = 6  # in a panel, which is as many as there are colours
_MOST_MARKED = 60  # points along a line
_KEY_LINE = 0.18  # inches
# The heights of the zones of a panel, and the room between them.
_STEPS_ZONE, _GAP_ZONE, _BETWEEN = 1.0, 0.45, 0.14
_STEPS_COLOURS, _GAP_COLOURS = "viridis_r", "Greys"
_GAP_SHADES = (0.15, 0.55)  # of the greys, none of which may look like the darkest steps


class _Zone(NamedTuple):
    """A stretch of an axis that holds logarithms."""

    least: float
    most: float
    bottom: float
    top: float

    def share(self, logarithms: Floats) -> Floats:
        return (logarithms - self.least) / (self.most - self.least)

    def height(self, logarithms: Floats) -> Floats:
        return self.bottom + (self.top - self.bottom) * self.share(logarithms)

    def ticks(self, most: int) -> list[float]:
        return decades(self.least, self.most, most)


def _zone(logarithms: Floats, bottom: float, height: float) -> _Zone | None:
    if not len(logarithms):
        return None
    least, most = float(logarithms.min()), float(logarithms.max())
    room = max(0.5 - (most - least), 0) / 2
    return _Zone(least - room, most + room, bottom, bottom + height)


def _is_short(row: RunRow) -> bool:
    return row.status in (Status.UNFINISHED, Status.STALLED)


def _logarithms(rows: Sequence[RunRow]) -> Floats:
    """Return the log of the steps of each run that converged, and of the gap of any other."""
    steps = [max(effort(row) or 0, 1) for row in rows]
    gaps = shown_gaps([row.gap for row in rows])
    return np.log10(np.where([row.status is Status.CONVERGED for row in rows], steps, gaps))


class Ladder:
    """One scale for every outcome, on which lower is better: steps, then gaps, then divergence."""

    def __init__(self, rows: Sequence[RunRow]) -> None:
        converged = [row for row in rows if row.status is Status.CONVERGED]
        self.steps = _zone(_logarithms(converged), 0.0, _STEPS_ZONE)
        self.border = self.steps.top + _BETWEEN / 2 if self.steps else -_BETWEEN / 2
        short_ones = _logarithms([row for row in rows if _is_short(row)])
        height = _GAP_ZONE if self.steps else _STEPS_ZONE
        self.gaps = _zone(short_ones, self.border + _BETWEEN / 2, height)
        self.top = self.gaps.top if self.gaps else self.border - _BETWEEN / 2
        self.has_diverged = any(row.status is Status.DIVERGED for row in rows)
        if self.has_diverged:
            self.top += _BETWEEN

    def heights(self, rows: Sequence[RunRow]) -> Floats:
        """Place each run on the scale. A model that the data do not determine gets NaN."""
        logarithms = _logarithms(rows)
        heights = np.where([row.status is Status.DIVERGED for row in rows], self.top, np.nan)
        if self.steps:
            converged = [row.status is Status.CONVERGED for row in rows]
            heights = np.where(converged, self.steps.height(logarithms), heights)
        if self.gaps:
            heights = np.where(list(map(_is_short, rows)), self.gaps.height(logarithms), heights)
        return heights

    def ticks(self) -> dict[float, str]:
        ticks = {}
        for steps in self.steps.ticks(6) if self.steps else ():
            assert self.steps
            ticks[float(self.steps.height(np.log10(round(steps))))] = number(round(steps))
        for gap in self.gaps.ticks(3) if self.gaps else ():
            assert self.gaps
            ticks[float(self.gaps.height(np.log10(gap)))] = f"gap {number(gap, 1)}"
        return ticks | ({self.top: "diverged"} if self.has_diverged else {})

    def label(self, ax: Axes) -> None:
        ticks = self.ticks()
        ax.set_yticks(list(ticks), list(ticks.values()))
        ceiling = self.top + _BETWEEN / 2
        ax.set_ylim(-_BETWEEN / 2, max(ceiling, _BETWEEN))
        if ceiling > self.border:
            ax.axhspan(self.border, ceiling, color=ink(), alpha=tint() / 1.5, lw=0)
        if self.steps:
            middle = (self.steps.top + _BETWEEN) / 2 / (ceiling + _BETWEEN / 2)
            ax.set_ylabel("steps to converge", size=9, y=middle)

    def colours(self, heights: Floats) -> Floats:
        """Return each height's RGBA colour, which is clear if the run diverged or did not train."""
        colours = np.zeros((*heights.shape, 4))
        if self.steps:
            colours[heights < self.border] = colormaps[_STEPS_COLOURS](
                heights[heights < self.border] / _STEPS_ZONE
            )
        if self.gaps:
            inside = (heights > self.border) & (heights < self.gaps.top + _BETWEEN / 2)
            shades = np.interp(heights[inside], (self.gaps.bottom, self.gaps.top), _GAP_SHADES)
            colours[inside] = colormaps[_GAP_COLOURS](shades)
        return colours


def _ladder(tuning: Tuning) -> Ladder:
    return Ladder([row for setting in tuning.settings for row in setting.rows])


class _StepsSeries(NamedTuple):
    """A line of a panel."""

    label: Options
    settings: Sequence[Setting]
    values: Sequence[object]  # on the horizontal axis
    finding: str
    starred: Setting | None


def _steps_text(setting: Setting) -> str:
    return counted(effort(setting.row) or 0, "step")


def _rate_finding(line: RateLine) -> str:
    best = rate_text(line.best_rate)
    match line.best.row.status:
        case Status.CONVERGED:
            return f"best at {best} ({_steps_text(line.best)}), works {working_range(line)}"
        case Status.DIVERGED:
            return "every rate diverges"
        case Status.UNDETERMINED:
            return "the data do not determine it"
    return f"no rate converges; the least gap is at {best}"


def _series_along(
    name: str, role: Role, lines: Sequence[RateLine], columns: Sequence[str]
) -> _StepsSeries:
    """Make the series of lines that differ in the key `name`, each at its best rate."""
    settings = [line.best for line in lines]
    fastest, starred = best_trained(settings), best_along(role, settings, columns)
    if starred and role is Role.MODEL:
        finding = f"best by {deciding_column(columns)}: {describe(starred.row.label, [name])}"
    elif fastest.converges:
        finding = f"fewest with {describe(fastest.row.label, [name])} ({_steps_text(fastest)})"
    else:
        finding = "none converges"
    values = [line.label[name] for line in lines]
    return _StepsSeries(lines[0].label, settings, values, finding, starred)


def _draw(
    ax: Axes, series: _StepsSeries, name: str, across: Across, ladder: Ladder, style: dict[str, Any]
) -> None:
    x = across.places(series.values) + style["shift"]
    order = np.argsort(x)
    x, settings, colour = x[order], [series.settings[index] for index in order], style["color"]
    rows = [setting.row for setting in settings]
    y = ladder.heights(rows)
    if any(len(setting.rows) > 1 for setting in settings):
        of_seeds = [ladder.heights(setting.rows) for setting in settings]
        draw_seeds(ax, x, of_seeds, across.is_numeric, colour)

    has_converged = np.array([setting.converges for setting in settings])
    has_diverged = np.array([row.status is Status.DIVERGED for row in rows])
    marker = "o" if len(x) <= _MOST_MARKED else ""
    solid, dotted = ("-", ":") if across.is_numeric else ("", "")
    ax.plot(x, y, ls=dotted, lw=1, color=colour)
    label = f"{legend_name(name)}: {series.finding}" if name else series.finding
    converged = np.where(has_converged, y, np.nan)
    ax.plot(x, converged, ls=solid, marker=marker, ms=4, lw=1.5, color=colour, label=label)
    is_short = ~has_converged & ~has_diverged
    ax.plot(x[is_short], y[is_short], ls="", marker=marker, ms=4, color=colour, mfc="none")
    ax.plot(x[has_diverged], y[has_diverged], "x", ms=5, color=colour)
    if series.starred:
        best = settings.index(series.starred)
        ax.plot(x[best], y[best], "*", ms=13, color=colour, mec=ink(), mew=0.5)


def _coloured_names(series: Sequence[_StepsSeries], names: list[str]) -> list[str]:
    """Choose the keys that colour shows: all for few lines, else the optimizer or the longest."""
    if len(series) <= _MOST_LINES or not names:
        return names
    if "optimizer" in names:
        return ["optimizer"]
    return [max(names, key=lambda name: len({str(each.label[name]) for each in series}))]


def _effort(
    tuning: Tuning, series: list[_StepsSeries], along: str, names: list[str], into: Axes | None
) -> Figure:
    coloured = _coloured_names(series, names)
    others = [name for name in names if name not in coloured]
    line_names = list(dict.fromkeys(describe(each.label, coloured) for each in series))
    parts = []
    for title, own in by_values(series, (each.label for each in series), others):
        parts += [(title, own[i : i + _MOST_LINES]) for i in range(0, len(own), _MOST_LINES)]

    most = max(len(own) for _, own in parts)
    remarks = ["Lower is faster."]
    if any(each.starred for each in series):
        is_of_models = tuning.roles.get(along) is Role.MODEL
        remarks.append(f"A star marks the {'best model' if is_of_models else 'fewest steps'}.")
    remarks += seed_remarks(tuning)
    figure, all_axes = panels(
        into,
        f"Steps to converge against {short(along)}, and the gap of runs that did not",
        remarks,
        [title for title, _ in parts],
        PanelShape(4.1, 2.3, most * _KEY_LINE + 0.05),
    )
    ladder = _ladder(tuning)
    across = Across(along, (value for each in series for value in each.values))
    colours = dict(zip(line_names, line_styles()))
    for ax, (_, own) in zip(all_axes, parts):
        for place, each in enumerate(own):
            name = describe(each.label, coloured)
            shift = 0 if across.is_numeric else 0.1 * (place - (len(own) - 1) / 2)
            shown = name.removeprefix("optimizer=")
            _draw(ax, each, shown, across, ladder, colours[name] | {"shift": shift})
        across.label(ax)
        ladder.label(ax)
        ax.legend(loc="lower left", bbox_to_anchor=(-0.02, 0.98), frameon=False, fontsize=8)
    return figure


def against_rate(tuning: Tuning, into: Axes | None = None) -> Figure:
    series = []
    for line in tuning.lines:
        starred = line.best if line.best.converges else None
        series.append(
            _StepsSeries(line.label, line.settings, line.rates, _rate_finding(line), starred)
        )
    return _effort(tuning, series, "learning rate", tuning.line_names, into)


def against_setting(tuning: Tuning, columns: Sequence[str], into: Axes | None = None) -> Figure:
    """Draw a sweep without rates along one key: preferably of the method, and numeric."""

    def suits(name: str) -> tuple[bool, bool]:
        is_numeric = Across(name, (line.label[name] for line in tuning.lines)).is_numeric
        return tuning.roles[name] is Role.METHOD, is_numeric

    along = max(tuning.line_names, key=suits)
    names = [name for name in tuning.line_names if name != along]
    groups = by_values(tuning.lines, (line.label for line in tuning.lines), names)
    series = [_series_along(along, tuning.roles[along], lines, columns) for _, lines in groups]
    return _effort(tuning, series, along, names, into)


def _colour_key(figure: Figure, ladder: Ladder) -> None:
    width, height = figure.get_size_inches()
    ax = figure.add_axes((1 - 1.15 / width, 1 - 2.95 / height, 0.15 / width, 2.1 / height))
    heights = np.linspace(0, ladder.top, 128)
    extent = (0.0, 1.0, 0.0, max(ladder.top, _BETWEEN))
    ax.imshow(ladder.colours(heights[:, None]), origin="lower", aspect="auto", extent=extent)
    if ladder.has_diverged:
        ax.plot(0.5, ladder.top, "x", color=ink(), ms=5, clip_on=False)
    ticks = ladder.ticks()
    texts = [
        f"{text} steps" if text[0].isdigit() and text != "1" else text for text in ticks.values()
    ]
    ax.set(xticks=[], frame_on=False)
    ax.set_yticks(list(ticks), texts, size=8)
    ax.yaxis.tick_right()
    ax.grid(False)


def _label_cells(set_ticks: Any, values: Sequence[float], most: int) -> None:
    every = math.ceil(len(values) / most)
    set_ticks(range(0, len(values), every), [number(value, 2) for value in values[::every]])


def heat_map(
    tuning: Tuning, degrees: Sequence[int | None], names: list[str], into: Axes | None = None
) -> Figure:
    """Draw the steps by rate and degree.

    `degrees` has each line's degree, and `names` are the swept keys that do not set it.
    """
    lines = [(degree, line) for degree, line in zip(degrees, tuning.lines) if degree]
    groups = by_values(lines, (line.label for _, line in lines), names)
    if into is not None:
        raise too_many_panels(len(groups) + 1)  # with the key to its colours
    remarks = ["A star marks each degree's best rate."]
    if tuning.seeds > 1:
        remarks.append(f"Medians of {tuning.seeds} seeds.")
    figure, all_axes = panels(
        None,
        "Steps to converge by rate and degree, and the gap of runs that did not",
        remarks,
        [title for title, _ in groups],
        PanelShape(3.6, 2.1),
        margin=1.2,
    )
    ladder = _ladder(tuning)
    rates = sorted({lr for _, line in lines for lr in line.rates})
    columns = {lr: column for column, lr in enumerate(rates)}
    for ax, (_, own) in zip(all_axes, groups):
        by_degree = grouped(sorted(own, key=lambda pair: pair[0]), lambda pair: pair[0])
        heights = np.full((len(by_degree), len(rates)), np.nan)
        for up, ((_, line), *_) in enumerate(by_degree.values()):
            places = [columns[lr] for lr in line.rates]
            heights[up, places] = ladder.heights([setting.row for setting in line.settings])
            if line.working:
                ax.plot(columns[line.best_rate], up, "*", ms=9, color="white", mec="black", mew=0.6)
        ax.imshow(ladder.colours(heights), origin="lower", aspect="auto", interpolation="nearest")
        if ladder.has_diverged:
            ax.plot(*np.nonzero(heights == ladder.top)[::-1], "x", ms=5, color=GREY)
        _label_cells(ax.set_xticks, rates, most=6)
        _label_cells(ax.set_yticks, list(by_degree), most=12)
        ax.set_xlabel("learning rate", size=9)
        ax.set_ylabel("degree", size=9)
        ax.grid(False)
    _colour_key(figure, ladder)
    return figure
