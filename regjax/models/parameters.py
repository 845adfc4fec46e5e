"""Reads the options `init`, `fixed` and `bounds`, which describe a nonlinear model's parameters.

Training works on one flat vector of the free parameters. `Shapes` turns that back into the list or
dict that the model's function takes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from regjax.config.options import Init, NamedBounds, NamedValues
from regjax.errors import InputError, listed, unknown
from regjax.numerics.arrays import Params


class Fixed(NamedTuple):
    """A parameter that is held at a value, and does not train."""

    position: int  # among all parameters
    name: str
    value: float


@dataclass(frozen=True)
class Shapes:
    """How the vector that trains becomes the parameters that a function takes."""

    # Each key of a dict of parameters, and its length; None for a scalar. Empty for a plain vector.
    sizes: tuple[tuple[str, int | None], ...] = ()
    fixed: tuple[Fixed, ...] = ()  # by rising position

    def with_fixed(self, trained: Any, xp: ModuleType = np) -> Any:
        """Insert the fixed parameters among the trained ones. `xp` is numpy or jax.numpy."""
        whole = trained
        for position, _, value in self.fixed:
            held = xp.full((1, *whole.shape[1:]), value)
            whole = xp.concatenate([whole[:position], held, whole[position:]])
        return whole

    def unpack(self, trained: Any, xp: ModuleType = np) -> Any:
        """Return all the parameters in the form that `init` had: a vector or a dict."""
        whole = self.with_fixed(trained, xp)
        if not self.sizes:
            return whole
        unpacked, start = {}, 0
        for key, size in self.sizes:
            unpacked[key] = whole[start] if size is None else whole[start : start + size]
            start += 1 if size is None else size
        return unpacked

    def as_init(self, trained: Params) -> Init:
        """Return the value of the option `init` that starts from these parameters."""
        unpacked = self.unpack(np.asarray(trained, float))
        if not self.sizes:
            return tuple(unpacked.tolist())
        return tuple(
            (key, tuple(value.tolist()) if value.ndim else float(value))
            for key, value in unpacked.items()
        )


def flatten_init(init: Init) -> tuple[Params, Shapes, tuple[str, ...]]:
    """Return `init` as a vector with NaN for null, its shapes, and a name for each entry."""
    entries = [entry for entry in init if isinstance(entry, tuple)]
    if not entries:
        return np.array(init, float), Shapes(), tuple(f"p[{index}]" for index in range(len(init)))
    sizes = tuple((key, len(value) if isinstance(value, tuple) else None) for key, value in entries)
    names: list[str] = []
    for key, size in sizes:
        names += [key] if size is None else [f"{key}[{index}]" for index in range(size)]
    start = np.hstack([np.array(value, float) for _, value in entries])
    return start, Shapes(sizes), tuple(names)


def positions_of(name: str, names: Sequence[str], key: str) -> list[int]:
    """Find the parameter `name`, or each entry of that array. An error names the option `key`."""
    if name in names:
        return [names.index(name)]
    entries = [index for index, each in enumerate(names) if each.startswith(f"{name}[")]
    if entries:
        return entries
    choices = f"The parameters are {listed(names)}."
    if name == "p[0]":
        raise InputError(f"Give {key} by name, as {{{names[0]}:...}}. {choices}")
    raise InputError(f"In {key}: {unknown('parameter', name, names, choices)}")


def read_fixed(fixed: NamedValues, names: Sequence[str]) -> tuple[Fixed, ...]:
    """Check the option `fixed`, and return its parameters in the order of their positions."""
    values: dict[int, float] = {}
    for name, given in fixed:
        positions = positions_of(name, names, "fixed")
        if isinstance(given, tuple) and len(given) != len(positions):
            raise InputError(f"fixed has {len(given)} numbers for {name}, not {len(positions)}.")
        values.update(zip(positions, np.broadcast_to(given, len(positions)).tolist()))
    if len(values) == len(names):
        raise InputError(
            "fixed holds every parameter, so nothing is left to fit. "
            "For the loss at given values, use init with steps=0."
        )
    return tuple(Fixed(position, names[position], values[position]) for position in sorted(values))


def read_bounds(bounds: NamedBounds, names: Sequence[str], start: Params) -> tuple[Params, Params]:
    """Return the lower and upper bounds, infinite where absent. `start` must lie within them."""
    low, high = np.full(len(names), -np.inf), np.full(len(names), np.inf)
    for name, (lower, upper) in bounds:
        positions = positions_of(name, names, "bounds")
        if lower is not None and upper is not None and lower >= upper:
            raise InputError(
                f"The bounds of {name} are [{lower:g},{upper:g}], but each pair is [low,high], "
                "with low below high. To hold a parameter at one value, use fixed."
            )
        low[positions] = -np.inf if lower is None else lower
        high[positions] = np.inf if upper is None else upper
    for name, value, lower, upper in zip(names, start, low, high):
        if value < lower or value > upper:
            raise InputError(
                f"init or fixed puts {name} at {value:g}, outside its bounds [{lower:g},{upper:g}]."
            )
    return low, high
