"""What a file in conf/model/ builds: a family of models, which gives one for a set of columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Protocol

import numpy as np
from jax import Array

from regjax.arrays import Params
from regjax.config.groups import import_function
from regjax.config.options import MAX_TERMS, Init, NamedBounds, NamedValues
from regjax.core.rows import Bounds
from regjax.errors import InputError, listed
from regjax.models import functions
from regjax.models.parameters import flatten_init, read_bounds, read_fixed
from regjax.models.user import FlatModel


@dataclass(frozen=True)
class Model:
    """`predict(params, x)` takes a flat vector, and x with its rows last.

    If the model is linear in its parameters it has `terms`, and its x is their features.
    """

    predict: Callable[..., Array]
    names: tuple[str, ...]  # of the parameters
    terms: functions.Terms | None = None
    init: Params | None = None  # where a model that is not linear begins; NaN if it is to be found
    bounds: Bounds | None = None

    @property
    def has_intercept(self) -> bool:
        return self.terms is not None and self.terms[0] == ()

    def start(self, init: Init) -> Params | None:
        """The coefficients that `init` gives, if it gives any."""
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
        """The `init` that starts from these coefficients."""
        if isinstance(self.predict, FlatModel):
            return self.predict.shapes.as_init(params)
        return tuple(params.tolist())

    def constrained(self, bounds: NamedBounds, fixed: NamedValues) -> "Model":
        """Within these bounds, and with only the parameters that are not fixed."""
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
            predict=replace(self.predict, shapes=replace(self.predict.shapes, fixed=held)),
            names=tuple(compress(self.names, trains)),
            init=start[trains],
            bounds=Bounds(low, high) if np.isfinite([low, high]).any() else None,
        )


class Family(Protocol):
    @property
    def is_linear(self) -> bool:
        """In its parameters."""

    @property
    def intercept(self) -> bool:
        """Whether a constant stands for the first level of a text column."""

    @property
    def degree(self) -> int | None: ...

    def for_columns(self, names: Sequence[str], indicators: Sequence[int], init: Init) -> Model: ...


@dataclass(frozen=True)
class Polynomial:
    degree: int = 1
    interactions: bool = False
    intercept: bool = True
    is_linear = True

    def for_columns(self, names: Sequence[str], indicators: Sequence[int], init: Init) -> Model:
        curved = len(names) - len(indicators)
        count = functions.count_terms(curved, self.degree, self.interactions) + len(indicators)
        if count > MAX_TERMS:
            raise InputError(
                f"The model has {count:,} terms, more than the limit of {MAX_TERMS:,}. "
                "Lower the degree, or use fewer columns."
            )
        terms = functions.make_terms(
            len(names), self.degree, self.interactions, self.intercept, indicators
        )
        return Model(functions.combine, tuple(functions.term_names(terms, names)), terms)


def through_origin() -> Polynomial:
    return Polynomial(intercept=False)


@dataclass(frozen=True)
class OwnFunction:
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
