"""The uncertainty of many least-squares fits."""

import numpy as np

from regjax.arrays import GroupRows, GroupSquares, Indices
from regjax.blocks import matrix_root
from regjax.exact.groups.solve import Optima
from regjax.exact.leverage import held_out
from regjax.exact.losses import ExactLoss


def leverage_roots(optima: Optima, loss: ExactLoss, counts: Indices) -> GroupSquares:
    """Of (JᵀWJ)⁻¹, for weights with a mean of 1. The classical covariance is σ² times that."""
    return optima.root / np.sqrt(loss.bend * counts)[:, None, None]


def hc3_roots(optima: Optima, y: GroupRows) -> GroupSquares:
    """Of HC3's covariance. NaN for a fit that must pass through a row, whose noise is unknown."""
    leverage = np.einsum("gij,gij->gj", optima.q, optima.q)
    left_out = held_out((y - optima.fitted) * np.sqrt(optima.curvatures), leverage)
    is_known = np.isfinite(left_out[:, None]).all(axis=2, keepdims=True)
    scores = np.where(is_known, optima.q * left_out[:, None], 0.0)
    return np.where(is_known, optima.root @ matrix_root(scores @ scores.mT), np.nan)
