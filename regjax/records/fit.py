"""What is known of a run, a sweep and a comparison, as frozen values.

The studies make these, the reports show them, and `results` saves and loads them. Numbers are in
the user's units, and NaN or infinite where they have no value.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from typing import Annotated, NamedTuple

from regjax.data.join_report import JoinReport
from regjax.data.statistics import ColumnSummary
from regjax.data.variables import Variable
from regjax.data.weights import Weighting
from regjax.exact.bounds import Runaway
from regjax.inference.uncertainty import Uncertainty
from regjax.models.curve import Curve
from regjax.numerics.arrays import Flags, Floats, Indices, Params, Path, PerRow, PerStep
from regjax.numerics.spacing import thinned_steps
from regjax.status import Cause, Check, Status

Options = Mapping[str, object]  # by their full keys, with values that JSON can hold

MOST_HISTORIES = 1000  # the runs of a sweep that keeps all their curves

# Why most losses have no standard errors. Nobody expects them there, so the screen does not say it.
NOT_LEAST_SQUARES = "they belong to least squares"
# Why not even a bootstrap gives any.
DROPPED_OUTLIERS = "dropping outliers hides part of the noise"
NO_SPARE_ROWS = "no rows are left over to measure the noise"
UNCONFIRMED = "the optimum is not confirmed"
ALL_ON_BOUNDS = "every parameter is on a bound"


@dataclass(frozen=True)
class Verdict:
    status: Status
    steps: int
    loss: float
    gap: float
    threshold: float  # the gap that counts as converged
    gradient_error: float
    failed_checks: tuple[Check, ...] = ()
    cause: Cause | None = None
    reported_step: int | None = None  # the best step, where that is reported in place of the last
    advice: tuple[str, ...] = ()
    remedy: Options = field(default_factory=dict)
    # How far its fitted values are from the optimum's, beside their spread. Not in format 1.
    apart: float | None = None


@dataclass(frozen=True)
class Estimate:
    mean: float
    stderr: float


@dataclass(frozen=True)
class HeldOut:
    """Losses on rows that were not trained on.

    Each is None where it does not apply, and NaN where it was asked for but cannot be had.
    """

    loo: Estimate | None = None  # the exact fit's, whatever became of the run
    cv: Estimate | None = None
    test: float | None = None


@dataclass(frozen=True)
class Hold:
    """When a run reached its `target`."""

    first_hit: int | None
    settled_step: int | None  # from which it stayed there
    evaluations: int | None  # of the gradient, by then


@dataclass(frozen=True)
class History:
    step: Indices
    loss: PerStep
    gap: PerStep
    coefficients: Path  # with no columns in an thinned
    # Results of format 1 have none of these.
    rate: PerStep | None = None
    gradient_norm: PerStep | None = None  # as the optimizer saw it: in the training basis
    test_loss: PerStep | None = None

    def thinned(self) -> "History":
        """The same curves in a few steps."""
        kept = thinned_steps(self.step)
        curves = {name: each[kept] for name, each in vars(self).items() if each is not None}
        return History(**curves | {"coefficients": curves["coefficients"][:, :0]})


@dataclass(frozen=True)
class FirstStep:
    """Where a run stood before one of its first steps."""

    loss: float
    coefficients: Params
    gradient: Params  # of the loss by those


@dataclass(frozen=True)
class Reference:
    """The optimum that judged a run."""

    coefficients: Params
    loss: float
    is_local: bool
    uncertainty: Uncertainty | None
    no_uncertainty: str | None  # why there is none
    is_unique: bool | None = None  # False if other fits tie with it. Not in format 1
    on_bounds: Mapping[str, str] = field(default_factory=dict)  # "lower" or "upper", by parameter


@dataclass(frozen=True)
class Metrics:
    mse: float
    mae: float
    r2: float
    r2_uncentred: float | None = None  # for a model without an intercept


@dataclass(frozen=True)
class RowCounts:
    read: int
    missing: int
    not_positive: int
    used: int
    train: int
    test: int
    outliers: int
    zero_weight: int = 0


@dataclass(frozen=True)
class LocalOptimum:
    loss: float
    starts: int  # that ended there
    coefficients: Params


@dataclass(frozen=True)
class Standardized:
    """The coefficients of the z-scored features."""

    coefficients: Params
    exact: Params


@dataclass(frozen=True)
class FittedModel:
    """All that predicting needs."""

    inputs: tuple[Variable, ...]
    target: Variable
    low: Floats  # the range of each model input in the training rows
    high: Floats
    curve: Curve
    weighting: Weighting | None = None
    # Before format 3, prediction intervals rested on the classical errors whatever the kind.
    has_classical_predictions: bool = False


@dataclass(frozen=True)
class FitRecord:
    """The full account of one run."""

    verdict: Verdict
    terms: tuple[str, ...]
    coefficients: Params
    reference: Reference
    model: FittedModel
    rows: RowCounts
    outlier_rows: tuple[int, ...]
    train_metrics: Metrics
    test_metrics: Metrics | None
    held_out: HeldOut
    hold: Hold | None
    optima: tuple[LocalOptimum, ...] | None  # with several starts
    standardized: Standardized | None
    condition_number: float | None
    schedule: str
    notes: tuple[str, ...]
    join: JoinReport | None
    settings: Options
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
    first_steps: tuple[FirstStep, ...] = ()  # under screen=short
    predicts_y: bool = True  # False if a user's loss puts the predictions on another scale
    # Whether the optimum is global, and yet no derivative was known by hand to check against.
    is_checked_by_differences: bool = False

    @property
    def is_penalized(self) -> bool:
        return bool(self.settings["l2"]) or self.settings.get("penalty", "none") != "none"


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
    """A run that trained."""

    verdict: Verdict
    coefficients: tuple[float, ...]
    exact_loss: float
    converged_at: int | None  # the step; None if it did not
    held_out: HeldOut
    hold: Hold | None
    symptoms: Symptoms | None
    step_seconds: float
    compile_seconds: float
    history: History | None = None  # see `studies.history.Detail`
    record: FitRecord | None = None  # kept for the best run of each batch
    penalty: float = 0.0  # the part of the verdict's loss that is the penalty


@dataclass(frozen=True)
class RunResult:
    """One run of a plan. Batches of these are saved as a sweep's parts."""

    run: int  # its position in the plan
    terms: int
    # Of the training rows' y: only runs that predict the same rows are ranked together.
    rows_checksum: int
    trained: Trained | None
    refusal: str | None = None  # if it did not train: why the data do not determine its model

    @property
    def status(self) -> Status:
        return self.trained.verdict.status if self.trained else Status.UNDETERMINED


class RunRow(NamedTuple):
    """A line of the table of runs. A tuple, since a sweep makes up to 200,000 of them."""

    label: Options  # the swept values, by their keys as typed
    status: Status
    steps_taken: int | None = None
    converged_at: int | None = None  # a column only if some runs went on after that
    final_loss: float = nan
    train_loss: float = nan  # without the penalty; a column only if some runs have one
    exact_loss: float = nan
    gap: float = nan
    coefficients: Sequence[float] | None = None
    loo_loss: float = nan
    loo_se: float = nan
    cv_loss: float = nan
    cv_se: float = nan
    test_loss: float = nan
    first_hit: int | None = None
    settled_step: int | None = None
    evaluations: int | None = None
    exact_loo_loss: float = nan
    exact_loo_se: float = nan
    cause: str | None = None  # a Cause, or why the data do not determine the model
    failed_checks: tuple[Check, ...] = ()


@dataclass(frozen=True)
class RunTable:
    columns: tuple[str, ...]  # the fields that apply to these runs, which follow the label's keys
    rows: Sequence[RunRow]


class RunFacts(NamedTuple):
    """What a sweep's figures group a run by, whether or not it was swept."""

    lr: float
    optimizer: str
    degree: int | None
    rival: bool  # whether it shares the best run's loss and rows


@dataclass(frozen=True)
class SweepRecord:
    swept: Mapping[str, str]  # the full key of each that was swept, by its name as typed
    leaders: Sequence[int]  # the positions of the runs that the screen shows, best first
    notes: tuple[str, ...]  # how the best was chosen
    table: RunTable
    facts: Sequence[RunFacts]  # for each row of the table
    settings: Options
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RankingEntry:
    """An optimizer at its best settings. What is said of one run is said of its median start."""

    rank: int | None  # None for a miss, or if its cost is unknown
    optimizer: str
    lr: float
    steps: int | None  # from which it held the target; None for a miss
    solved: bool
    misses: int  # among its starts
    steps_min: int | None  # over the starts that held
    steps_max: int | None
    first_hit: int | None
    final_gap: float
    evaluations: int | None
    step_seconds: float
    compile_seconds: float
    lr_min: float | None  # of the rates that work
    lr_max: float | None
    trials: int
    on_edge: bool  # whether the best rate lies on or beyond the edge of the grid
    evaluations_min: int | None = None
    evaluations_max: int | None = None
    spread: int | None = None  # scores no further apart than either's are tied
    miss: str | None = None  # what became of it, if it is not solved
    leaves_again: bool = False  # whether some start left the target after holding it
    tied_with: tuple[str, ...] = ()
    same_as: str | None = None  # an optimizer that took the very same steps, untuned
    tuned: Options = field(default_factory=dict)  # its best value of each tuned setting
    command: str = ""


@dataclass(frozen=True)
class ConvergenceRate:
    """What theory promises a method at its best rate."""

    factor: float  # by which the error shrinks in a step
    steps: int  # that then reach the target


@dataclass(frozen=True)
class RankingRecord:
    target: float
    steps: int  # each run's budget
    seeds: int
    tuned: tuple[str, ...]  # the keys of the settings that were tuned beside the rate
    theory: Mapping[str, ConvergenceRate] | None  # by method
    entries: tuple[RankingEntry, ...]  # best first
    runs: RunTable  # a row for each trial, labelled with "optimizer", "lr" and the tuned keys
    settings: Options
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
    is_held_to_the_end: bool = False  # as in format 1, which ranked by steps and had a row a run


@dataclass(frozen=True)
class SuiteProblem:
    label: Options  # the swept values, by their keys as typed
    entries: tuple[RankingEntry, ...] = ()  # best first
    target: float | None = None
    steps: int = 0
    condition: float | None = None
    theory: Mapping[str, ConvergenceRate] | None = None
    failed_checks: tuple[Check, ...] = ()  # in the winner's run
    notes: tuple[str, ...] = ()
    refusal: str | None = None  # why the data do not determine the model

    @property
    def costs(self) -> dict[str, int]:
        """In gradients, at least 1, of those that solved it at a known cost."""
        known = ((entry.optimizer, entry.evaluations) for entry in self.entries)
        return {name: max(cost, 1) for name, cost in known if cost is not None}


@dataclass(frozen=True)
class SuiteLine:
    """One optimizer over all the problems."""

    optimizer: str
    solved: int
    share_solved: float
    cost_against_best: float | None  # the geometric mean, over those that it solved
    wins: int  # with ties
    slope: float | None  # of log cost against log condition number


@dataclass(frozen=True)
class SuiteRecord:
    swept: tuple[str, ...]
    seeds: int
    lines: tuple[SuiteLine, ...]  # best first
    problems: tuple[SuiteProblem, ...]
    settings: Options
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SummaryRecord:
    rows: int
    ddof: int
    columns: tuple[ColumnSummary, ...]  # y is the last
    correlations: Annotated[Floats, "columns columns"]
    join: JoinReport | None
    notes: tuple[str, ...]
    settings: Options
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Predictions:
    """In y's own units."""

    values: PerRow
    interval: tuple[PerRow, PerRow] | None  # the lower and upper ends, where they are valid
    extrapolated: Annotated[Flags, "rows"]
    kind: str | None  # of the interval that was asked for
    level: float
