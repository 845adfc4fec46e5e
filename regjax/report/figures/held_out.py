"""Draws the training loss and the held-out loss of a sweep's models."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regjax.config.roles import Role
from regjax.numerics.arrays import Floats
from regjax.records.tuning import (
    Setting,
    Tuning,
    best_model,
    best_trained,
    deciding_column,
    grouped,
)
from regjax.report.figures.panels import (
    Across,
    PanelShape,
    by_values,
    draw_seeds,
    panels,
    seed_remarks,
)
from regjax.report.figures.style import BLUE, GREEN, ORANGE, ink, logarithmic, short
from regjax.report.labels import value_text

_SPAN_FOR_LOG = 30  # times the least loss


class _LossColumn(NamedTuple):
    column: str
    label: str
    colour: str
    marker: str

    @property
    def error_column(self) -> str:
        return self.column.replace("_loss", "_se")


_TRAINING = _LossColumn("final_loss", "training", BLUE, "o")
_TEST = _LossColumn("test_loss", "test", GREEN, "^")
_HELD_OUT = {
    "cv_loss": _LossColumn("cv_loss", "cross-validated", ORANGE, "s"),
    "exact_loo_loss": _LossColumn("exact_loo_loss", "leave-one-out of the exact fit", ORANGE, "s"),
    "loo_loss": _LossColumn("loo_loss", "leave-one-out", ORANGE, "s"),
}


def _training_loss(tuning: Tuning, columns: Sequence[str]) -> _LossColumn:
    """The loss on the training rows. A sweep saved before format 3 has it only with its penalty."""
    if "train_loss" in columns:
        return _TRAINING._replace(column="train_loss")
    return _TRAINING._replace(label="training + penalty") if "l2" in tuning.roles else _TRAINING


def _draw(
    ax: Axes, x: Floats, best: Sequence[Setting], loss: _LossColumn, is_joined: bool
) -> Floats:
    values = np.array([setting.median(loss.column) for setting in best])
    label, bars = loss.label, None
    if any(len(setting.rows) > 1 for setting in best):
        of_seeds = [[getattr(row, loss.column) for row in setting.rows] for setting in best]
        draw_seeds(ax, x, list(map(np.array, of_seeds)), is_joined, loss.colour)
    elif loss.column in _HELD_OUT:
        errors = np.array([setting.median(loss.error_column) for setting in best])
        bars = np.minimum(errors, 0.99 * np.abs(values))  # a logarithmic axis cannot reach 0
        label += " ± 1 standard error"
    style = loss.marker + ("-" if is_joined else "")
    ax.errorbar(x, values, bars, fmt=style, color=loss.colour, ms=5, capsize=3, label=label)
    return values


def _panel(
    ax: Axes,
    models: Sequence[tuple[object, Setting]],
    across: Across,
    training: _LossColumn,
    columns: Sequence[str],
) -> None:
    x = across.places([value for value, _ in models])
    order = np.argsort(x)
    x, best = x[order], [models[index][1] for index in order]
    column = deciding_column(columns)
    deciding = _HELD_OUT[column] if column else None
    losses = [loss for loss in (training, deciding, _TEST) if loss and loss.column in columns]
    drawn = {loss: _draw(ax, x, best, loss, across.is_numeric) for loss in losses}
    if deciding and (starred := best_model(best, deciding.column)):
        least = best.index(starred)
        label = f"best: {short(across.name, 20)} {short(value_text(models[order[least]][0]), 30)}"
        mark = (x[least], drawn[deciding][least])
        ax.plot(*mark, "*", ms=15, color=ORANGE, mec=ink(), mew=0.6, zorder=5, label=label)

    shown = np.concatenate(list(drawn.values()))
    shown = shown[shown > 0]
    if len(shown) and shown.max() > _SPAN_FOR_LOG * shown.min():
        ax.set_ylim(max(shown.min(), 1e-3 * float(np.median(shown))) / 2, 3 * shown.max())
        logarithmic(ax, "y")
    ax.set_ylabel("loss", size=9)
    across.label(ax)
    ax.legend(loc="best", fontsize=8)


def against_model(
    tuning: Tuning,
    along: str,
    values: Sequence[object],
    names: list[str],
    columns: Sequence[str],
    into: Axes | None = None,
) -> Figure:
    """Draw the losses against a key of the model, with a star on the best.

    `values` has each line's place along the axis, and `names` are the keys of the panels.
    """

    lines = [(value, line) for value, line in zip(values, tuning.lines) if value is not None]
    groups = by_values(lines, (line.label for _, line in lines), names)
    remarks = []
    if tuned := tuning.names(Role.RATE, Role.METHOD):
        remarks.append(f"Each model at its best {short(', '.join(tuned), 50)}.")
    remarks += seed_remarks(tuning)
    titles = [title for title, _ in groups]
    figure, all_axes = panels(
        into, "Training and held-out loss", remarks, titles, PanelShape(4.1, 2.5)
    )

    across = Across(along, (value for value, _ in lines))
    for ax, (_, own) in zip(all_axes, groups):
        by_value = grouped(own, lambda pair: str(pair[0])).values()
        models = [(same[0][0], best_trained(line.best for _, line in same)) for same in by_value]
        if models := [(value, setting) for value, setting in models if setting.has_fit]:
            _panel(ax, models, across, _training_loss(tuning, columns), columns)
    return figure
