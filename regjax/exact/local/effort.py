"""How hard the polish tries, and the gains that are too small to count."""

from typing import NamedTuple

from regjax.exact.local.points import Points
from regjax.numerics.arrays import PerGroup, Square

# The share of the unit that a step may still promise at a confirmed optimum of a smooth loss.
SETTLED = 1e-18
# The same for a kinked loss, whose optimum may lie between kinks, where steps close in slowly.
KINKED_SETTLED = 1e-7
# The share at which no more steps are taken under a kinked loss.
KINKED_DONE = 1e-12
# Under a `Precision`, a kinked fit that can go no further may still promise this many of its gains.
_KINKED_SLACK = 10


class Precision(NamedTuple):
    """How nearly an optimum must be found, if not to all of its digits."""

    gain: float  # a fall of the loss that is too small to matter
    metric: Square  # a move m of the parameters is too short to matter if |metric @ m| <= 1


class Effort(NamedTuple):
    """The limits of one polish. The defaults suit groups, whose training has brought them near."""

    steps: int = 30
    halvings: int = 24  # the lengths at which each step is tried
    corrections: int = 0  # each bends a step further, so that it follows a curved valley
    # Whether another solver has already descended as far as it could. Then the polish stops at
    # weak parameters, and under a smooth loss it takes only whole Newton steps, for as long as
    # each promises less than the one before.
    has_descended: bool = False
    precision: Precision | None = None

    def negligible_gain(self, points: Points, is_kinked: bool) -> PerGroup:
        """The most that a step may promise and still be the last that is needed."""
        rounding = 16 * points.loss_rounding if is_kinked else points.rounding_rise
        if self.precision:
            return self.precision.gain + rounding
        return (KINKED_DONE if is_kinked else SETTLED) * points.unit + rounding

    def settled_kinked_gain(self, points: Points) -> PerGroup | float:
        """The most that a step under a kinked loss may promise at a confirmed optimum."""
        if self.precision:
            return _KINKED_SLACK * self.precision.gain
        return KINKED_SETTLED * points.unit
