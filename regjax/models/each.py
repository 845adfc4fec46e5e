"""Evaluates a nonlinear model at points that each have their own parameters, as groups do."""

from collections.abc import Callable
from functools import partial
from typing import cast

import jax
import numpy as np
from jax import Array

from regjax.core.compiled import brief_if_small, compiled
from regjax.core.functions import Keyed, differentiable_fingerprint
from regjax.core.lanes import in_lanes
from regjax.core.singular import guard_singularities
from regjax.models.curve import Curve
from regjax.models.user import FlatModel
from regjax.numerics.arrays import Floats, Indices, Inputs, LaneParams

# How many rows one compiled call takes, summed over its lanes.
_CALL_ROWS = 4096


@compiled(static=2, options=brief_if_small)
def _evaluate(model: Keyed[Array], jacobian: bool, lanes: tuple[LaneParams, Floats]) -> Array:
    return jax.vmap(jax.jacfwd(guard_singularities(model)) if jacobian else model)(*lanes)


def evaluate_each(
    curve: Curve, params: LaneParams, x: Inputs, owners: Indices, jacobian: bool
) -> Floats:
    """Return the predictions at x, or their (rows, parameters) Jacobian.

    `params` has a row for each row of x. Points with the same number in `owners` share their
    parameters. They go through the function together and in their order, since it may mix rows.
    """
    model = FlatModel(cast("Callable[..., Array]", curve.function), curve.shapes)
    order, counts = np.argsort(owners, kind="stable"), np.bincount(owners)
    found = np.empty(params.shape if jacobian else len(x))
    for count in np.unique(counts[counts > 0]).tolist():
        rows = order[counts[owners[order]] == count].reshape(-1, count)
        lanes = params[rows[:, 0]], x[rows].swapaxes(1, 2)
        width = min(max(_CALL_ROWS // count, 1), 1 << (len(rows) - 1).bit_length())
        with jax.enable_x64(True):
            keyed = Keyed(model, differentiable_fingerprint(model, lanes[0][0], lanes[1][0]))
            found[rows] = in_lanes(partial(_evaluate, keyed, jacobian), lanes, width)
    return found
