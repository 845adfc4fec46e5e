"""A fitted curve: everything that predicting needs, held as plain data so that it can be saved."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from regjax.models.basis import FittedBasis
from regjax.models.formula_function import FormulaFunction
from regjax.models.newton import NewtonBasis
from regjax.models.parameters import Shapes
from regjax.numerics.arrays import Features, Floats, Inputs, Params, PerRow, Square
from regjax.numerics.blocks import BLOCK_VALUES, slices

# The most curves that one call of a user's function evaluates.
_MOST_CURVES = 256


@dataclass(frozen=True)
class Curve:
    """A model with its fitted parameters, which are called weights here.

    A linear model predicts level + weights · features, in a well-conditioned `basis`, so its
    weights are not the user's coefficients. Any other model predicts with `function`, and its
    weights are its coefficients.
    """

    weights: Params
    exact: Params  # the exact fit's weights
    level: float = 0.0
    basis: NewtonBasis | None = None
    root: Square | None = None  # under least squares, a point's leverage is |slopes @ root|²
    shapes: Shapes = field(default_factory=Shapes)
    function: Callable[..., object] | None = None  # saved only if it is a formula
    # A root of the weights' covariance, where the errors to trust are not the classical ones.
    error_root: Square | None = None
    draws: Floats | None = None  # (draws, weights) of a bootstrap, whose percentiles give intervals
    bounds: Floats | None = None  # the weights' lower bounds and their upper ones, if they have any

    def with_function(self, function: Callable[..., object] | None) -> "Curve":
        """Attach the user's function of the model or of its basis, or with None detach it."""
        if self.basis is None:
            return replace(self, function=function)
        source = self.source and replace(self.source, function=function)
        return replace(self, basis=replace(self.basis, source=source))

    def within(self, bounds: tuple[Params, Params] | None) -> "Curve":
        """Return the curve with these lower and upper bounds on its weights."""
        return replace(self, bounds=None if bounds is None else np.array(bounds))

    def bounded(self, coefficients: Floats) -> Floats:
        """Clip the coefficients, which lie along the last axis, to their bounds."""
        return coefficients if self.bounds is None else np.clip(coefficients, *self.bounds)

    def drawn_coefficients(self, exact: Params) -> Floats:
        """Return each bootstrap draw in the user's units, given the exact fit's coefficients."""
        assert self.draws is not None
        return self.bounded(exact + (self.draws - self.exact) @ self.to_user.T)

    def drawn(self, x: Inputs) -> Floats:
        """Predict at x with each bootstrap draw. The result has the shape (draws, rows)."""
        assert self.draws is not None
        with np.errstate(all="ignore"):
            if self.basis:
                return self.level + self.draws @ self.basis.features(x)
            if not self.formula:
                return replace(self, weights=self.draws)(x)
            values = self.formula.evaluate(self.shapes.unpack(self.draws.T[..., None]), x, np)
        return np.broadcast_to(values, (len(self.draws), len(x)))

    @property
    def source(self) -> FittedBasis | None:
        """The model's `Basis` as it was fitted, if it has one."""
        return self.basis.source if self.basis else None

    @property
    def can_predict(self) -> bool:
        """False for a user's model or basis that was loaded without its function."""
        if self.source:
            return self.source.function is not None
        return self.basis is not None or self.function is not None

    @property
    def formula(self) -> FormulaFunction | None:
        return self.function if isinstance(self.function, FormulaFunction) else None

    @property
    def fixed(self) -> dict[str, float]:
        """The values of the parameters that did not train, by name."""
        return {each.name: each.value for each in self.shapes.fixed}

    def __call__(self, x: Inputs) -> PerRow:
        """Predict at the rows of x."""
        with np.errstate(all="ignore"):  # a diverged run has weights that are not finite
            if self.formula and self.weights.ndim == 1:  # so that predicting needs no JAX
                return self.formula.evaluate(self.shapes.unpack(self.weights), x, np)
            if self.basis is None:
                return self._custom(x, jacobian=False)
            return self.level + self.basis.evaluate(self.weights, x)

    @staticmethod
    def of_all(curves: "Sequence[Curve]", x: Inputs) -> Iterator[PerRow]:
        """Yield the predictions of several curves that differ only in their weights."""
        first = curves[0]
        if first.basis:
            yield from (curve(x) for curve in curves)
            return
        # A user's function is traced at each call, so it gets many at once.
        size = max(min(BLOCK_VALUES // len(x), _MOST_CURVES), 1)
        weights = np.array([curve.weights for curve in curves])
        for start in range(0, len(weights), size):
            some = weights[start : start + size]
            filled = np.pad(some, ((0, size - len(some)), (0, 0)), "edge")
            yield from replace(first, weights=filled)(x)[: len(some)]

    def _custom(self, x: Inputs, jacobian: bool) -> Floats:
        from regjax.models.user import evaluate

        assert self.function
        return evaluate(self.function, self.shapes, self.weights, x, jacobian)

    def exact_curve(self) -> "Curve":
        """Return the curve of the reference solution, in place of the trained one."""
        return replace(self, weights=self.exact)

    @property
    def to_user(self) -> Square:
        """The matrix that turns a change of the weights into a change of the coefficients."""
        if self.basis is None:
            return np.eye(len(self.weights))
        return self.basis.to_user

    def slopes(self, x: Inputs) -> Features:
        """Differentiate the exact fit's prediction at each row with respect to its weights."""
        if self.basis is None:
            return self.exact_curve()._custom(x, jacobian=True).T
        return self.basis.features(x)

    def variance(self, x: Inputs, root: Square) -> PerRow:
        """Return the variance of each prediction, if the weights have the covariance root rootᵀ."""
        variance = np.empty(len(x))
        with np.errstate(all="ignore"):
            for rows in slices(len(x), len(self.weights)) if self.basis else [slice(None)]:
                variance[rows] = np.sum((self.slopes(x[rows]).T @ root) ** 2, axis=1)
        return variance

    def leverage(self, x: Inputs) -> PerRow:
        """Return the leverage that a row of the mean weight would have at each x."""
        assert self.root is not None
        return self.variance(x, self.root)
