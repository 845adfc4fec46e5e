"""Turns functions into keys for the cache of compiled programs.

Two functions get equal keys when they compute the same thing, so they can share a compile.
"""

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
    """Yield the constant arrays of a traced program and of the programs nested in it."""
    yield from getattr(program, "consts", ())
    for equation in program.eqns:
        yield from (atom.val for atom in equation.invars if isinstance(atom, Literal))
        for setting in jax.tree.leaves(equation.params):
            if isinstance(setting, ClosedJaxpr | Jaxpr):
                yield from _constants(setting)


def fingerprint(function: Callable[..., object], *args: object) -> tuple[str, str]:
    """Trace a function, and return the text of its program and a hash of its constants.

    The text alone leaves the constants out. Together they identify what the function computes now,
    so a function that reads a changed global never gets a stale compile.
    """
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
    """Run a trace unless one with the same key ran lately, since it takes longer than a fit."""
    trace()


def differentiable_fingerprint(function: Callable[..., Array], *args: object) -> Hashable:
    """Fingerprint a function together with its derivative by the first argument.

    A custom rule, such as a `custom_jvp`, shows in a trace only when it is used, so the derivative
    is then traced into the fingerprint. Any other derivative follows from the function. It is
    traced only so that a function without one fails now.
    """

    def with_derivative(first: Array, *rest: Array) -> object:
        output, push_forward = jax.linearize(lambda at: function(at, *rest), first)
        return output, push_forward(first), jax.linear_transpose(push_forward, first)(output)

    plain = fingerprint(function, *args)
    if "custom_" in plain[0]:
        return fingerprint(with_derivative, *args)
    _trace_once(Keyed(partial(fingerprint, with_derivative, *args), plain))
    return plain
