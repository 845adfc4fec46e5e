"""The loss as a function of the parameters, for a problem that is not analytic.

Such a problem has a nonlinear model or a loss of the user's own, so its values and derivatives come
from JAX. Training and the local reference both read them from a `LossSurface`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from regjax.core import geometry
from regjax.core.geometry import Function, Geometry, LossSizes, Sample
from regjax.errors import InputError, Undetermined, first_line
from regjax.numerics.arrays import Floats, Jacobian, LaneParams, Params, PerRow
from regjax.numerics.spread import spread_of
from regjax.prepare.flat import flat_start
from regjax.prepare.pad import padded
from regjax.prepare.tracing import Traced, trace_loss, trace_model
from regjax.prepare.whiten import Coordinates
from regjax.problem import Problem

# Padding may change the predictions and the loss by at most this share.
_SAME = 1e-12


class Functions(NamedTuple):
    """A model and a loss, with the rows that they are evaluated on."""

    model: Function
    loss: Function
    sample: Sample

    def evaluate(self, params: Params) -> tuple[PerRow, float]:
        """Return the predictions, padding included, and their loss."""
        prediction, loss = geometry.evaluate(self.model, self.loss, params, self.sample)
        return np.asarray(prediction), float(loss)


@dataclass(frozen=True)
class LossSurface:
    """Evaluates a problem's loss and its derivatives at any parameters, as NumPy arrays."""

    written: Functions  # as the user wrote them, on the rows as they are
    fast: Functions  # with guarded derivatives, and on padded rows if `is_rowwise`
    is_rowwise: bool  # whether the loss is a mean of terms that each depend on one row
    is_linear: bool  # whether the predictions are linear in the parameters
    sizes: LossSizes | None  # if the loss is analytic
    init: Params

    @property
    def count(self) -> int:
        return len(self.written.sample.y)

    def predict(self, params: Params) -> PerRow:
        return self.fast.evaluate(params)[0][: self.count]

    def value(self, params: Params) -> float:
        return self.fast.evaluate(params)[1]

    def loss_of(self, prediction: PerRow) -> float:
        """Return the loss of these predictions, which have no padding."""
        _, loss, sample = self.fast
        filled = np.pad(prediction, (0, len(sample.y) - self.count), "edge")
        return float(geometry.loss_of(loss, filled, sample))

    def jacobian(self, params: Params) -> Jacobian:
        if self.is_linear:
            return self.written.sample.x.T
        model, _, sample = self.fast
        return np.asarray(geometry.jacobian(model, params, sample.x))[: self.count]

    def derivatives(self, params: Params) -> tuple[Params, Floats, PerRow, PerRow]:
        """Return the loss's gradient and Hessian, and each row's slope and curvature."""
        model, loss, sample = self.fast
        found = geometry.derivatives(model, loss, params, sample)
        gradient, hessian, slopes, curvatures = map(np.asarray, found)
        return gradient, hessian, slopes[: self.count], curvatures[: self.count]

    def survey(self, points: LaneParams) -> Geometry:
        """Measure the local geometry at each point, which preconditioners are built from."""
        model, loss, sample = self.fast
        return Geometry(*map(np.asarray, geometry.survey(model, loss, points, sample, self.sizes)))


def _guarded(model: Traced, loss: Traced, init: Params, sample: Sample) -> Functions:
    """Guard both functions' derivatives against infinities, and put the rows on the device."""
    guarded = model.guarded(init, sample.x), loss.guarded(sample.y, sample.y)
    return Functions(*guarded, jax.device_put(sample))


def _padded_if_rowwise(
    model: Traced, loss: Traced, init: Params, plain: Sample
) -> Functions | None:
    """Return the guarded functions on padded rows, or None if padding changes their values.

    It does when a function holds arrays as long as the data, or mixes rows.
    """
    rng = np.random.default_rng(0)
    # The start may be a special point, at which all rows are alike, so it and y are also moved.
    jitter = rng.uniform(0.01, 0.02, len(init))
    moved = np.where(init == 0, jitter, init * (1 + jitter))
    unweighted = plain._replace(weights=None)
    scattered = unweighted._replace(y=plain.y * rng.uniform(0.5, 1, len(plain.y)))
    try:
        fast = _guarded(model, loss, init, padded(plain))
        for params, sample in [(init, unweighted), (moved, scattered)]:
            expected = np.append(
                *Functions(model.as_written, loss.as_written, sample).evaluate(params)
            )
            prediction, value = fast._replace(sample=padded(sample)).evaluate(params)
            found = np.append(prediction[: len(plain.y)], value)
            if not np.allclose(found, expected, rtol=_SAME, atol=0, equal_nan=True):
                return None
    except Exception:  # whatever a function raises at another number of rows
        return None
    return fast


def _refuse_bad_start(surface: LossSurface, model: str, loss: str) -> None:
    """Raise an error if the predictions, the loss or its gradient are not finite at the start."""

    def not_finite(name: str, where: str = "") -> InputError:
        return InputError(
            f"{name} is NaN or infinite at the start{where}. Give an init where it is finite."
        )

    finite = np.isfinite(surface.predict(surface.init))
    if not finite.all():
        raise not_finite(model, f" at row {np.argmin(finite) + 1}")
    if not np.isfinite(surface.value(surface.init)):
        raise not_finite(loss)
    if not np.isfinite(surface.derivatives(surface.init)[0]).all():
        raise not_finite(f"The derivative of {loss if surface.is_linear else model}")
    try:
        surface.jacobian(surface.init)
    except TypeError as error:
        raise InputError(
            f"{model} has no Jacobian ({first_line(error)}). Write its rule with jax.custom_jvp."
        ) from error


def refuse_mini_batches(surface: LossSurface, size: int) -> None:
    """Raise an error if a function fails on `size` rows, as one with arrays of its own does."""
    model, loss, sample = surface.written
    x, y = sample.x[:, :size], sample.y[:size]
    try:
        jax.eval_shape(lambda at: loss(model(at, x), y, **sample.loss_settings), surface.init)
    except Exception as error:
        raise InputError(
            f"The model or the loss works only on all {surface.count:,} rows "
            f"({first_line(error)}). Use batch_size=null."
        ) from error


def _sizes(problem: Problem) -> LossSizes | None:
    """Return y's spread and the loss of a residual of that size, if the loss is analytic."""
    if not problem.loss.is_analytic:
        return None
    spread = spread_of(problem.data.y, robust=problem.loss.is_kinked)
    return LossSizes(spread, float(problem.loss.of_size(np.array(spread))))


def _plain_rows(problem: Problem, coordinates: Coordinates | None) -> Sample:
    """Return the rows without padding. A linear model's x is its training features."""
    data, size = problem.data, len(problem.model.names)
    if size > problem.count:
        raise Undetermined(f"Too few rows: {problem.count} cannot determine {size} parameters.")
    x = coordinates.features(data.x) if coordinates else np.ascontiguousarray(data.x.T)
    return Sample(x, data.y, problem.weights, problem.loss.traced_settings)


def trial_functions(problem: Problem, near: Params) -> tuple[Functions, bool]:
    """Return a surface's `fast` and `is_rowwise`, for a nonlinear model that has no start yet."""
    plain = _plain_rows(problem, None)
    model, loss = trace_model(problem.model, near, plain.x), trace_loss(problem.loss, plain.y)
    fast = _padded_if_rowwise(model, loss, near, plain)
    return fast or _guarded(model, loss, near, plain), fast is not None


def ignores_other_rows(fast: Functions, near: Params, count: int) -> bool:
    """Test whether each prediction stays the same among more rows in another order."""
    jitter = np.random.default_rng(0).uniform(0.01, 0.02, len(near))
    params = near + jitter * np.where(near, near, 1)
    x, y, _, settings = fast.sample
    rows = np.arange(len(y) + 3)[::-1] % max(count - 1, 1)
    try:
        other = Sample(np.asarray(x)[:, rows], np.asarray(y)[rows], None, settings)
        found, _ = fast._replace(sample=other).evaluate(params)
    except Exception:  # whatever a function raises at another number of rows
        return False
    return np.allclose(found, fast.evaluate(params)[0][rows], rtol=1e-9, atol=0, equal_nan=True)


def make_surface(
    problem: Problem, coordinates: Coordinates | None, start: Params | None, from_zeros: bool
) -> LossSurface:
    """Trace a problem's functions, choose its start, and check that it can be trained from there.

    Without a `start`, a linear model begins at the best flat line. With `from_zeros` it begins at
    zeros instead, if the loss is finite there.
    """
    plain = _plain_rows(problem, coordinates)
    init = np.zeros(len(problem.model.names)) if start is None else start
    model, loss = trace_model(problem.model, init, plain.x), trace_loss(problem.loss, plain.y)
    written = Functions(model.as_written, loss.as_written, plain)
    if start is None and not (from_zeros and np.isfinite(written.evaluate(init)[1])):
        has_intercept = problem.model.has_intercept
        init = flat_start(plain.x, plain.y, lambda at: written.evaluate(at)[1], has_intercept)

    fast = _padded_if_rowwise(model, loss, init, plain)
    if fast is None and plain.weights is not None and not problem.loss.is_analytic:
        raise InputError(f"{loss.name} must be a mean of one loss a row, for rows to have weights.")
    surface = LossSurface(
        written=written,
        fast=fast or _guarded(model, loss, init, plain),
        is_rowwise=fast is not None,
        is_linear=coordinates is not None,
        sizes=_sizes(problem),
        init=init,
    )
    _refuse_bad_start(surface, model.name, loss.name)
    return surface
