"""What a verdict needs of the reference, whether its optimum is global or local."""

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

# Against a local optimum.
AGREEMENT = 1e-8  # of the loop's loss with the one of the functions as they were written
PROBED = 0.1  # the share of the spread, and of each parameter, by which the probe moves


class Measurement(NamedTuple):
    """A run's parameters against the optimum, on all the original rows."""

    gap: float
    loss: float
    threshold: float  # the gap that counts as converged
    optimum: Optimum
    is_consistent: bool  # whether this agrees with the loop's score, and is not beyond the optimum
    apart: float  # the root mean square difference of the two fits, as a share of their spread


class ScoreScale(NamedTuple):
    """What the loop's scores mean."""

    least_loss: float  # which is a score of 0
    unit: float  # the loss of a score of 1
    rounding: float = 0.0  # scores closer than this cannot be told apart

    def loss(self, gaps: PerStep) -> PerStep:
        return self.least_loss + gaps * self.unit


class Judge(Protocol):
    """Made for one prepared problem and one `tol`."""

    @property
    def criterion(self) -> Criterion: ...

    @property
    def scale(self) -> ScoreScale: ...

    @property
    def exact_coefficients(self) -> Params:
        """Of the optimum that the criterion measures from."""

    def probe_point(self) -> Params:
        """Seeded parameters away from the optimum, at which to check the gradient."""

    def check_gradient(self, probe: Probe) -> GradientCheck: ...

    def best_start(self, params: LaneParams, scores: PerLane) -> int:
        """Which of a run's starts stands for it."""

    def optima(self, params: LaneParams, scores: PerLane) -> tuple[LocalOptimum, ...]:
        """The distinct optima at which a run's starts ended, best first."""

    def measure(self, params: LaneParams, scores: PerLane) -> list[Measurement]: ...

    def loss_on(self, prediction: PerRow, data: Dataset) -> float:
        """On other rows, in the user's units and without any penalty."""

    def curve(self, params: Params, optimum: Optimum) -> Curve:
        """The trained curve, with the exact one beside it."""
