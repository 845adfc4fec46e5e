"""Functions as compile keys: equal when they compute the same thing."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np


@dataclass(frozen=True)
class Keyed:
    """A function that compares by `key`, as closures and partials do not."""

    function: Callable[..., Any] = field(compare=False)
    key: Hashable

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def fingerprint(function: Callable[..., Any], *args: Any) -> tuple[Hashable, Any]:
    """What a user's function computes now, so that a changed global never meets a stale compile; and its shape."""
    traced, output = jax.make_jaxpr(lambda *inner: function(*inner), return_shape=True)(*args)
    constants = (np.asarray(c).tobytes() if c.dtype.kind in "biuf" else str(c) for c in traced.consts)
    return (str(traced), *constants), getattr(output, "shape", type(output).__name__)
