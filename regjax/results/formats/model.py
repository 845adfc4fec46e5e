"""The layout of `model` in result.json and groups.json, which holds all that predicting needs."""

from collections.abc import Callable

import numpy as np

from regjax.models.curve import Curve
from regjax.models.formula_function import FormulaFunction
from regjax.records.fit import FittedModel
from regjax.results.formats.conversion import Layout, from_json, to_json
from regjax.results.formats.json_file import Json

ModelFunction = Callable[..., object]

_CURVE = Layout(
    moved={"shapes": "shapes.sizes", "fixed": "shapes.fixed"},
    optional={"fixed": ()},
    skipped=("function",),
)


def model_to_json(model: FittedModel) -> Json:
    return to_json(model, curve=_curve_to_json(model.curve))


def model_from_json(saved: Json, function: ModelFunction | None) -> FittedModel:
    """Build a fitted model. `function` is a user's own model, which no file holds."""
    return from_json(saved, FittedModel, curve=_curve_from_json(saved["curve"], function))


def _curve_to_json(curve: Curve) -> Json:
    """Return the curve as JSON. Its function is saved only if it is a formula, which is text."""
    saved = to_json(curve, _CURVE)
    if curve.shapes.fixed:
        saved["fixed"] = [each._asdict() for each in curve.shapes.fixed]
    if curve.source:
        del saved["basis"]["source"]["function"]
    if curve.formula:
        saved["formula"] = to_json(curve.formula)
    return saved


def _curve_from_json(saved: Json, function: ModelFunction | None) -> Curve:
    if "formula" in saved:
        function = from_json(saved["formula"], FormulaFunction)
    curve = from_json(saved, Curve, _CURVE).with_function(function)
    if curve.bounds is None:
        return curve
    # A side without a bound is infinite, so it was saved as null and came back as NaN.
    lower, upper = np.where(np.isnan(curve.bounds), [[-np.inf], [np.inf]], curve.bounds)
    return curve.within((lower, upper))
