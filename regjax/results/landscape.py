"""Computes the cost as a function of a fit's one or two coefficients, for figures to draw."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from regjax.exact.losses import ExactLoss, monomials
from regjax.models.curve import Curve
from regjax.models.newton import NewtonBasis
from regjax.numerics.arrays import Inputs, Params, Path, PerRow, Square
from regjax.numerics.blocks import triangle
from regjax.records.fit import FitRecord
from regjax.report.figures.ground import CostLandscape, Costs, View
from regjax.report.figures.style import short
from regjax.report.layout import number

_SAMPLE_ROWS = 5000  # enough for a picture, where each point of a grid is a pass over the rows
_DIFFERENCE_STEP = 1e-6  # relative. The slopes only aim a grid, so may be rough


def landscape(
    record: FitRecord, loss: ExactLoss, x: Inputs, y: PerRow, weights: PerRow | None = None
) -> CostLandscape | None:
    """Return the cost on these rows, or None for a penalty or more than two coefficients."""
    if len(record.terms) > 2 or record.is_penalized:
        return None
    weights = np.ones(len(y)) if weights is None else weights
    basis = record.model.curve.basis
    if basis is None:
        sample = _sample(y)
        return _of_function(record, loss, x[sample], y[sample], weights[sample])
    return _of_features(record, basis, loss, basis.columns(x), y, weights)


def _row_scales(weights: PerRow) -> PerRow:
    """Return the factors that turn a sum of squares over the rows into their weighted mean."""
    return np.sqrt(weights / weights.sum())


def _sample(y: PerRow) -> slice:
    return slice(None, None, len(y) // _SAMPLE_ROWS + 1)


def _local_factor(curve: Curve, best: Params, x: Inputs, weights: PerRow) -> Square:
    """Return the R factor of a nonlinear model's Jacobian at the optimum, by differences."""
    steps = _DIFFERENCE_STEP * np.where(best == 0, 1, np.abs(best))
    with np.errstate(all="ignore"):
        fitted = replace(curve, weights=best)(x)
        slopes = [
            (replace(curve, weights=best + move)(x) - fitted) / move.sum()
            for move in np.diag(steps)
        ]
        return np.linalg.qr(np.transpose(slopes) * _row_scales(weights)[:, None]).R


def _of_function(
    record: FitRecord, loss: ExactLoss, x: Inputs, y: PerRow, weights: PerRow
) -> CostLandscape:
    """Make the landscape of a nonlinear model."""
    curve = record.model.curve
    best = record.reference.coefficients

    def cost(points: Path) -> Costs:
        return np.average(loss.each(y - replace(curve, weights=points)(x)), axis=1, weights=weights)

    view = _plain_view(record, list(record.terms))
    return _landscape(record, cost, view, _local_factor(curve, best, x, weights))


def _landscape(
    record: FitRecord, cost: Callable[[Path], Costs], view: View, factor: Square
) -> CostLandscape:
    best, loss = record.reference, str(record.settings["loss"])
    return CostLandscape(cost, best.coefficients, best.is_local, loss, view, factor)


def _is_scaled(record: FitRecord) -> bool:
    return record.settings["scaling"] != "none"


def _plain_view(record: FitRecord, names: list[str]) -> View:
    units = None if _is_scaled(record) else np.ones(len(names))
    return View(names, np.eye(len(names)), units)


def _centred_view(x: PerRow, weights: PerRow, name: str) -> View:
    """Show a line's cost on the axes that scaled training moves along.

    On the raw axes its path would seem to ignore a long valley, which training never saw.
    """
    mean = float(np.average(x, weights=weights))
    deviation = np.linalg.norm((x - mean) * _row_scales(weights))
    sign = "-" if mean < 0 else "+"
    return View(
        names=[
            f"fit at the mean: intercept {sign} {number(abs(mean), 4)} × slope",
            f"slope of {name}",
        ],
        turn=np.array([[1.0, mean], [0.0, 1.0]]),
        units=np.array([1.0, 1 / deviation]),
        note=f"training centred and scaled {short(name, 20)}",
    )


def _of_features(
    record: FitRecord, basis: NewtonBasis, loss: ExactLoss, x: Inputs, y: PerRow, weights: PerRow
) -> CostLandscape:
    """Make the landscape of a linear model."""
    best = record.reference.coefficients
    features = monomials(x, basis.terms)
    factor = triangle(lambda: [features * _row_scales(weights)])
    sample = _sample(y)

    def cost(points: Path) -> Costs:
        if loss.high == np.inf:  # quadratic, so the factor gives it exactly
            mean_squared_shift = np.sum(((points - best) @ factor.T) ** 2, axis=1)
            return record.reference.loss + mean_squared_shift / (2 * loss.bend)
        residuals = (y[sample] - point @ features[:, sample] for point in points)
        return np.array([loss.mean(each, weights[sample]) for each in residuals])

    names = [f"slope of {name}" if term else name for name, term in zip(record.terms, basis.terms)]
    is_centred = basis.terms[0] == () and _is_scaled(record)
    view = (
        _centred_view(x[:, 0], weights, record.terms[1])
        if is_centred
        else _plain_view(record, names)
    )
    return _landscape(record, cost, view, factor)
