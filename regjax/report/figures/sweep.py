"""Lists the figures that a sweep has, and draws its loss curves."""

import textwrap
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regjax.config.roles import Role
from regjax.numerics.arrays import Floats, Indices, Path
from regjax.records.fit import History, Options
from regjax.records.studies import SweepRecord
from regjax.records.tuning import Tuning, values_of
from regjax.report.figures import cost, effort, held_out
from regjax.report.figures.panels import seed_remarks
from regjax.report.figures.style import (
    Drawings,
    axes,
    caption,
    legend_name,
    line_styles,
    logarithmic,
    side_legend,
    step_axis,
)
from regjax.report.labels import describe, value_text

_MOST_CURVES, _MOST_PATHS = 24, 12
_LARGEST_LOSS = 1e200  # that is drawn in place of one that is not finite

Histories = Mapping[int, History]  # by the runs' positions in the table


class _LossCurve(NamedTuple):
    name: str
    histories: Sequence[History]  # one for each seed


def _on_common_steps(histories: Sequence[History]) -> tuple[Indices, Floats]:
    """Return all the runs' steps, and their losses as (seeds, steps). An ended run stays level."""
    steps = np.unique(np.concatenate([history.step for history in histories]))
    losses = [np.fmin(history.loss, _LARGEST_LOSS) for history in histories]
    return steps, np.array([np.interp(steps, h.step, loss) for h, loss in zip(histories, losses)])


def loss_curves(
    curves: Sequence[_LossCurve],
    keys: Sequence[str],
    remarks: Sequence[str],
    into: Axes | None = None,
) -> Figure:
    figure, ax = axes(into, "Loss against step", "step", "loss", legend_room=True)
    caption(ax, " ".join(remarks))
    start, least, most = 0.0, np.inf, 0.0
    for (name, histories), style in zip(curves, line_styles()):
        steps, losses = _on_common_steps(histories)
        median = np.sort(losses, axis=0)[len(losses) // 2]
        ax.plot(steps, median, lw=1.2, label=legend_name(name), **style)
        if len(losses) > 1:
            band = losses.min(axis=0), losses.max(axis=0)
            ax.fill_between(steps, *band, color=style["color"], alpha=0.2, lw=0)
        start = max(start, losses[:, 0].max())
        least, most = min(least, losses.min()), max(most, losses.max())
    if least >= 0 and start > 0:
        ax.set_ylim(max(least, 1e-12 * start) / 1.3, min(1.3 * most, 10 * start))
        logarithmic(ax, "y")
    step_axis(ax)
    side_legend(ax, textwrap.fill(", ".join(keys), 26))
    return figure


def _curves(record: SweepRecord, tuning: Tuning, histories: Histories) -> Drawings:
    keys, curves = tuning.names(*set(Role) - {Role.SEED}), []
    for setting in tuning.settings if histories else ():
        own = [histories[position] for position in setting.positions if position in histories]
        if own and any(record.facts[position].rival for position in setting.positions):
            name = ", ".join(value_text(setting.row.label[key]) for key in keys)
            curves.append(_LossCurve(name or "all seeds", own))
    if not 0 < len(curves) <= _MOST_CURVES:
        return {}
    remarks = []
    if tuning.names(Role.PROBLEM):
        remarks.append("Of the runs with the best run's loss and rows.")
    if "train_loss" in record.table.columns:
        remarks.append("Each loss includes its penalty.")
    remarks += seed_remarks(tuning)
    return {"curves": partial(loss_curves, curves, keys, remarks)}


def _paths(record: SweepRecord, tuning: Tuning, histories: Histories) -> dict[str, Path]:
    """Return the paths of the runs that descend the same cost as the best run."""
    names = tuning.names(Role.MODEL)
    model = values_of(record.table.rows[record.leaders[0]].label, names)
    paths = {}
    for position, history in histories.items():
        label = record.table.rows[position].label
        is_alike = record.facts[position].rival and values_of(label, names) == model
        if is_alike and history.coefficients.size:
            paths[describe(label) or "the run"] = history.coefficients
    return paths


def _model_name(label: Options, names: Sequence[str]) -> str:
    return " ".join(value_text(label[name]) for name in names if label[name] is not None)


def _of_models(record: SweepRecord, tuning: Tuning) -> Drawings:
    degrees = [record.facts[line.best.position].degree for line in tuning.lines]
    of_degree = [name for name, key in record.swept.items() if key in ("model", "model.degree")]
    of_panels, columns = tuning.names(Role.MODEL, Role.PROBLEM), record.table.columns
    if len(set(degrees) - {None}) > 1:
        names = [name for name in of_panels if name not in of_degree]
        if None in degrees:  # a model that is off the ladder of degrees must be seen too
            models = [_model_name(line.label, of_degree) for line in tuning.lines]
            draw = partial(held_out.against_model, tuning, "model", models, names, columns)
            found: Drawings = {"models": draw}
        else:
            draw = partial(held_out.against_model, tuning, "degree", degrees, names, columns)
            found = {"degrees": draw}
        if tuning.has_rates:
            names = [name for name in tuning.line_names if name not in of_degree]
            found["heatmap"] = partial(effort.heat_map, tuning, degrees, names)
        return found
    for along in tuning.names(Role.MODEL):
        values = [line.label[along] for line in tuning.lines]
        if len(set(map(str, values)) - {"None"}) > 1:
            names = [name for name in of_panels if name != along]
            draw = partial(held_out.against_model, tuning, along, values, names, columns)
            return {"models": draw}
    return {}


def sweep_drawings(
    record: SweepRecord,
    tuning: Tuning,
    histories: Histories,
    land: cost.CostLandscape | None,
) -> Drawings:
    """Return the sweep's figures by name. `land` is the cost landscape of the best run."""
    found = _of_models(record, tuning)
    heat_map = {"heatmap": found.pop("heatmap")} if "heatmap" in found else {}
    if tuning.has_rates:
        found["rates"] = partial(effort.against_rate, tuning)
    elif len(tuning.lines) > 1:
        found["settings"] = partial(effort.against_setting, tuning, record.table.columns)
    found |= heat_map | _curves(record, tuning, histories)
    paths = _paths(record, tuning, histories) if land else {}
    if land and 1 < len(paths) <= _MOST_PATHS:
        if "scaling" in record.swept.values():  # no axes are then to the scale of all runs
            land = land._replace(view=land.view._replace(units=None, note=""))
        draw = cost.bowl if len(land.optimum) == 1 else cost.contours
        found["paths"] = partial(draw, land, paths)
    return found
