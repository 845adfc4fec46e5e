"""The role of a swept key, which says how runs that differ in that key may be compared."""

from enum import Enum, auto

# These keys of the data choose the model's features, so they change the model and not the rows.
_CHOSEN_COLUMNS = ("data.x", "data.log", "data.categorical")


class Role(Enum):
    """What a swept key changes."""

    RATE = auto()  # the learning rate
    SEED = auto()  # only the random draws
    MODEL = auto()  # what is fitted, so a held-out loss must choose between its runs
    PROBLEM = auto()  # the loss or the rows, so its runs cannot be ranked together
    METHOD = auto()  # how it is trained, so the fewest steps are best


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
