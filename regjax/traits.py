"""Names the properties of a problem's model, loss and penalty that a reference solver may need."""

from enum import Flag, auto
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from regjax.core.losses import Loss
    from regjax.core.penalties import Penalty


class Traits(Flag):
    """A set of properties that a problem has, or that a solver requires."""

    LINEAR_MODEL = auto()  # the model is linear in its parameters
    QUADRATIC_LOSS = auto()
    KINKED_LOSS = auto()
    NO_PENALTY = auto()
    QUADRATIC_PENALTY = auto()
    SMOOTH_PENALTY = auto()

    @classmethod
    def of(cls, is_linear: bool, loss: "Loss", penalty: "Penalty") -> "Traits":
        """Collects the traits that a problem made of these parts has."""
        holds = {
            cls.LINEAR_MODEL: is_linear,
            cls.QUADRATIC_LOSS: loss.is_quadratic,
            cls.KINKED_LOSS: loss.is_kinked,
            cls.NO_PENALTY: not penalty.is_active,
            cls.QUADRATIC_PENALTY: penalty.is_quadratic,
            cls.SMOOTH_PENALTY: penalty.is_smooth,
        }
        return cls(sum(trait.value for trait in holds if holds[trait]))
