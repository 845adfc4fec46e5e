"""Wraps a formula as a function of (params, x). Unlike a user's function, it can be saved."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from regjax.models.formula import parse


@dataclass(frozen=True)
class FormulaFunction:
    text: str
    inputs: Mapping[str, int]  # each name that is no parameter, and its column of x

    def evaluate(self, params: Mapping[str, Any], x: Any, xp: ModuleType) -> Any:
        """Predict at x of shape (rows,) or (rows, columns). `xp` is numpy or jax.numpy."""
        columns = {name: x if x.ndim == 1 else x[:, index] for name, index in self.inputs.items()}
        return parse(self.text, "model.formula").evaluate({**params, **columns}, xp)

    def __call__(self, params: Mapping[str, Any], x: Any) -> Any:
        import jax.numpy as jnp

        return self.evaluate(params, x, jnp)
