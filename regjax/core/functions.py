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


def fingerprint(function: Callable[..., Any], *args: Any) -> Hashable:
    """What a user's function computes now, so that a changed global is never met by a stale compile."""
    traced = jax.make_jaxpr(lambda *inner: function(*inner))(*args)
    return str(traced), tuple(
        str(c) if c.dtype.kind not in "biuf" else np.asarray(c).tobytes() for c in traced.consts
    )
