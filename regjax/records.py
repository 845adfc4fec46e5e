"""What is known of a run, a sweep and a comparison, as frozen values.

The studies make these, the reports show them, and `results` saves and loads them. Numbers are in the
user's units, and NaN or infinite where they have no value.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from regjax.arrays import Floats, Indices, Params, Path, PerStep
from regjax.data.join_report import JoinReport
from regjax.data.variables import Variable
from regjax.exact.inference import Uncertainty
from regjax.models.curve import Curve
from regjax.status import Cause, Check, Status

Options = Mapping[str, object]  # by their full keys, with values that JSON can hold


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


@dataclass(frozen=True)
class Estimate:
    mean: float
    stderr: float


@dataclass(frozen=True)
class HeldOut:
    """Losses on rows that were not trained on. Each is None where it was not asked for, or cannot be had."""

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
    coefficients: Path


@dataclass(frozen=True)
class Reference:
    """The optimum that judged a run."""

    coefficients: Params
    loss: float
    is_local: bool
    uncertainty: Uncertainty | None
    no_uncertainty: str | None  # why there is none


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


@dataclass(frozen=True)
class Symptoms:
    """What was seen of a run that did not converge: its cause and its advice follow from this."""

    start_gap: float
    budget: int  # the steps that it was allowed
    is_noisy: bool  # whether its gap scatters by more than it falls
    curvature: tuple[float, float] | None  # the Hessian's least and largest eigenvalue, if constant
    weak: tuple[str, ...]  # parameters that the data do not determine
    is_confirmed: bool  # whether the reference found an optimum


@dataclass(frozen=True)
class Trained:
    """A run that trained."""

    verdict: Verdict
    coefficients: tuple[float, ...]
    exact_loss: float
    reached: int  # the first step at which it had converged, or met its target; -1 for none
    held_out: HeldOut
    hold: Hold | None
    symptoms: Symptoms | None
    step_seconds: float
    compile_seconds: float
    history: History | None = None  # kept for the best run of each batch, or for all of a few
    record: FitRecord | None = None  # kept for the best run of each batch


@dataclass(frozen=True)
class RunResult:
    """One run of a plan. Batches of these are saved as a sweep's parts."""

    run: int  # its position in the plan
    terms: int
    rows_checksum: (
        int  # of the training rows' y: only runs that predict the same rows are ranked together
    )
    trained: Trained | None
    refusal: str | None = None  # if it did not train: why the data do not determine its model

    @property
    def status(self) -> Status:
        return self.trained.verdict.status if self.trained else Status.UNDETERMINED
