"""Functions as compile keys: equal when they compute the same thing."""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

Output = TypeVar("Output")


@dataclass(frozen=True)
class Keyed(Generic[Output]):
    """A function that compares by `key`, as closures and partials do not."""

    function: Callable[..., Output] = field(compare=False)
    key: Hashable

    def __call__(self, *args: object, **kwargs: object) -> Output:
        return self.function(*args, **kwargs)


def _constants(program: ClosedJaxpr | Jaxpr) -> Iterator[object]:
    """The arrays that a traced program holds, at any depth. Its text leaves them out."""
    yield from getattr(program, "consts", ())
    for equation in program.eqns:
        yield from (atom.val for atom in equation.invars if isinstance(atom, Literal))
        for setting in jax.tree.leaves(equation.params):
            if isinstance(setting, ClosedJaxpr | Jaxpr):
                yield from _constants(setting)


def fingerprint(function: Callable[..., object], *args: object) -> tuple[str, str]:
    """What a function computes now, so that a changed global never meets a stale compile."""
    # A new lambda, or JAX would reuse its trace.
    program = jax.make_jaxpr(lambda *inner: function(*inner))(*args)
    digest = hashlib.sha256()
    for constant in _constants(program):
        if isinstance(constant, Array) and jnp.issubdtype(constant.dtype, jax.dtypes.prng_key):
            constant = jax.random.key_data(constant)
        digest.update(np.asarray(constant).tobytes())
    return str(program), digest.hexdigest()


@lru_cache(maxsize=8)
def _trace_once(trace: Keyed[object]) -> None:
    """So that a function without a derivative fails now. Tracing one takes longer than a fit."""
    trace()


def differentiable_fingerprint(function: Callable[..., Array], *args: object) -> Hashable:
    """Also of the derivative by the first argument: a `custom_jvp` rule shows only when used."""

    def with_derivative(first: Array, *rest: Array) -> object:
        output, push_forward = jax.linearize(lambda at: function(at, *rest), first)
        return output, push_forward(first), jax.linear_transpose(push_forward, first)(output)

    plain = fingerprint(function, *args)
    if "custom_" in plain[0]:
        return fingerprint(with_derivative, *args)
    _trace_once(Keyed(partial(fingerprint, with_derivative, *args), plain))
    return plain
