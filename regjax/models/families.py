"""Models, and the families of models that the files in conf/model/ build.

A family, such as the cubic polynomials, does not know the data. Given the names of the columns, it
returns a `Model`, which has a definite list of parameters.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Protocol, cast

import numpy as np
from jax import Array

from regjax.config.groups import import_function
from regjax.config.options import MAX_TERMS, Init, NamedBounds, NamedValues
from regjax.core.rows import Bounds
from regjax.errors import InputError, listed
from regjax.models import functions
from regjax.models.basis import Basis
from regjax.models.formula import Equation, Formula, parse_equation
from regjax.models.formula_function import FormulaFunction
from regjax.models.parameters import Shapes, flatten_init, positions_of, read_bounds, read_fixed
from regjax.models.user import FlatModel
from regjax.numerics.arrays import Params


@dataclass(frozen=True)
class Model:
    """A function to fit, with the names, start and bounds of its parameters.

    `predict(params, x)` takes a flat vector, and x with its rows last. A model that is linear in
    its parameters has `terms`, and then the x of `predict` holds their features.
    """

    predict: Callable[..., Array]
    names: tuple[str, ...]  # of the parameters
    terms: functions.Terms | None = None
    init: Params | None = None  # where a model that is not linear begins; NaN if it is to be found
    bounds: Bounds | None = None
    basis: Basis | None = None  # whose features the terms take in place of the columns of x

    @property
    def has_intercept(self) -> bool:
        return self.terms is not None and self.terms[0] == ()

    @property
    def shapes(self) -> Shapes:
        return self.predict.shapes if isinstance(self.predict, FlatModel) else Shapes()

    @property
    def function(self) -> Callable[..., object] | None:
        """The function of a nonlinear model, or of a linear model's basis if it has one."""
        if isinstance(self.predict, FlatModel):
            return self.predict.function
        return self.basis.function if self.basis else None

    def start(self, init: Init) -> Params | None:
        """Return the starting coefficients that the option `init` gives, if it gives any."""
        if self.terms is None or not init:
            return self.init
        if isinstance(init[0], tuple):
            raise InputError("init must be a list for a built-in model.")
        if None in init:
            raise InputError("A linear model has one optimum to find, so its init takes no null.")
        if len(init) != len(self.names):
            raise InputError(
                f"init has {len(init)} numbers, but the model has {len(self.names)} "
                f"coefficients: {listed(self.names)}."
            )
        return np.array(init, float)

    def as_init(self, params: Params) -> Init:
        """Return the value of the option `init` that starts from these coefficients."""
        return self.shapes.as_init(params)

    def constrained(self, bounds: NamedBounds, fixed: NamedValues) -> "Model":
        """Return the model with these bounds, and without the fixed parameters among its own."""
        if not (bounds or fixed):
            return self
        if not isinstance(self.predict, FlatModel) or self.init is None:
            raise InputError(
                f"{'bounds' if bounds else 'fixed'} is for a formula, a named curve or your own "
                "function. Write the model as one, such as 'model.formula=a+b*x'."
            )
        held = read_fixed(fixed, self.names)
        start, trains = self.init.copy(), np.ones(len(self.names), bool)
        for position, _, value in held:
            start[position], trains[position] = value, False
        low, high = (side[trains] for side in read_bounds(bounds, self.names, start))
        return Model(
            predict=replace(self.predict, shapes=replace(self.shapes, fixed=held)),
            names=tuple(compress(self.names, trains)),
            init=start[trains],
            bounds=Bounds(low, high) if np.isfinite([low, high]).any() else None,
        )


class Family(Protocol):
    """A kind of model, with its settings, before the columns of x are known."""

    @property
    def is_linear(self) -> bool:
        """Whether its models are linear in their parameters."""

    @property
    def intercept(self) -> bool:
        """Whether a constant term stands for the first level of a text column."""

    @property
    def degree(self) -> int | None:
        """The degree of a polynomial, and None for any other family."""

    def for_columns(self, names: Sequence[str], indicators: Sequence[int], init: Init) -> Model:
        """Make the model for these columns of x. `indicators` are those that stand for labels."""


def _refuse_too_many(terms: int, remedy: str) -> None:
    if terms > MAX_TERMS:
        raise InputError(
            f"The model has {terms:,} terms, more than the limit of {MAX_TERMS:,}. {remedy}"
        )


@dataclass(frozen=True)
class Polynomial:
    """Sums of the powers of each column up to `degree`, and of their products if asked."""

    degree: int = 1
    interactions: bool = False
    intercept: bool = True
    is_linear = True

    def for_columns(self, names: Sequence[str], indicators: Sequence[int], init: Init) -> Model:
        curved = len(names) - len(indicators)
        count = functions.count_terms(curved, self.degree, self.interactions) + len(indicators)
        _refuse_too_many(count, "Lower the degree, or use fewer columns.")
        terms = functions.make_terms(
            len(names), self.degree, self.interactions, self.intercept, indicators
        )
        return Model(functions.combine, tuple(functions.term_names(terms, names)), terms)


def through_origin() -> Polynomial:
    """Return the family y = b1 x1 + b2 x2 + ..., which has no intercept."""
    return Polynomial(intercept=False)


@dataclass(frozen=True)
class BasisFamily:
    """A weighted sum of the features of a `Basis`."""

    basis: Basis
    is_linear = True
    degree = None

    @property
    def intercept(self) -> bool:
        return self.basis.intercept

    def for_columns(self, names: Sequence[str], indicators: Sequence[int], init: Init) -> Model:
        columns = self.basis.column_names(names, indicators)
        _refuse_too_many(len(columns) + self.intercept, "Give its basis fewer features.")
        terms = functions.make_terms(len(columns), intercept=self.intercept)
        term_names = tuple(functions.term_names(terms, columns))
        return Model(functions.combine, term_names, terms, basis=self.basis)


@dataclass(frozen=True)
class OwnFunction:
    """A user's JAX function of (params, x). The option `init` says what its parameters are."""

    function: str | Callable[..., Array]
    is_linear = False
    intercept = True
    degree = None

    def for_columns(self, names: Sequence[str], indicators: Sequence[int], init: Init) -> Model:
        if not init:
            raise InputError(
                "A custom model needs init: its starting parameters, as a list or a dict. "
                "Write null for each that is to be searched for."
            )
        start, shapes, parameters = flatten_init(init)
        return Model(FlatModel(import_function(self.function), shapes), parameters, init=start)


def _starts(parameters: Sequence[str], init: Init) -> Init:
    """Pair each parameter of a formula with its start, or with None if it is to be searched for.

    An `init` that is a list gives the parameters in the order of their first use.
    """
    given = [entry for entry in init if isinstance(entry, tuple)]
    if init and not given:
        if len(init) != len(parameters):
            raise InputError(
                f"init has {len(init)} numbers, but the formula has {len(parameters)} parameters: "
                f"{listed(parameters)}. Give them by name, as {{{parameters[0]}:1}}."
            )
        return tuple(zip(parameters, cast(tuple[float | None, ...], init)))
    for name, start in given:
        positions_of(name, parameters, "init")
        if isinstance(start, tuple) or name not in parameters:
            raise InputError(f"In init, {name} must be one parameter, with one number.")
    return tuple((name, dict(given).get(name)) for name in parameters)


def _formula_model(formula: Formula, inputs: Mapping[str, int], init: Init) -> Model:
    """Make the model of a formula. Every name that is not among the `inputs` is a parameter."""
    parameters = [name for name in formula.names if name not in inputs]
    if not parameters:
        raise InputError(
            f"The formula {formula.text} has no parameter to fit, since it names only columns. "
            f"Give it one, as in a*({formula.text})."
        )
    start, shapes, names = flatten_init(_starts(parameters, init))
    return Model(FlatModel(FormulaFunction(formula.text, inputs), shapes), names, init=start)


def _only_x(names: Sequence[str], formula: Formula) -> dict[str, int]:
    """Map the name x to the only column, and refuse data that have several."""
    if len(names) > 1:
        raise InputError(
            f"In {formula.text}, x stands for the only x, but there are {len(names)}: "
            f"{listed(names)}. Choose one with data.x, or use their names in model.formula."
        )
    return {"x": 0}


@dataclass(frozen=True)
class NamedCurve:
    """A formula of x. Its other names are parameters, whatever the columns are called."""

    curve: str
    is_linear = False
    intercept = True
    degree = None

    @property
    def equation(self) -> Equation:
        return parse_equation(self.curve, "model.curve")

    def for_columns(self, names: Sequence[str], indicators: Sequence[int], init: Init) -> Model:
        formula = self.equation.right
        if "x" not in formula.names:
            raise InputError(f"A named curve is a formula of x, and {formula.text} has none.")
        if indicators:
            raise InputError(f"The curve {formula.text} needs an x of numbers, not of labels.")
        return _formula_model(formula, _only_x(names, formula), init)


@dataclass(frozen=True)
class TypedFormula:
    """A formula of the x columns, by their names."""

    formula: str
    is_linear = False
    intercept = True
    degree = None

    @property
    def equation(self) -> Equation:
        return parse_equation(self.formula, "model.formula")

    def for_columns(self, names: Sequence[str], indicators: Sequence[int], init: Init) -> Model:
        # After data.log, a column's name stands for its logarithm.
        logged = {
            name[4:-1]: index
            for index, name in enumerate(names)
            if name.startswith("log(") and name.endswith(")")
        }
        places = logged | {name: index for index, name in enumerate(names)}
        formula = self.equation.right.among(places)
        inputs = {name: places[name] for name in formula.names if name in places}
        if "x" in formula.names and "x" not in inputs:
            inputs = _only_x(names, formula)
        unused = [name for index, name in enumerate(names) if index not in inputs.values()]
        if unused:
            cure = "Spell each exactly, or write x for the only x."
            if any(names[index] in unused for index in indicators):
                cure = (
                    "A column of labels enters by its indicators, each 0 or 1, "
                    "and only one level may be left out."
                )
            raise InputError(
                f"model.formula does not use {listed(unused)}, of the x columns. {cure} "
                f"The names in it are {listed(formula.names) or 'none'}."
            )
        return _formula_model(formula, inputs, init)
