"""The records of a fit, of a study and of their answers, as frozen values.

The studies make these records, the reports show them, and `results` saves and loads them. A field
that is added here is saved under its own name, and loading checks it against its type. Numbers are
in the user's units, and are NaN or infinite where they have no value.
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

MOST_HISTORIES = 1000  # a sweep of up to this many runs keeps the history of each

# Why most losses have no standard errors. Nobody expects them there, so the screen does not say it.
NOT_LEAST_SQUARES = "they belong to least squares"
# The reasons why a fit has no standard errors even with a bootstrap.
DROPPED_OUTLIERS = "dropping outliers hides part of the noise"
NO_SPARE_ROWS = "no rows are left over to measure the noise"
UNCONFIRMED = "the optimum is not confirmed"
ALL_ON_BOUNDS = "every parameter is on a bound"


@dataclass(frozen=True)
class Verdict:
    """How a run ended, as judged against the reference, and what to do if it failed."""

    status: Status
    steps: int
    loss: float
    gap: float
    threshold: float  # the gap that counts as converged
    gradient_error: float  # how far the loop's gradient is from an independent one
    failed_checks: tuple[Check, ...] = ()
    cause: Cause | None = None
    reported_step: int | None = None  # the best step, where that is reported in place of the last
    advice: tuple[str, ...] = ()
    remedy: Options = field(default_factory=dict)  # the options to change so that it converges
    # The distance of its fitted values from the optimum's, relative to their spread, if measured.
    apart: float | None = None


@dataclass(frozen=True)
class Estimate:
    """A mean loss on held-out rows, with its standard error."""

    mean: float
    stderr: float


@dataclass(frozen=True)
class HeldOut:
    """Losses on rows that were not trained on.

    Each is None where it does not apply, and NaN where it was asked for but cannot be had.
    """

    loo: Estimate | None = None  # leave-one-out, of the exact fit, however the run ended
    cv: Estimate | None = None  # k-fold cross-validation
    test: float | None = None


@dataclass(frozen=True)
class Hold:
    """The steps at which a run reached its `target` gap. Each is None if it never did."""

    first_hit: int | None
    settled_step: int | None  # the step from which it stayed at the target
    evaluations: int | None = None  # gradient evaluations until then; not in result.json


@dataclass(frozen=True)
class History:
    """The course of a run, with one entry for each step that was kept."""

    step: Indices
    loss: PerStep
    gap: PerStep
    coefficients: Path  # has no columns in a thinned history
    # Each of these is None if it was not recorded.
    rate: PerStep | None = None
    gradient_norm: PerStep | None = None  # as the optimizer saw it: in the training basis
    test_loss: PerStep | None = None

    def thinned(self) -> "History":
        """Return the same curves at only a few steps, and without the coefficients."""
        kept = thinned_steps(self.step)
        curves = {name: each[kept] for name, each in vars(self).items() if each is not None}
        return History(**curves | {"coefficients": curves["coefficients"][:, :0]})


@dataclass(frozen=True)
class FirstStep:
    """Where a run stood before one of its first steps."""

    loss: float
    coefficients: Params
    gradient: Params  # of the loss, with respect to those coefficients


@dataclass(frozen=True)
class Reference:
    """The optimum that judged a run."""

    coefficients: Params
    loss: float
    is_local: bool  # whether it is only known to be a local optimum
    uncertainty: Uncertainty | None = None
    no_uncertainty: str | None = None  # why there is none
    is_unique: bool | None = None  # False if other fits tie with it; None if that was not tested
    on_bounds: Mapping[str, str] = field(default_factory=dict)  # "lower" or "upper", by parameter


@dataclass(frozen=True)
class Metrics:
    """How well the trained fit predicts a set of rows."""

    mse: float
    mae: float
    r2: float
    r2_uncentred: float | None = None  # for a model without an intercept


@dataclass(frozen=True)
class RowCounts:
    """How many rows were read, how many were left out for each reason, and how many were used."""

    read: int
    missing: int
    not_positive: int  # in a column whose logarithm is taken
    used: int
    train: int
    test: int
    outliers: int
    zero_weight: int = 0


@dataclass(frozen=True)
class LocalOptimum:
    """One of the distinct optima that a fit with several starts reached."""

    loss: float
    starts: int  # how many starts ended there
    coefficients: Params


@dataclass(frozen=True)
class Standardized:
    """The coefficients of the z-scored features."""

    coefficients: Params
    exact: Params


@dataclass(frozen=True)
class FittedModel:
    """All that predicting needs: how to read new rows, the curve, and the noise around it."""

    inputs: tuple[Variable, ...]
    target: Variable
    low: Floats  # the range of each model input in the training rows
    high: Floats
    curve: Curve
    weighting: Weighting | None = None
    # Whether prediction intervals rest on the classical errors even where another kind is trusted.
    has_classical_predictions: bool = False


@dataclass(frozen=True, kw_only=True)
class FitRecord:
    """The full account of one run, which result.json holds."""

    verdict: Verdict
    terms: tuple[str, ...]
    coefficients: Params
    reference: Reference
    rows: RowCounts
    outlier_rows: tuple[int, ...]
    train_metrics: Metrics
    test_metrics: Metrics | None
    held_out: HeldOut = HeldOut()
    hold: Hold | None = None  # with a `target`
    optima: tuple[LocalOptimum, ...] | None = None  # with several starts
    standardized: Standardized | None = None  # under scaling=standard
    condition_number: float | None
    schedule: str
    notes: tuple[str, ...]
    join: JoinReport | None
    settings: Options
    model: FittedModel
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
    first_steps: tuple[FirstStep, ...] = ()  # under screen=short
    predicts_y: bool = True  # False if a user's loss puts the predictions on another scale
    # Whether the gradient was checked by finite differences although the optimum is global,
    # because no formula for the derivative was known.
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


class RunRow(NamedTuple):
    """A row of the table of runs. It is a tuple, since a sweep makes up to 200,000 of them."""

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
    """A study's table, with a row for each run."""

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
    """The account of a grid of runs, which sweep.json holds."""

    swept: Mapping[str, str]  # the full key of each swept option, by its name as typed
    leaders: Sequence[int]  # the positions of the runs that the screen shows, best first
    notes: tuple[str, ...]  # how the best was chosen
    table: RunTable
    facts: Sequence[RunFacts]  # for each row of the table
    settings: Options
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RankingEntry:
    """One optimizer's place in a ranking, at its best settings.

    It was run from several starts. A field that describes a single run describes the median one.
    A miss is a run that did not hold the target.
    """

    rank: int | None  # None for a miss, or if its cost is unknown
    optimizer: str
    lr: float
    steps: int | None  # the step from which it held the target; None for a miss
    solved: bool
    misses: int  # among its starts
    steps_min: int | None  # the least over the starts that held the target
    steps_max: int | None
    first_hit: int | None
    final_gap: float
    evaluations: int | None
    step_seconds: float
    compile_seconds: float
    lr_min: float | None  # the least of the learning rates that work
    lr_max: float | None
    trials: int
    on_edge: bool  # whether the best rate lies on or beyond the edge of the grid
    evaluations_min: int | None = None
    evaluations_max: int | None = None
    spread: int | None = None  # two scores tie if they differ by no more than either's spread
    miss: str | None = None  # what became of it, if it is not solved
    leaves_again: bool = False  # whether some start left the target after holding it
    tied_with: tuple[str, ...] = ()
    same_as: str | None = None  # an optimizer that took the very same steps, untuned
    tuned: Options = field(default_factory=dict)  # its best value of each tuned setting
    command: str = ""


@dataclass(frozen=True)
class ConvergenceRate:
    """What theory promises a method at its best rate."""

    factor: float  # what each step multiplies the error by
    steps: int  # how many such steps reach the target


@dataclass(frozen=True)
class RankingRecord:
    """The account of a comparison of optimizers on one problem, which compare.json holds."""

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
    # Whether the ranks are by the step from which a run held the target to the end of its budget,
    # and not by gradient evaluations. `runs` then has a row for each run.
    is_held_to_the_end: bool = False
    unmeasured: tuple[str, ...] = ()  # the fields of the entries that the table leaves out


@dataclass(frozen=True)
class SuiteProblem:
    """One problem of a suite, with the ranking of the optimizers on it."""

    label: Options  # the swept values, by their keys as typed
    entries: tuple[RankingEntry, ...] = ()  # best first
    target: float | None = None
    steps: int = 0
    condition: float | None = None  # the condition number
    theory: Mapping[str, ConvergenceRate] | None = None
    failed_checks: tuple[Check, ...] = ()  # in the winner's run
    notes: tuple[str, ...] = ()
    refusal: str | None = None  # why the data do not determine the model

    @property
    def costs(self) -> dict[str, int]:
        """The gradient evaluations, at least 1, of each optimizer with a known cost."""
        known = ((entry.optimizer, entry.evaluations) for entry in self.entries)
        return {name: max(cost, 1) for name, cost in known if cost is not None}


@dataclass(frozen=True)
class SuiteLine:
    """How one optimizer did over all the problems of a suite."""

    optimizer: str
    solved: int
    share_solved: float
    cost_against_best: float | None  # a geometric mean over the problems that it solved
    wins: int  # a tie for first place counts as a win
    slope: float | None  # of log cost against log condition number


@dataclass(frozen=True)
class SuiteRecord:
    """The account of a comparison of optimizers on several problems, which suite.json holds."""

    swept: tuple[str, ...]
    seeds: int
    lines: tuple[SuiteLine, ...]  # best first
    problems: tuple[SuiteProblem, ...]
    settings: Options
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SummaryRecord:
    """The descriptive statistics of a table, which describe.json holds."""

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
    """A fit's predictions at some points, in y's own units."""

    values: PerRow
    interval: tuple[PerRow, PerRow] | None  # the lower and upper ends, where they are valid
    extrapolated: Annotated[Flags, "rows"]
    kind: str | None  # of the interval that was asked for
    level: float
