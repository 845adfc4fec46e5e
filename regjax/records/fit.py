"""The record of one fit, with its parts and its predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from regjax.data.join_report import JoinReport
from regjax.data.variables import Variable
from regjax.data.weights import Weighting
from regjax.inference.uncertainty import Uncertainty
from regjax.models.curve import Curve
from regjax.numerics.arrays import Flags, Floats, Indices, Params, Path, PerRow, PerStep
from regjax.numerics.spacing import thinned_steps
from regjax.status import Cause, Check, Status

Options = Mapping[str, object]  # by their full keys, with values that JSON can hold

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
    gradient_norm: PerStep | None = None  # in the coordinates that training steps in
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
class Predictions:
    """A fit's predictions at some points, in y's own units."""

    values: PerRow
    interval: tuple[PerRow, PerRow] | None  # the lower and upper ends, where they are valid
    extrapolated: Annotated[Flags, "rows"]
    kind: str | None  # of the interval that was asked for
    level: float
