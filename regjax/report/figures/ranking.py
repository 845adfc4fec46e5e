"""The figures of a comparison of optimizers, and of a suite of them."""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import geometric_mean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regjax.numerics.arrays import Path
from regjax.records.fit import History
from regjax.records.studies import RankingEntry, RankingRecord, SuiteProblem, SuiteRecord
from regjax.report.figures import cost
from regjax.report.figures.ground import CostLandscape
from regjax.report.figures.style import (
    BLUE,
    ORANGE,
    Drawings,
    Picture,
    axes,
    borrow,
    ink,
    legend_name,
    line_styles,
    logarithmic,
    short,
    shown_gaps,
    side_legend,
    tick_label,
)

_PANELS_ACROSS, _MOST_PANELS = 4, 16
_UNDER_TARGET = 1e-4  # how far down the curves are shown


def scores(entries: Sequence[RankingEntry], into: Axes | None = None) -> Figure:
    title = "Gradients to hold the target: the median and the range"
    has_zero = any(entry.evaluations_min == 0 for entry in entries)
    figure, ax = axes(
        into,
        title,
        "gradient evaluations (0 is drawn at 1)" if has_zero else "gradient evaluations",
        "",
    )
    if into is None:
        ax.set_position((0.2, 0.12, 0.76, 0.77))
    for place, entry in enumerate(entries):
        if entry.evaluations is None:
            words = "unknown cost" if entry.solved else "miss"
            ax.text(0.98, place, words, ha="right", va="center", transform=ax.get_yaxis_transform())
            continue
        ends = np.maximum([entry.evaluations_min or 0, entry.evaluations_max or 0], 1)
        ax.plot(ends, [place, place], "|-", color=BLUE)
        ax.plot(max(entry.evaluations, 1), place, "o", color=BLUE)
        if entry.misses:
            ax.text(ends[1], place, f"  and {entry.misses} missed", va="center", size=8)
    ax.set_yticks(range(len(entries)), [short(entry.optimizer, 14) for entry in entries])
    ax.set_ylim(len(entries) - 0.4, -0.6)
    logarithmic(ax, "x")
    return figure


def _gap_panels(names: Sequence[str], across: int) -> tuple[Figure, list[Axes]]:
    down = -(-len(names) // across)
    height = 1.3 + 1.5 * down + (down == 1)
    figure = Picture((8.2, height))
    margins = {"left": 0.1, "right": 0.98, "bottom": 0.6 / height, "top": 1 - 0.7 / height}
    grid = figure.add_gridspec(down, across, hspace=0.35, wspace=0.1, **margins)
    title = f"Each median run, beside {short(names[0], 22)} in grey and the target in orange"
    figure.suptitle(title, x=0.1, y=1 - 0.12 / height, ha="left", size=11)
    figure.supxlabel("step", size=10)
    figure.supylabel("gap", size=10)
    return figure, [figure.add_subplot(grid[place]) for place in range(len(names))]


def gap_curves(histories: Mapping[str, History], target: float, into: Axes | None = None) -> Figure:
    """Draw each optimizer's gap in its own panel, since many swinging curves hide one another."""
    names = list(histories)[:_MOST_PANELS]
    across = min(len(names), _PANELS_ACROSS)
    if into is None:
        figure, panels = _gap_panels(names, across)
    else:
        figure, panels = borrow(into, len(names)), [into]
        into.set(xlabel="step", ylabel="gap")
    # Drawn on plain axes, in logarithms: a dozen logarithmic axes take seconds to lay out.
    curves = {
        name: np.log10([np.maximum(each.step, 0.5), shown_gaps(each.gap)])
        for name, each in histories.items()
    }
    top = max(np.log10(target), *(curve[1, 0] for curve in curves.values())) + 1.5
    last = max(max(curve[0, -1] for curve in curves.values()), 1)
    bottom = np.log10(target * _UNDER_TARGET)
    steps = np.arange(int(last) + 1)
    gaps = np.arange(np.floor(top), bottom, -np.ceil((top - bottom) / 4))
    for place, (ax, name) in enumerate(zip(panels, names)):
        ax.plot(*curves[names[0]], color="#999999", lw=0.7)
        ax.plot(*curves[name], color=BLUE, lw=1.2)
        ax.axhline(np.log10(target), color=ORANGE, lw=0.9)
        ax.set(xlim=(np.log10(0.5), last), ylim=(bottom, top))
        ax.set_title(short(name, 22), size=9, y=0.98)
        is_lowest, is_first = place + across >= len(names), place % across == 0
        ax.set_xticks(steps, [tick_label(10.0**k, 0) if is_lowest else "" for k in steps], size=8)
        ax.set_yticks(gaps, [tick_label(10.0**k, 0) if is_first else "" for k in gaps], size=8)
    return figure


def _steps_by_rate(record: RankingRecord, entry: RankingEntry) -> dict[float, float]:
    """Return an optimizer's steps at each rate, at its best settings, or NaN if a start missed."""
    runs: dict[float, list[float | None]] = {}
    for row in record.runs.rows:
        label = row.label
        is_own = label["optimizer"] == entry.optimizer and label.get("round", "scan") == "scan"
        if is_own and all(label[key] == value for key, value in entry.tuned.items()):
            steps = None if label.get("misses") else row.settled_step
            runs.setdefault(float(str(label["lr"])), []).append(steps)
    runs[entry.lr] = [entry.steps]
    return {lr: float(np.median(np.array(runs[lr], float))) for lr in sorted(runs)}


def steps_against_rate(record: RankingRecord, into: Axes | None = None) -> Figure:
    title = "Steps at the rates that work, with the best marked"
    figure, ax = axes(into, title, "learning rate", "steps", legend_room=True)
    for entry, style in zip(record.entries, line_styles()):
        steps = _steps_by_rate(record, entry)
        shown = np.maximum(list(steps.values()), 1)
        ax.plot(list(steps), shown, marker=".", lw=1.2, label=legend_name(entry.optimizer), **style)
        ax.plot(entry.lr, np.maximum(steps[entry.lr], 1), "o", color=style["color"])
    logarithmic(ax, "x")
    logarithmic(ax, "y")
    side_legend(ax)
    return figure


def ranking_drawings(
    record: RankingRecord,
    histories: Mapping[str, History],
    paths: Mapping[str, Path],
    land: CostLandscape | None,
) -> Drawings:
    found: Drawings = {}
    if histories:
        found["curves"] = partial(gap_curves, histories, record.target)
    if any(entry.evaluations_min is not None and entry.solved for entry in record.entries):
        found["scores"] = partial(scores, record.entries)
    if any(entry.steps is not None for entry in record.entries):
        found["rates"] = partial(steps_against_rate, record)
    if paths and land and len(land.optimum) == 2:
        found["paths"] = partial(cost.overlaid, land, paths)
    return found


def profile(
    names: Sequence[str], problems: Sequence[SuiteProblem], into: Axes | None = None
) -> Figure:
    """Dolan and Moré's performance profile."""
    x, y = "gradients, as a multiple of the best optimizer's", "share of the problems solved"
    figure, ax = axes(into, "Performance profile: higher and further left is better", x, y, True)
    ratios = {
        name: sorted(p.costs[name] / min(p.costs.values()) for p in problems if name in p.costs)
        for name in names
    }
    end = 1.5 * max(ratio for own in ratios.values() for ratio in own)
    for (name, own), style in zip(ratios.items(), line_styles()):
        shares = np.array([*range(len(own) + 1), len(own)]) / len(problems)
        ax.step([1, *own, end], shares, where="post", lw=1.4, label=legend_name(name), **style)
    ax.set(xlim=(0.95, end), ylim=(-0.02, 1.02))
    logarithmic(ax, "x")
    side_legend(ax)
    return figure


def cost_against_condition(
    names: Sequence[str], problems: Sequence[SuiteProblem], into: Axes | None = None
) -> Figure:
    title = "Cost against conditioning: a point needs every such problem solved"
    figure, ax = axes(
        into, title, "condition number", "gradients (geometric mean)", legend_room=True
    )
    alike: dict[float, list[SuiteProblem]] = {}
    for problem in sorted(problems, key=lambda each: each.condition or 0):
        alike.setdefault(float(f"{problem.condition:.3g}"), []).append(problem)
    for name, style in zip(names, line_styles()):
        costs = [[each.costs.get(name, np.nan) for each in group] for group in alike.values()]
        means = [np.exp(np.mean(np.log(each))) for each in costs]
        ax.plot(list(alike), means, marker=".", lw=1.2, label=legend_name(name), **style)
    for method, slope in (("plain descent", 1), ("momentum", 0.5)):
        steps = [
            [max(p.theory[method].steps, 1) for p in group if p.theory] for group in alike.values()
        ]
        label = f"theory: slope {slope}"
        means = list(map(geometric_mean, steps))
        ax.plot(
            list(alike), means, color=ink(), alpha=0.1 + 0.2 * slope, lw=6, label=label, zorder=1
        )
    logarithmic(ax, "x")
    logarithmic(ax, "y")
    side_legend(ax)
    return figure


def suite_drawings(record: SuiteRecord) -> Drawings:
    names = [line.optimizer for line in record.lines]
    compared = [problem for problem in record.problems if problem.entries]
    found: Drawings = {}
    if any(problem.costs for problem in compared):
        found["profile"] = partial(profile, names, compared)
    if any(line.slope is not None for line in record.lines):
        quadratic = [problem for problem in compared if problem.theory]
        found["condition"] = partial(cost_against_condition, names, quadratic)
    return found
