"""A basis: the features of x that a linear model is a weighted sum of.

A `Basis` says how to compute its features, what they are called, and what it learns from the
training rows, such as the knots of a spline. A `FittedBasis` holds what it learned as plain data,
which is saved with a result. The rest of regjax treats the features as the columns of a plane.

Polynomials need no `Basis`. Their terms are products of the columns of x itself, which lets the
reference compute them in extended precision.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from regjax.config.groups import function_name, plain
from regjax.errors import InputError, Undetermined, first_line
from regjax.numerics.arrays import Floats, Indices, Inputs

# The shape of each array that a basis learns, by its name.
LearnedShapes = tuple[tuple[str, tuple[int, ...]], ...]

# How many rows are evaluated again, apart from the others, to see that their features stay.
_RECHECKED_ROWS = 7
# Two values of a feature count as equal if they differ by less than this share of its largest.
_SAME = 1e-9


@dataclass(frozen=True)
class Basis:
    """The features of a linear model. The `_target_` of a model's YAML file may return one.

    Its functions take NumPy arrays. As for a custom model, their x has the shape (rows,) for one
    column and (rows, columns) for several.

    Attributes:
        function: `function(x, **settings, **learned)` returns the (rows, features) matrix. Each
            row of it must depend on that row of x alone.
        names: takes the names of the columns of x, and returns a name for each feature.
        settings: numbers, text or lists of them, which are passed to `function` and `learn`.
        learn: `learn(x, **settings)` returns a dict of numbers or arrays, from the training rows.
        intercept: whether the model has a constant term beside the features.
        takes_indicators: whether x includes the indicators of text columns. Otherwise each of
            those is a term of its own, after the features.
    """

    function: Callable[..., ArrayLike]
    names: Callable[[Sequence[str]], Sequence[str]]
    settings: Mapping[str, Any] = field(default_factory=dict)
    learn: Callable[..., Mapping[str, ArrayLike]] | None = None
    intercept: bool = True
    takes_indicators: bool = False

    def column_names(self, names: Sequence[str], indicators: Sequence[int]) -> list[str]:
        """Name the model's columns: the features, and then the indicators that bypass them."""
        bypassing = self._bypassing(indicators)
        taken = [name for index, name in enumerate(names) if index not in bypassing]
        if not taken:
            raise InputError("This model's basis needs an x of numbers, not only of labels.")
        own = _call(self.names, taken)
        if not (own and isinstance(own, list | tuple) and all(isinstance(n, str) for n in own)):
            raise InputError("The names of a basis must be a list with a text for each feature.")
        return [*own, *(names[index] for index in bypassing)]

    def _bypassing(self, indicators: Sequence[int]) -> tuple[int, ...]:
        return () if self.takes_indicators else tuple(indicators)

    def fitted_to(self, x: Inputs, indicators: Sequence[int], width: int) -> "FittedBasis":
        """Learn from these training rows. `width` is the number of the model's columns."""
        name, bypassing = function_name(self.function), self._bypassing(indicators)
        # The function gets its settings as a file holds them, so that loading changes nothing.
        settings = plain(self.settings)
        if not all(map(_is_plain, self.settings.values())):
            raise InputError(f"The settings of {name} must be finite numbers, text or lists.")
        learned = _call(self.learn, _own_x(x, bypassing), **settings) if self.learn else {}
        try:
            arrays = {key: np.asarray(value, float) for key, value in learned.items()}
        except (AttributeError, TypeError, ValueError):
            raise InputError(f"What {name} learns must be a dict of numbers or arrays.") from None
        shapes = tuple((key, array.shape) for key, array in arrays.items())
        flat = np.concatenate([np.zeros(0), *(array.ravel() for array in arrays.values())])
        return FittedBasis(name, width, bypassing, settings, shapes, flat, self.function)


@dataclass(frozen=True)
class FittedBasis:
    """A basis with what it learned from the training rows. All but its function is saved."""

    name: str  # of the function, as module.function
    width: int  # how many columns it gives
    indicators: tuple[int, ...]  # the columns of x that bypass the function, and come last
    settings: Mapping[str, Any]
    shapes: LearnedShapes
    learned: Floats  # those arrays end to end. A stack of groups has a row for each group
    function: Callable[..., object] | None = None  # None after loading, until it is given again

    def of(self, groups: Indices | int) -> "FittedBasis":
        """Select some groups of a stack, or one group as the basis of a single fit."""
        return replace(self, learned=self.learned[groups])

    def _arguments(self) -> dict[str, Any]:
        arguments, start = dict(self.settings), 0
        for key, shape in self.shapes:
            stop = start + math.prod(shape)
            arguments[key] = self.learned[start:stop].reshape(shape).copy()[()]
            start = stop
        return arguments

    def columns(self, x: Inputs) -> Inputs:
        """Compute the model's columns at the rows of x. A row with a missing value gets NaN."""
        if self.function is None:
            raise not_loaded(self.name)
        columns = np.full((len(x), self.width), np.nan, order="F")
        is_known = np.isfinite(x).all(axis=1) & np.isfinite(self.learned).all()
        if not is_known.any():
            return columns
        rows = slice(None) if is_known.all() else is_known
        own_x, count = _own_x(x[rows], self.indicators), self.width - len(self.indicators)
        found = np.asarray(_call(self.function, own_x, **self._arguments()))
        if found.shape != (len(own_x), count) or found.dtype.kind not in "biuf":
            raise InputError(
                f"{self.name} returned {found.dtype} values of shape {found.shape}. It must return "
                f"numbers of shape {(len(own_x), count)}: a column for each of the basis's names."
            )
        if found.dtype.kind == "f" and found.itemsize < columns.itemsize:
            raise InputError(f"{self.name} returned {found.dtype}. Use NumPy arrays in float64.")
        columns[rows, :count] = found
        columns[:, count:] = x[:, list(self.indicators)]
        return columns

    def columns_by_group(self, x: Inputs, groups: Indices) -> Inputs:
        """Compute each row's columns with what its own group learned."""
        columns, order = np.empty((len(x), self.width)), np.argsort(groups, kind="stable")
        present, firsts = np.unique(groups[order], return_index=True)
        for group, rows in zip(present.tolist(), np.split(order, firsts[1:])):
            columns[rows] = self.of(group).columns(x[rows])
        return columns

    def checked_columns(self, x: Inputs, names: Sequence[str]) -> Inputs:
        """Compute the columns of the training rows, and refuse any that no fit could use."""
        if not np.isfinite(self.learned).all():
            raise Undetermined(f"What {self.name} learned from the rows is NaN or infinite.")
        columns = self.columns(x)
        if not np.isfinite(columns).all():
            row, column = np.argwhere(~np.isfinite(columns))[0]
            where = ", ".join(f"{value:g}" for value in x[row])
            raise Undetermined(f"The feature '{names[column]}' is NaN or infinite at x = {where}.")
        some = np.random.default_rng(0).integers(len(x) // 2 + 1, size=_RECHECKED_ROWS) % len(x)
        change = np.abs(self.columns(x[some]) - columns[some])
        if not (change <= _SAME * np.abs(columns).max(axis=0)).all():
            raise InputError(
                f"The features that {self.name} gives a row depend on the other rows, so it could "
                "not predict. Compute what needs all the rows, such as a mean, in its `learn`."
            )
        return columns


def not_loaded(name: str) -> InputError:
    """Make the error for a loaded result that needs the user's function `name` to predict."""
    return InputError(
        f"This run's model is {name}, which loading never imports. "
        f"Give it again: model.function={name}, or regjax.load(path, model=...)."
    )


def _is_plain(value: object) -> bool:
    """Whether JSON holds the value without loss."""
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, Mapping):
        return all(isinstance(key, str) and _is_plain(item) for key, item in value.items())
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | None)


def _own_x(x: Inputs, bypassing: Sequence[int]) -> Floats:
    """Copy the columns that the user's functions take, which may then change them freely."""
    own = np.delete(x, list(bypassing), axis=1)
    return own[:, 0] if own.shape[1] == 1 else own


def _call(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """Call one of the user's functions, and report its failure as bad input."""
    try:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)
    except Exception as error:
        name = function_name(function)
        raise InputError(f"{name} failed as part of a basis ({first_line(error)}).") from error
