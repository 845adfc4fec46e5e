"""What a study keeps of each run while it is at work."""

from dataclasses import dataclass

from regjax.exact.bounds import Runaway
from regjax.records.fit import FitRecord, HeldOut, History, Hold, Verdict
from regjax.status import Status

MOST_HISTORIES = 1000  # a sweep of up to this many runs keeps the history of each


@dataclass(frozen=True)
class Symptoms:
    """What was seen of a run that did not converge: its cause and its advice follow from this."""

    start_gap: float
    budget: int  # the steps that it was allowed
    is_noisy: bool  # whether its gap scatters by more than it falls
    curvature: tuple[float, float] | None  # the Hessian's least and largest eigenvalue, if constant
    weak: tuple[str, ...]  # parameters that the data do not determine
    is_confirmed: bool  # whether the reference found an optimum
    runaway: Runaway | None = None
    unit: float = 0.0  # the loss that is a gap of 1


@dataclass(frozen=True)
class Trained:
    """The outcome of a run that trained, which is all that a study keeps of most runs."""

    verdict: Verdict
    coefficients: tuple[float, ...]
    exact_loss: float
    converged_at: int | None  # the step; None if it did not
    held_out: HeldOut
    hold: Hold | None
    symptoms: Symptoms | None
    step_seconds: float
    compile_seconds: float
    history: History | None = None  # see `Detail` in running/history.py
    record: FitRecord | None = None  # kept for the best run of each batch
    penalty: float = 0.0  # the part of the verdict's loss that is the penalty


@dataclass(frozen=True)
class RunResult:
    """What became of one run of a plan. Batches of these are saved as a sweep's parts."""

    run: int  # its position in the plan
    terms: int  # how many its model has
    # A checksum of the training rows' y. Only runs that predict the same rows are ranked together.
    rows_checksum: int
    trained: Trained | None
    refusal: str | None = None  # if it did not train: why the data do not determine its model

    @property
    def status(self) -> Status:
        return self.trained.verdict.status if self.trained else Status.UNDETERMINED
