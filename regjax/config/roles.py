"""x"""

from enum import Enum, auto

_CHOSEN_COLUMNS = ("data.x", "data.log", "data.categorical")


class Role(Enum):
    """What a swept key changes."""

    RATE = auto()
    SEED = auto()
    MODEL = auto()
    PROBLEM = auto()  # the loss or the rows, so that its runs are no rivals
    METHOD = auto()


def role_of(key: str) -> Role:
    group = key.partition(".")[0]
    if key == "lr":
        return Role.RATE
    if key in ("seed", "data.seed"):
        return Role.SEED
    if (
        group in ("model", "penalty", "l2", "bounds", "fixed", "experiment")
        or key in _CHOSEN_COLUMNS
    ):
        return Role.MODEL  # an experiment may set anything
    return Role.PROBLEM if group in ("loss", "data", "test_size", "outliers") else Role.METHOD
