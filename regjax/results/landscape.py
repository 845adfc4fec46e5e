"""The cost over a fit's one or two coefficients, for the figures that draw it."""

from dataclasses import replace
from typing import Any

import numpy as np

from regjax.blocks import triangle
from regjax.config.settings import SQUARED
from regjax.exact.losses import make_loss, monomials
from regjax.models.curve import Curve
from regjax.report.figures.cost import Landscape


def _local_factor(curve: Curve, best: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The triangular factor of a custom model's slopes. They only aim a grid, so may be rough."""
    steps = 1e-6 * np.where(best == 0, 1, np.abs(best))
    with np.errstate(all="ignore"):
        fitted = replace(curve, weights=best)(x)
        slopes = [
            (replace(curve, weights=best + move)(x) - fitted) / move.sum()
            for move in np.diag(steps)
        ]
        return np.linalg.qr(np.transpose(slopes) / np.sqrt(len(x))).R


def landscape(
    record: dict[str, Any], curve: Curve, x: np.ndarray, y: np.ndarray
) -> Landscape | None:
    settings, names, best = (
        record["settings"],
        record["terms"],
        np.array(record["exact"]["coefficients"], float),
    )
    name = settings["loss"]
    if len(names) > 2 or name == "custom" or settings["l2"]:
        return None
    loss = make_loss(
        name, **{key[5:]: value for key, value in settings.items() if key.startswith("loss.")}
    )
    some, turn = slice(None, None, len(y) // 5000 + 1), np.eye(len(names))
    if not curve.basis:

        def cost(points: np.ndarray) -> np.ndarray:
            return loss.each(y[some] - replace(curve, weights=points)(x[some])).mean(axis=1)

        return Landscape(cost, best, names, name, turn, _local_factor(curve, best, x[some]))

    features = monomials(x, curve.basis.terms)
    factor = triangle(lambda: [features]) / np.sqrt(len(y))

    def linear_cost(points: np.ndarray) -> np.ndarray:
        if name in SQUARED:
            return record["exact"]["loss"] + SQUARED[name] * np.sum(
                ((points - best) @ factor.T) ** 2, axis=1
            )
        return np.array([loss.mean(y[some] - point @ features[:, some]) for point in points])

    labels = [
        f"slope of {label}" if term else label for label, term in zip(names, curve.basis.terms)
    ]
    if (
        curve.basis.terms[0] == () and settings["scaling"] != "none"
    ):  # training centred x, so show what it saw
        turn[0, 1], labels[0] = x.mean(), f"fit at the mean {names[1]}"
    return Landscape(linear_cost, best, labels, name, turn, factor)
