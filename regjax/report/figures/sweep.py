"""The figures of a sweep and of a comparison."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from regjax.report.figures import cost
from regjax.report.figures.style import (
    BLUE,
    GREEN,
    ORANGE,
    Drawings,
    axes,
    ink,
    line_styles,
    logarithmic,
    short,
    shown_gaps,
    side_legend,
    step_axis,
)
from regjax.report.fit_text import Record
from regjax.report.layout import number

Rows = Sequence[Mapping[str, Any]]
_MARKS = {"converged": "o", "unfinished": ">", "stalled": "s", "diverged": "X", "undetermined": "_"}


def _grouped(rows: Rows, *keys: str) -> dict[Any, list[Mapping[str, Any]]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[keys[0]] if len(keys) == 1 else tuple(row[key] for key in keys)].append(row)
    return groups


def _gap(row: Mapping[str, Any]) -> float:
    return np.inf if row["gap"] is None else row["gap"]


def curves(
    histories: Mapping[str, Mapping[str, Any]], key: str, title: str, target: float | None = None
) -> Figure:
    figure, ax = axes(title, "step", key, legend_room=True)
    for (name, history), style in zip(histories.items(), line_styles()):
        values = (
            shown_gaps(history[key])
            if key == "gap"
            else np.nan_to_num(np.array(history[key], float), nan=np.inf, posinf=1e200)
        )
        ax.plot(history["step"], values, lw=1.2, label=short(name, 36), **style)
    if target:
        ax.axhline(target, color=ink(), lw=0.8, label="target")
    low, start = (
        min(np.nanmin(h[key]) for h in histories.values()),
        max(h[key][0] for h in histories.values()),
    )
    if low > 0 or key == "gap":
        ax.set_ylim(
            target * 1e-6 if target else max(low, 1e-12 * start) / 1.3,
            10 * start + 1e-300 if start else 1,
        )
        logarithmic(ax, "y")
    step_axis(ax)
    side_legend(ax)
    return figure


def gap_against_rate(rows: Rows, scope: str) -> Figure:
    figure, ax = axes(
        f"Final gap against rate{scope}",
        "learning rate",
        "gap (diverged runs at the top)",
        legend_room=True,
    )
    for (name, runs), style in zip(_grouped(rows, "optimizer").items(), line_styles()):
        best = {lr: min(map(_gap, each)) for lr, each in sorted(_grouped(runs, "lr").items())}
        ax.plot(
            list(best),
            shown_gaps(list(best.values())),
            marker="." * (len(best) < 60),
            lw=1.2,
            label=short(name, 30),
            **style,
        )
    logarithmic(ax, "x")
    logarithmic(ax, "y")
    side_legend(ax)
    return figure


def heat_map(rows: Rows, scope: str) -> Figure:
    figure, ax = axes(f"Gap by rate and degree{scope}", "learning rate", "degree", legend_room=True)
    rates, degrees = sorted({row["lr"] for row in rows}), sorted({row["degree"] for row in rows})
    rates = rates[:: -(-len(rates) // 40)]
    cells = _grouped(rows, "degree", "lr")
    best = {
        (i, j): min(cells[d, lr], key=_gap)
        for i, d in enumerate(degrees)
        for j, lr in enumerate(rates)
        if (d, lr) in cells
    }
    shades = np.full((len(degrees), len(rates)), np.nan)
    for place, row in best.items():
        shades[place] = (
            np.nan if row["status"] == "undetermined" else np.log10(shown_gaps(_gap(row)))
        )
    image = ax.imshow(shades, cmap="cividis", vmin=-16, vmax=2, origin="lower", aspect="auto")
    for status, marker in _MARKS.items():
        if places := [place for place, row in best.items() if row["status"] == status]:
            ax.plot(
                *np.transpose(places)[::-1],
                marker,
                color="black",
                mfc="white",
                mew=0.8,
                ms=6,
                label=status,
            )
    for axis, values in ((ax.xaxis, rates), (ax.yaxis, degrees)):
        every = -(-len(values) // (6 if values is rates else 15))
        axis.set_ticks(
            range(0, len(values), every), [number(value, 2) for value in values[::every]]
        )
    ax.grid(False)
    side_legend(ax)
    figure.colorbar(
        image, figure.add_axes((0.75, 0.12, 0.02, 0.45)), label="log10 gap", extend="both"
    )
    return figure


def error_against_degree(rows: Rows, loss: str) -> Figure:
    figure, ax = axes("Training and held-out error", "degree", f"loss ({loss})")
    best = {d: min(each, key=_gap) for d, each in sorted(_grouped(rows, "degree").items())}
    best = {
        degree: row
        for degree, row in best.items()
        if row["status"] not in ("diverged", "undetermined")
    }
    held_out = ("cv", "cross-validated") if "cv_loss" in rows[0] else ("loo", "leave-one-out")
    if held_out[0] == "loo" and "exact_loo_loss" in rows[0]:
        held_out = ("exact_loo", "leave-one-out of the exact fit")
    series = [
        ("final", "training", BLUE, "o-"),
        (*held_out, ORANGE, "s-"),
        ("test", "test", GREEN, "^:"),
    ]
    shown = []
    for key, label, colour, style in series:
        if f"{key}_loss" in rows[0]:
            values, errors = (
                np.array([row.get(f"{key}_{part}") for row in best.values()], float)
                for part in ("loss", "se")
            )
            bars = None if np.isnan(errors).all() else np.minimum(errors, 0.99 * values)
            ax.errorbar(
                list(best),
                values,
                bars,
                fmt=style,
                color=colour,
                capsize=3,
                label=label + " ± 1 standard error" * (bars is not None),
            )
            shown += list(values[values > 0])
    if shown and max(shown) > 30 * min(shown):
        ax.set_ylim(max(min(shown), 1e-3 * np.median(shown)) / 2, 3 * max(shown))
        logarithmic(ax, "y")
    ax.locator_params(axis="x", integer=True)
    ax.legend(loc="best")
    return figure


def sweep_drawings(record: Record, histories: Mapping[str, Any], loss: str) -> Drawings:
    """Each figure holds the runs that share the best run's loss and rows."""
    rows = [row | facts for row, facts in zip(record["table"], record["facts"]) if facts["rival"]]
    best, found = record["facts"][record["leaders"][0]], {}
    several = {
        key: len({row[key] for row in rows} - {None}) > 1 for key in ("lr", "degree", "optimizer")
    }
    degrees = [row for row in rows if row["degree"]]
    if several["degree"]:
        found["degrees"] = partial(error_against_degree, degrees, loss)
    if several["lr"]:
        same = [row for row in rows if row["degree"] == best["degree"]]
        found["rates"] = partial(
            gap_against_rate, same, f", at degree {best['degree']}" * several["degree"]
        )
    if several["lr"] and several["degree"]:
        by_optimizer = sorted(
            _grouped(degrees, "optimizer").items(), key=lambda pair: pair[0] != best["optimizer"]
        )
        for place, (name, same) in enumerate(by_optimizer[:4], 1):
            found["heatmap" + f"_{place}" * (place > 1)] = partial(heat_map, same, f", for {name}")
    if histories:
        found["curves"] = partial(curves, histories, "loss", "Loss against step")
    return dict(found)


def steps_against_rate(record: Record) -> Figure:
    figure, ax = axes(
        "Steps to hold the target (a miss leaves a break)",
        "learning rate",
        "steps",
        legend_room=True,
    )
    for entry, style in zip(record["table"], line_styles()):
        steps = {}
        for lr, runs in sorted(
            _grouped(
                [row for row in record["runs"] if row["optimizer"] == entry["optimizer"]], "lr"
            ).items()
        ):
            trials = _grouped(runs, *record["tuned"]).values() if record["tuned"] else [runs]
            steps[lr] = np.fmin.reduce(
                [
                    np.median(np.array([row["settled_step"] for row in each], float))
                    for each in trials
                ]
            )
        ax.plot(
            list(steps),
            np.maximum(list(steps.values()), 1),
            marker=".",
            lw=1.2,
            label=short(entry["optimizer"], 30),
            **style,
        )
    rates = [row["lr"] for row in record["runs"]]
    ax.set(xlim=(min(rates) / 1.5, max(rates) * 1.5), ylim=(0.8, 1.3 * max(record["steps"], 1)))
    logarithmic(ax, "x")
    logarithmic(ax, "y")
    side_legend(ax)
    return figure


def ranking_drawings(
    record: Record, histories: Mapping[str, Any], land: cost.Landscape | None
) -> Drawings:
    found: Drawings = {}
    if histories:
        found["curves"] = partial(
            curves, histories, "gap", "Each optimizer at its best rate", record["target"]
        )
    found["rates"] = partial(steps_against_rate, record)
    if histories and land and len(land.optimum) == 2:
        found["paths"] = partial(
            cost.contours,
            land,
            {name: history["coefficients"] for name, history in histories.items()},
        )
    return found
