"""Traces a user's own model or loss once, so that a mistake is explained before any training."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from regjax.config.groups import function_name
from regjax.core.functions import Keyed, differentiable_fingerprint, fingerprint
from regjax.core.geometry import Function
from regjax.core.losses import Loss
from regjax.core.singular import guard_singularities
from regjax.errors import InputError, first_line
from regjax.models.families import Model
from regjax.models.formula_function import FormulaFunction
from regjax.models.user import FlatModel
from regjax.numerics.arrays import Floats, Params, PerRow
from regjax.prepare.whiten import Coordinates
from regjax.problem import Problem

# What each kind of function must do, as an error message says it.
_A_MODEL = (
    "take (params, x) and return one prediction a row; params is like init, and x is (n,) or (n, k)"
)
_A_PENALTY = "take the standardized coefficients, and return one number"
_A_LOSS = "take (prediction, y) and return the mean loss, or one loss a row"


class Traced(NamedTuple):
    """A model or a loss that has been checked, with the name that errors call it by.

    A user's function is wrapped with its compile key. One of regjax's own is its own key.
    """

    name: str
    as_written: Function

    def guarded(self, first: Floats, second: Floats) -> Function:
        """Return the function with derivatives that survive an infinity on the way to its value.

        `first` and `second` are arguments of the shapes that it will be called with.
        """
        if not isinstance(self.as_written, Keyed):
            return self.as_written
        function = self.as_written.function
        try:
            key = differentiable_fingerprint(function, first, second)
        except (ValueError, TypeError, NotImplementedError) as error:
            raise InputError(
                f"JAX cannot differentiate {self.name} in both directions ({first_line(error)}). "
                "Write a rule with jax.custom_jvp, and a loop with jax.lax.scan."
            ) from error
        return Keyed(guard_singularities(function), key)


def _output_shape(function: Function, name: str, must: str, *arguments: Floats) -> object:
    """Trace a user's function for the shape of its output, and explain any common mistake."""
    try:
        output = jax.eval_shape(lambda *inner: function(*inner), *arguments)
    except jax.errors.TracerBoolConversionError:
        raise InputError(
            f"{name} uses `if` on an array, which JAX cannot trace. Use jax.numpy.where."
        ) from None
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError):
        raise InputError(
            f"{name} uses NumPy or math where JAX is needed. Use jax.numpy: jnp.exp for np.exp."
        ) from None
    except Exception as error:
        raise InputError(f"{name} failed ({first_line(error)}). It must {must}.") from error
    if not isinstance(output, jax.ShapeDtypeStruct):
        return type(output).__name__
    if not jnp.issubdtype(output.dtype, jnp.floating):
        raise InputError(
            f"{name} returned {output.dtype} values, which have no gradient. It must {must}."
        )
    if output.dtype != jnp.float64:
        raise InputError(
            f"{name} returned {output.dtype}, whose rounding hides the optimum. "
            "Keep its arrays in float64."
        )
    return output.shape


def _refuse_reading_past_the_end(model: FlatModel, name: str, init: Params, x: Floats) -> None:
    try:
        with np.errstate(all="ignore"):
            jax.eval_shape(lambda: model.on_numpy(init, x))
    except IndexError as error:
        raise InputError(
            f"{name} reads past the end of init or of x's columns ({error}). Lengthen it."
        ) from None
    except (AttributeError, TypeError, ValueError):
        pass  # it uses what only JAX's arrays have, such as .at


def trace_model(model: Model, init: Params, x: Floats) -> Traced:
    """Check that a model returns one prediction for each row of x, which has its rows last."""
    predict = model.predict
    if not isinstance(predict, FlatModel):
        return Traced("The model", predict)
    function = predict.function
    name = function.text if isinstance(function, FormulaFunction) else function_name(function)
    shape = _output_shape(predict, name, _A_MODEL, init, x)
    if shape != x.shape[1:]:
        raise InputError(f"{name} returned shape {shape}, not {x.shape[1:]}. It must {_A_MODEL}.")
    if not isinstance(function, FormulaFunction):
        _refuse_reading_past_the_end(predict, name, init, x)
    return Traced(name, Keyed(predict, fingerprint(predict, init, x)))


def _mean(loss: Callable[..., Array], prediction: Array, y: Array) -> Array:
    return jnp.mean(loss(prediction, y))


def trace_penalty(problem: Problem) -> Keyed[Array] | None:
    """Check a penalty that is more than a ridge, and return its function with its settings."""
    penalty = problem.penalty
    if penalty.function is None:
        return None
    name, function = function_name(penalty.function), partial(penalty.function, **penalty.settings)
    beta = problem.penalized(np.zeros(len(problem.model.names)))
    with jax.enable_x64(True):
        if (shape := _output_shape(function, name, _A_PENALTY, beta)) != ():
            raise InputError(f"{name} returned shape {shape}, not (). It must {_A_PENALTY}.")
        return Keyed(function, fingerprint(function, beta))


def penalty_gradient(raw: Coordinates, coefficients: Params) -> Params:
    """Return the gradient of a linear model's whole penalty. `raw` are the user's coordinates."""
    terms = raw.penalty_terms(len(coefficients), 1.0, with_ridge=True)
    if terms is None:
        return np.zeros(len(coefficients))
    function = trace_penalty(raw.factor.problem)
    with jax.enable_x64(True):
        return np.asarray(jax.grad(partial(terms.value, function))(coefficients))


def trace_loss(loss: Loss, y: PerRow) -> Traced:
    """Check a loss. A user's loss gets its settings built in, and is averaged over the rows."""
    if loss.is_analytic:
        return Traced("The loss", loss.function)
    name, function = function_name(loss.function), partial(loss.function, **loss.settings)
    shape = _output_shape(function, name, _A_LOSS, y, y)
    if shape not in [(), y.shape]:
        raise InputError(f"{name} returned shape {shape}, not (). It must {_A_LOSS}.")
    mean = partial(_mean, function)
    return Traced(name, Keyed(mean, fingerprint(mean, y, y)))
