"""Builds the `FitRecord` of one run, from its batch and its verdict."""

from dataclasses import replace

import numpy as np

from regjax.config.options import Scaling
from regjax.config.settings import Settings, as_options
from regjax.core.schedules import Schedule
from regjax.data.dataset import Dataset
from regjax.data.split import Split
from regjax.exact.losses import exact_form
from regjax.exact.optimum import Optimum
from regjax.inference.uncertainty import Uncertainty, estimate_uncertainty, fits_perfectly
from regjax.models.curve import Curve
from regjax.numerics.arrays import PerRow
from regjax.numerics.blocks import mean_square
from regjax.prepare.prepared import Prepared
from regjax.prepare.units import predicts_y
from regjax.problem import Problem
from regjax.records.fit import (
    ALL_ON_BOUNDS,
    DROPPED_OUTLIERS,
    NO_SPARE_ROWS,
    NOT_LEAST_SQUARES,
    UNCONFIRMED,
    FitRecord,
    FittedModel,
    Metrics,
    Reference,
    RowCounts,
    Standardized,
)
from regjax.records.runs import Trained
from regjax.running.models import namesake_notes
from regjax.running.searched import rival_optima, search_note, twin_notes
from regjax.running.shared import SharedWork
from regjax.verdict.causes import condition_number
from regjax.verdict.outcome import Outcome, TrainedBatch

# A schedule's multiplier should peak at 1. This range allows for a sample that misses the peak.
_USUAL_PEAKS = (0.9, 1.1)


def _metrics(curve: Curve, data: Dataset, through_origin: bool, in_y_units: bool) -> Metrics:
    """Compute the weighted MSE, MAE and R². They are NaN unless predictions are in y's units."""
    if not in_y_units:
        return Metrics(np.nan, np.nan, np.nan)
    shares = None if data.weights is None else data.weights / data.weights.sum()

    def mean(values: PerRow) -> float:
        return float(values.mean() if shares is None else shares @ values)

    y, r = data.y, data.y - curve(data.x)
    mse = mean_square(r, shares)
    variance = mean_square(y - mean(y), shares) if y.min() < y.max() else np.nan
    uncentred = 1 - mse / (mean_square(y, shares) or np.nan) if through_origin else None
    return Metrics(mse, mean(np.abs(r, out=r)), 1 - mse / (variance or np.nan), uncentred)


def _why_no_uncertainty(problem: Problem, optimum: Optimum, split: Split) -> str | None:
    """Say why the fit has no least-squares standard errors, or return None if it has them.

    The reasons that also rule out a bootstrap are tested first.
    """
    if len(split.outliers):
        return DROPPED_OUTLIERS
    has_known_noise = problem.data.is_absolute and problem.loss.is_quadratic
    if problem.count <= len(optimum.coefficients) and not (
        has_known_noise or problem.penalty.is_active
    ):
        return NO_SPARE_ROWS
    if not (optimum.is_confirmed or optimum.is_global):
        return UNCONFIRMED
    if len(optimum.on_bounds) == len(optimum.coefficients):
        return ALL_ON_BOUNDS
    if not problem.loss.is_quadratic:
        return NOT_LEAST_SQUARES
    kind = "a ridge penalty" if problem.penalty.is_quadratic else "a penalty"
    return f"{kind} biases the coefficients" if problem.penalty.is_active else None


def _uncertainty(problem: Problem, optimum: Optimum) -> Uncertainty:
    data, weights = problem.data, problem.weights
    assert optimum.influence
    known_sigma = None
    if data.is_absolute and data.weights is not None:
        known_sigma = float(data.weights.mean() ** -0.5)
    return estimate_uncertainty(
        optimum.coefficients,
        optimum.residuals,
        optimum.influence,
        data.y,
        problem.model.has_intercept,
        weights,
        known_sigma,
        bool(fits_perfectly(optimum.loss, optimum.unit)),
    )


def _reference(problem: Problem, optimum: Optimum, split: Split) -> Reference:
    reason = _why_no_uncertainty(problem, optimum, split)
    return Reference(
        coefficients=optimum.coefficients,
        loss=optimum.loss,
        is_local=not optimum.is_global,
        uncertainty=None if reason else _uncertainty(problem, optimum),
        no_uncertainty=reason,
        is_unique=optimum.is_unique,
        on_bounds=optimum.on_bounds,
    )


def _fitted_model(whole: Dataset, problem: Problem, curve: Curve, optimum: Optimum) -> FittedModel:
    """Collect all that predicting needs, with the HC3 covariance and the bounds."""
    x, weights, weighting = problem.data.x, problem.data.weights, whole.weighting
    if optimum.influence and curve.root is not None:
        # The reference's features and the curve's are made orthonormal in one order, so alike.
        curve = replace(curve, error_root=curve.root @ optimum.influence.robust_root)
    curve = curve.within(problem.model.bounds)
    if weighting and weights is not None:
        weighting = weighting.fitted_to(x, weights)
    return FittedModel(whole.inputs, whole.target, *problem.data.extremes[:2], curve, weighting)


def _remarks(run: Settings, problem: Problem, optimum: Optimum) -> list[str]:
    """Write notes on settings that make no difference on these data, and on tied optima."""
    notes, loss = [], exact_form(problem.loss)
    has_cross_terms = any(len(set(term)) > 1 for term in problem.model.terms or ())
    if run.model.get("interactions") and not has_cross_terms:
        notes.append(
            "model.interactions adds no term: that needs two numeric x columns and a degree of 2 "
            "or more. Indicators get no cross terms."
        )
    if not optimum.is_unique:
        notes.append(
            "Many fits tie at the least loss, so the data do not fix these coefficients. "
            "The exact ones shown lie amid the tied fits."
        )
    if loss and loss.bend and problem.loss.is_kinked:
        delta, largest = loss.curved_reach, np.abs(optimum.residuals).max()
        if largest <= delta:
            notes.append(
                f"No residual lies beyond loss.delta={delta:g} (the largest is {largest:.3g}), so "
                "the Huber fit is the least-squares fit. delta is in y's units."
            )
    return notes


def _bound_notes(problem: Problem, optimum: Optimum) -> list[str]:
    values = dict(zip(problem.model.names, optimum.coefficients))
    return [
        f"{name} ends on its {side} bound, {values[name]:.9g}. The bound sets it and not the data, "
        "so it has no standard error."
        for name, side in optimum.on_bounds.items()
    ]


def _schedule_notes(schedule: Schedule, lr: float) -> list[str]:
    """Warn of a schedule that does not peak at 1, as when it was built with a rate in it."""
    peak = float(schedule.sample.max())
    if _USUAL_PEAKS[0] <= peak <= _USUAL_PEAKS[1] or schedule.warmup > schedule.budget:
        return []
    return [f"A schedule multiplies lr. This one peaks at {peak:.3g}, a rate of {lr * peak:.3g}."]


def _standardized(prepared: Prepared, curve: Curve) -> Standardized | None:
    """Return the coefficients of the z-scored features, if the problem is analytic."""
    coordinates = prepared.coordinates
    if not (coordinates and prepared.problem.is_analytic):
        return None
    level = curve.level * coordinates.intercept
    both = np.column_stack([curve.weights + level, curve.exact + level])
    trained, exact = np.linalg.solve(coordinates.mix, both).astype(float).T
    return Standardized(trained, exact)


def fit_record(
    run: Settings,
    shared: SharedWork,
    batch: TrainedBatch,
    outcome: Outcome,
    trained: Trained,
    notes: list[str],
) -> FitRecord:
    """Build a run's record. `running.fit_result` later adds what only the reported run needs."""
    prepared, optimum, split = batch.prepared, outcome.measurement.optimum, shared.splits[0]
    problem, whole = prepared.problem, shared.whole.data
    curve = batch.judge.curve(batch.reported.params[outcome.lane], optimum)
    through_origin = problem.model.terms is not None and not problem.model.has_intercept
    has_derivative = problem.is_analytic and problem.penalty.is_quadratic
    in_y_units = predicts_y(problem.loss, problem.data.y, problem.count)
    test_metrics, optima = None, None
    if len(split.held_out):
        test_metrics = _metrics(curve, whole.subset(split.held_out), through_origin, in_y_units)
    if run.starts > 1:
        first = outcome.lane - outcome.lane % run.starts
        lanes = slice(first, first + run.starts)
        optima = batch.judge.optima(batch.reported.params[lanes], batch.reported.scores[lanes])
    on_settings = _remarks(run, problem, optimum) + _bound_notes(problem, optimum)
    on_settings += namesake_notes(run, problem.model, whole)
    if found := shared.searched(0):
        on_settings.insert(0, search_note(problem.model, found))
        on_settings += twin_notes(problem.model, found, optimum)
        optima = rival_optima(found, batch.judge, optimum) if run.starts == 1 else optima
    on_settings += _schedule_notes(batch.method.schedule, run.lr)
    return FitRecord(
        verdict=trained.verdict,
        terms=problem.model.names,
        coefficients=np.array(trained.coefficients),
        reference=_reference(problem, optimum, split),
        model=_fitted_model(whole, problem, curve, optimum),
        rows=RowCounts(
            **whole.counts,
            used=len(whole.y),
            train=problem.count,
            test=len(split.held_out),
            outliers=len(split.outliers),
        ),
        outlier_rows=tuple((whole.rows[split.outliers] + 1).tolist()),
        train_metrics=_metrics(curve, problem.data, through_origin, in_y_units),
        test_metrics=test_metrics,
        held_out=trained.held_out,
        hold=trained.hold,
        optima=optima,
        standardized=_standardized(prepared, curve) if run.scaling is Scaling.STANDARD else None,
        condition_number=condition_number(prepared.curvature),
        schedule=batch.method.schedule.name,
        notes=(*whole.notes, *on_settings, *notes),
        join=whole.join,
        settings=as_options(run),
        predicts_y=in_y_units,
        is_checked_by_differences=optimum.is_global and not has_derivative,
    )
