"""What a check of a hand-written gradient found, as frozen values."""

import math
from dataclasses import dataclass
from enum import Enum, auto

from regjax.numerics.arrays import Params


class Mistake(Enum):
    """How a term differs from the true one, at every point that was tried."""

    NONE = auto()
    NOT_FINITE = auto()
    ZERO = auto()
    FACTOR = auto()
    OTHER_TERM = auto()  # it is a multiple of another term's derivative
    NO_PENALTY = auto()
    UPDATE = auto()  # it is the parameter after a step
    UNCHANGING = auto()
    FORMULA = auto()  # none of these


@dataclass(frozen=True)
class Finding:
    """What is wrong, if anything, with the derivative by one term."""

    term: str
    mistake: Mistake
    factor: float = math.nan  # of the derivative that it is a multiple of
    other: str = ""  # the term whose derivative that is, if not its own
    right_at: int = 0  # how many points, if the formula is wrong


@dataclass(frozen=True)
class GradientRecord:
    """The finding for each term, and both gradients at the point that shows them best."""

    findings: tuple[Finding, ...]
    loss: str
    rows: int
    points: int  # how many were tried
    point: Params  # the one that is shown
    given: Params  # the hand-written gradient there
    expected: Params

    @property
    def wrong(self) -> list[Finding]:
        return [each for each in self.findings if each.mistake is not Mistake.NONE]
