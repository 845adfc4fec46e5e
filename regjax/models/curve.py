"""A fitted curve: all that predicting needs, as plain data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regjax.blocks import slices
from regjax.models.basis import Basis


@dataclass(frozen=True)
class Curve:
    """level + weights · features, in a stable basis; or a user's function of the weights."""

    weights: np.ndarray
    exact: np.ndarray  # the exact fit's weights
    level: float = 0.0
    basis: Basis | None = None
    root: np.ndarray | None = (
        None  # a point's leverage is |features @ root|², where that has a meaning
    )
    shapes: tuple[tuple[str, int | None], ...] = ()
    function: Callable[..., Any] | None = None  # never saved

    def __call__(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # a diverged run has weights that are not finite
            return (
                self.level + self.basis.evaluate(self.weights, x)
                if self.basis
                else self._custom(x, False)
            )

    def _custom(self, x: np.ndarray, jacobian: bool) -> np.ndarray:
        from regjax.models.user import evaluate

        assert self.function
        return evaluate(self.function, self.shapes, self.weights, x, jacobian)

    def exact_curve(self) -> "Curve":
        return replace(self, weights=self.exact)

    def leverage(self, x: np.ndarray) -> np.ndarray:
        blocks = (
            (self.basis.features(x[rows]).T for rows in slices(len(x), len(self.weights)))
            if self.basis
            else [self.exact_curve()._custom(x, True)]
        )
        with np.errstate(all="ignore"):
            return np.concatenate(
                [[], *(np.sum((block @ self.root) ** 2, axis=1) for block in blocks)]
            )

    def saved(self) -> dict[str, Any]:
        fields = {key: value for key, value in vars(self).items() if key != "function"}
        return fields | {"basis": self.basis and vars(self.basis)}

    @classmethod
    def from_saved(cls, saved: dict[str, Any], function: Callable[..., Any] | None) -> "Curve":
        def array(values: Any) -> np.ndarray:
            return np.array(values, float)

        basis, root = saved["basis"], saved["root"]
        if basis:
            basis = Basis(
                tuple(map(tuple, basis["terms"])), array(basis["nodes"]), array(basis["scales"])
            )
        shapes = tuple((key, size) for key, size in saved["shapes"])
        root = None if root is None else array(root)
        return cls(
            array(saved["weights"]),
            array(saved["exact"]),
            float(saved["level"]),
            basis,
            root,
            shapes,
            function,
        )
