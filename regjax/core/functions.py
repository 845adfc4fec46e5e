"""Functions as compile keys: equal when they compute the same thing."""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal


@dataclass(frozen=True)
class Keyed:
    """A function that compares by `key`, as closures and partials do not."""

    function: Callable[..., Any] = field(compare=False)
    key: Hashable

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def _constants(program: Any) -> Iterator[Any]:
    """The arrays that a traced program holds, at any depth. Its text leaves them out."""
    yield from getattr(program, "consts", ())
    for equation in program.eqns:
        yield from (atom.val for atom in equation.invars if isinstance(atom, Literal))
        for setting in jax.tree.leaves(equation.params):
            if isinstance(setting, ClosedJaxpr | Jaxpr):
                yield from _constants(setting)


def fingerprint(function: Callable[..., Any], *args: Any) -> Hashable:
    """What a function computes now, so that a changed global or closure never meets a stale compile."""
    program = jax.make_jaxpr(lambda *inner: function(*inner))(
        *args
    )  # a new lambda, or JAX would reuse its trace
    digest = hashlib.sha256()
    for constant in _constants(program):
        is_key = isinstance(constant, jax.Array) and jnp.issubdtype(
            constant.dtype, jax.dtypes.prng_key
        )
        digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
    return str(program), digest.hexdigest()


def differentiable_fingerprint(function: Callable[..., Any], first: Any, *rest: Any) -> Hashable:
    """Also of the derivative in the first argument: a `custom_jvp` rule shows only once it is used."""

    def with_derivative(first: Any, *rest: Any) -> Any:
        output, push_forward = jax.linearize(lambda at: function(at, *rest), first)
        return output, push_forward(first), jax.linear_transpose(push_forward, first)(output)

    return fingerprint(with_derivative, first, *rest)
