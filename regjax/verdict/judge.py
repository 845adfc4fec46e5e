"""Defines `Judge`, which is all that a verdict needs of the reference.

`convex.py` implements it for an exact optimum, and `local.py` for one found from a start.
"""

from typing import NamedTuple, Protocol

from regjax.data.dataset import Dataset
from regjax.exact.optimum import Optimum
from regjax.models.curve import Curve
from regjax.numerics.arrays import LaneParams, Params, PerLane, PerRow, PerStep
from regjax.records.fit import LocalOptimum
from regjax.training.method import Criterion
from regjax.training.trace import Probe
from regjax.verdict.gradient import GradientCheck

# A gap this large has lost all its digits, so the loop and the reference need not agree on it.
BEYOND_CHECKING = 1e100

# The loop's loss must agree to within this share with that of the functions as they were written.
AGREEMENT = 1e-8
# The gradient is checked at a point beside the optimum. The move to it shifts the fit by this share
# of its spread, and no parameter by more than this share of itself.
PROBED = 0.1


class Measurement(NamedTuple):
    """How a run's result compares with the optimum, on all the original rows."""

    gap: float
    loss: float
    threshold: float  # the gap that counts as converged
    optimum: Optimum
    is_consistent: bool  # whether this agrees with the loop's score, and is not beyond the optimum
    apart: float  # the root mean square difference of the two fits, as a share of their spread


class ScoreScale(NamedTuple):
    """Converts the loop's scores into losses."""

    least_loss: float  # the loss at a score of 0
    unit: float  # the rise of the loss at a score of 1
    rounding: float = 0.0  # scores closer than this cannot be told apart

    def loss(self, gaps: PerStep) -> PerStep:
        return self.least_loss + gaps * self.unit


class Judge(Protocol):
    """Compares runs with the reference's optimum. It is made for one problem and one `tol`."""

    @property
    def criterion(self) -> Criterion: ...

    @property
    def scale(self) -> ScoreScale: ...

    @property
    def exact_coefficients(self) -> Params:
        """The coefficients of the optimum that the criterion measures from."""

    def probe_point(self) -> Params:
        """Return seeded parameters away from the optimum, at which to check the gradient."""

    def check_gradient(self, probe: Probe) -> GradientCheck: ...

    def best_start(self, params: LaneParams, scores: PerLane) -> int:
        """Return the position of the start that is a run's result, given all its starts' ends."""

    def optima(self, params: LaneParams, scores: PerLane) -> tuple[LocalOptimum, ...]:
        """Return the distinct optima at which a run's starts ended, best first."""

    def measure(self, params: LaneParams, scores: PerLane) -> list[Measurement]: ...

    def loss_on(self, prediction: PerRow, data: Dataset) -> float:
        """Return the loss of predictions on other rows, in the user's units and with no penalty."""

    def curve(self, params: Params, optimum: Optimum) -> Curve:
        """Return the trained curve, with the exact one beside it."""
