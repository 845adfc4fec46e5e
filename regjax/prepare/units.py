"""Finds out whether a loss wants predictions in y's units. A logistic loss wants logits instead."""

import jax
import numpy as np
from jax import Array

from regjax.core.compiled import FOR_BRIEF_WORK, compiled
from regjax.core.geometry import Function
from regjax.core.losses import Link, Loss
from regjax.errors import InputError
from regjax.numerics.arrays import PerRow
from regjax.prepare.tracing import trace_loss

# The rows that a loss is tried on. The count is fixed so that all fits share a compile.
_SAMPLE_ROWS = 64
# How far the predictions are moved from y, as a share of its range.
_STEP = 1e-3
# y is first moved this share of the way to its mean, since a loss may take the logarithm of a 0.
_INWARD = 1e-9
# Two losses count as equal if they differ by less than this share.
_SAME_LOSS = 1e-9


@compiled(static=1, options=lambda *arguments: FOR_BRIEF_WORK)
def _value(loss: Function, prediction: PerRow, y: PerRow) -> Array:
    return loss(prediction, y)


def _is_of_the_residual(loss: Function, y: PerRow, span: float) -> bool:
    """Test whether the loss stays the same when each prediction and its y shift together."""
    prediction, shift = y[::-1], np.linspace(0, span, len(y))
    before = float(_value(loss, prediction, y))
    after = float(_value(loss, prediction + shift, y + shift))
    return abs(after - before) < _SAME_LOSS * abs(before)  # which no infinity or NaN passes


def _is_least_at_y(loss: Function, y: PerRow, span: float) -> bool:
    """Test whether predicting y itself beats every small shift or stretch of it."""
    centred = y - y.mean()
    at_y = float(_value(loss, y - _INWARD * centred, y))
    moves = (span, centred)
    nearby = [float(_value(loss, y + step * move, y)) for move in moves for step in (-_STEP, _STEP)]
    return bool(np.isfinite(at_y)) and not any(value < at_y for value in nearby)


def predicts_y(loss: Loss, y: PerRow, rows: int) -> bool:
    """Whether the predictions under this loss can be compared with y.

    They can if it is a function of the residual, or if it is least where they equal y, as a
    relative error is. A loss that does not state its link is tried on quantiles of y. `rows` is
    the count of rows that it was trained on, for a loss that holds an array of that length.
    """
    if loss.link is Link.IDENTITY:
        return True
    with jax.enable_x64(True):
        try:
            function = trace_loss(loss, np.zeros(_SAMPLE_ROWS)).as_written
            rows = _SAMPLE_ROWS
        except InputError:
            function = trace_loss(loss, np.zeros(rows)).as_written
        sample = np.sort(y)[np.linspace(0, len(y) - 1, rows).astype(int)]
        span = float(np.ptp(sample) or abs(sample[0]) or 1.0)
        return _is_of_the_residual(function, sample, span) or _is_least_at_y(function, sample, span)
