"""What the training loop needs of a fit, and what it is told back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from regjax.config.settings import Settings
from regjax.core.loop import Rows
from regjax.exact.squares import Influence
from regjax.models.curve import Curve
from regjax.study.gradient import GradientCheck


class Exact(NamedTuple):
    """The optimum that judges a run, in the user's units."""

    coefficients: np.ndarray
    loss: float
    residuals: np.ndarray
    influence: Influence | None  # for least squares
    weak: tuple[str, ...] = ()  # parameters that the data do not determine
    confirmed: bool = True
    params: Any = None  # custom fits: the optimum in the loop's own parameters


class Judgement(NamedTuple):
    """A run's parameters against the optimum, on all the original rows."""

    gap: float
    loss: float
    exact: Exact
    consistent: (
        bool  # whether this agrees with what the loop saw, and the run is not beyond the optimum
    )
    unit: float  # the loss that is a gap of 1
    threshold: float  # the gap that counts as converged, unless `tol` says otherwise


class Problem(ABC):
    """One model and loss on one set of training rows. The loop's score is the gap."""

    model: Callable[..., Any]
    loss: Callable[..., Any]
    loss_settings: dict[str, Any]
    names: list[str]  # of the coefficients
    count: int  # of the training rows
    rows: Rows | None  # None with mini-batches
    scoring: Rows
    baseline: float
    unit: float  # the loss that is a gap of 1
    base_loss: float  # the loss that is a score of 0
    threshold: float  # the gap that counts as converged
    goal: float  # the gap at which the loop stops
    compressed: bool = False
    rowwise: bool = True  # whether the loss is a mean of terms that each depend on one row
    curvature: tuple[float, float] | None = (
        None  # the Hessian's least and largest eigenvalue, if it is constant
    )

    def converged_gap(self, run: Settings) -> float:
        return float(run.tol if run.tol != "auto" and run.tol > 0 else self.threshold)

    @abstractmethod
    def starts(self, run: Settings) -> np.ndarray:
        """(starts, parameters)"""

    @abstractmethod
    def mini_batches(
        self, order: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float, np.ndarray | None]:
        """For (steps, rows) indices: x as (steps, features, rows), y, the loss's weight, and any penalty."""

    @abstractmethod
    def coefficients(self, params: np.ndarray) -> np.ndarray:
        """(runs, parameters) in the user's units."""

    @abstractmethod
    def judge(self, params: np.ndarray, scores: np.ndarray) -> list[Judgement]:
        """Judge (runs, parameters), to which the loop gave these scores."""

    @abstractmethod
    def curve(self, params: np.ndarray, exact: Exact) -> Curve: ...

    @abstractmethod
    def user_loss(self, prediction: np.ndarray, y: np.ndarray) -> float:
        """The loss in the user's units, without any penalty."""

    @abstractmethod
    def probe(self) -> np.ndarray:
        """Seeded parameters away from the optimum, at which to check the gradient."""

    @abstractmethod
    def check_gradient(self, found: np.ndarray, params: np.ndarray, rows: Rows) -> GradientCheck:
        """Compare the gradient that the loop found on these rows with an independent derivative."""
