"""A user's own model or loss: tried once, so that a mistake is explained before any training."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from regjax.core.functions import Keyed, differentiable_fingerprint, fingerprint
from regjax.core.singular import guard_singularities
from regjax.errors import InputError


class UserFunction(NamedTuple):
    name: str
    as_written: Keyed

    def guarded(self, first: np.ndarray, second: np.ndarray) -> Keyed:
        """For arguments of these shapes: the same values, with derivatives that survive an infinity on the way."""
        function = self.as_written.function
        try:
            key = differentiable_fingerprint(function, first, second)
        except (ValueError, TypeError, NotImplementedError) as error:
            raise InputError(
                f"JAX cannot differentiate {self.name} in both directions ({first_line(error)}). "
                "Write a rule with jax.custom_jvp, and a loop with jax.lax.scan."
            ) from error
        return Keyed(guard_singularities(function), key)


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def _output_shape(
    function: Callable[..., Any], name: str, wanted: str, *arguments: np.ndarray
) -> object:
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
        raise InputError(f"{name} failed ({first_line(error)}). It must {wanted}.") from error
    if not isinstance(output, jax.ShapeDtypeStruct):
        return type(output).__name__
    if not jnp.issubdtype(output.dtype, jnp.floating):
        raise InputError(
            f"{name} returned {output.dtype} values, which have no gradient. It must {wanted}."
        )
    if output.dtype != jnp.float64:
        raise InputError(
            f"{name} returned {output.dtype}, whose rounding hides the optimum. Keep its arrays in float64."
        )
    return output.shape


def _taken(function: Callable[..., Array], name: str, *arguments: np.ndarray) -> UserFunction:
    return UserFunction(name, Keyed(function, fingerprint(function, *arguments)))


def take_model(
    model: Callable[..., Any], name: str, init: np.ndarray, x: np.ndarray
) -> UserFunction:
    """`model` takes a flat vector of parameters, and (columns, rows) x."""
    wanted = "take (params, x) and return one prediction a row; params is like init, and x is (n,) or (n, k)"
    if (shape := _output_shape(model, name, wanted, init, x)) != x.shape[1:]:
        raise InputError(f"{name} returned shape {shape}, not {x.shape[1:]}. It must {wanted}.")
    try:  # JAX reads past the end of an array without a word; NumPy does not
        with np.errstate(all="ignore"):
            jax.eval_shape(lambda: model(init, x))
    except IndexError as error:
        raise InputError(
            f"{name} reads past the end of init or of x's columns ({error}). Lengthen it."
        ) from None
    except (AttributeError, TypeError):
        pass  # it uses what only JAX arrays have, such as .at
    return _taken(model, name, init, x)


def _mean(loss: Callable[..., Any], prediction: Array, y: Array) -> Array:
    return jnp.mean(loss(prediction, y))


def take_loss(loss: Callable[..., Any], name: str, y: np.ndarray) -> UserFunction:
    wanted = "take (prediction, y) and return the mean loss, or one loss a row"
    if (shape := _output_shape(loss, name, wanted, y, y)) not in [(), y.shape]:
        raise InputError(f"{name} returned shape {shape}, not (). It must {wanted}.")
    return _taken(partial(_mean, loss), name, y, y)
