"""Writes the text of derived values, inverted measurements and the covariance."""

from collections.abc import Sequence

import numpy as np

from regjax.data.kinds import Kind
from regjax.inference.intervals import Estimates
from regjax.inference.invert import Inversion
from regjax.numerics.arrays import Flags, Square
from regjax.records.fit import FitRecord
from regjax.report.errors_text import interval_text, percent
from regjax.report.layout import Block, Grid, counted, digits_for, number

_LISTED = 100  # rows, on a page
_MOST_TERMS = 8  # of a covariance that is shown


def _cells(found: Estimates, row: int) -> list[str]:
    value, stderr, lower, upper = (float(column[row]) for column in found)
    return [
        number(value, digits_for(value, stderr, 6)),
        number(stderr, 4),
        interval_text(lower, upper),
    ]


def derived_blocks(texts: Sequence[str], found: Estimates, level: float) -> list[Block]:
    rows = [[text, *_cells(found, row)] for row, text in enumerate(texts)]
    return [Grid(["derived", "value", "std err", f"{percent(level)} interval"], rows)]


def _remark(found: Inversion, row: int) -> str:
    solutions = found.solutions[row]
    if solutions != 1:
        return f"one of {solutions} solutions" if solutions else "no solution"
    return "extrapolated" if found.extrapolated[row] else ""


def inverted_blocks(record: FitRecord, found: Inversion, level: float) -> list[Block]:
    (variable,) = record.model.inputs
    name = variable.name if variable.kind is Kind.NUMBER else f"{variable.name} ({variable.unit})"
    header = [f"measured {record.model.target.name}", name, "std err", f"{percent(level)} interval"]
    rows = [
        [number(float(found.y[row])), *_cells(found.x, row), _remark(found, row)]
        for row in range(min(len(found.y), _LISTED))
    ]
    return [Grid([*header, ""], rows, total=len(found.y))]


def inverted_warnings(record: FitRecord, found: Inversion) -> list[str]:
    model = record.model
    x, y = model.inputs[0].name, model.target.name

    def values(where: Flags) -> str:
        return counted(len(np.unique(found.position[where])), "measured value")

    sentences = []
    if (is_unsolved := found.solutions == 0).any():
        along = np.linspace(model.low, model.high, 500)
        reached = model.target.unlogged(model.curve.exact_curve()(along))
        span = f"{number(float(np.nanmin(reached)), 4)} to {number(float(np.nanmax(reached)), 4)}"
        sentences.append(f"No {x} for {values(is_unsolved)}: the fitted {y} runs from {span}.")
    if (has_several := found.solutions > 1).any():
        sentences.append(f"More than one {x} gives {values(has_several)}, since the curve turns.")
    if found.extrapolated.any():
        sentences.append(f"The {x} of {values(found.extrapolated)} is beyond the fitted rows.")
    if (is_open := np.isinf(found.x.lower) | np.isinf(found.x.upper)).any():
        sentences.append(f"The curve is too flat to bound the {x} of {values(is_open)}.")
    return sentences


def covariance_blocks(terms: Sequence[str], matrix: Square) -> list[Block]:
    if len(terms) > _MOST_TERMS:
        return [f"The covariance of the {len(terms):,} coefficients is in covariance.csv."]
    return [
        Grid(["covariance", *terms], [[term, *row] for term, row in zip(terms, matrix.tolist())])
    ]
