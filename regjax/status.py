"""Names how a run can end, and why.

Each member is also a string, so `fit.status == "converged"` holds.
"""

from enum import StrEnum


class Status(StrEnum):
    """How a run ended."""

    CONVERGED = "converged"  # the fit agrees with the reference's
    UNFINISHED = "unfinished"  # still improving when the steps ran out
    STALLED = "stalled"  # no longer improving, and short of the optimum
    DIVERGED = "diverged"  # the loss blew up, or grows at a rate above the stable limit
    UNDETERMINED = "undetermined"  # in a sweep: the data do not determine the model

    __repr__ = str.__repr__


class Cause(StrEnum):
    """Why a run did not converge."""

    TOO_LARGE = "rate too large"
    TOO_SMALL = "rate too small"
    TOO_FEW = "too few steps"
    NOISE = "noise floor of mini-batches"
    CONDITION = "condition number"
    ROUNDING = "rounding"
    MOMENTUM = "too much momentum"
    DECAY = "weight decay"
    STILL = "the run does not move"
    UPHILL = "steps uphill"
    RUNAWAY = "a parameter runs away"
    WEAK = "parameters not determined"
    LOCAL = "worse local optimum"
    UNCONFIRMED = "no optimum found"
    # A single fit is refused for these. Among groups, each is a row.
    FEW_ROWS = "too few rows"
    NO_START = "no finite loss at the start"


class Check(StrEnum):
    """The self-checks that compare the training loop with an independent computation."""

    GRADIENT = "gradient"  # the loop's gradient matches an independent one
    OPTIMUM = "optimum"  # the loop and the reference agree about the loss
