"""A fit to JSON and back."""

from collections.abc import Callable
from dataclasses import fields, replace

import numpy as np

from regjax.config.groups import plain
from regjax.data.kinds import Kind
from regjax.data.variables import Variable
from regjax.data.weights import Weighting
from regjax.inference.serial import Along, Autocorrelation
from regjax.inference.uncertainty import ChiSquare, ErrorKind, Errors, Uncertainty
from regjax.models.basis import FittedBasis
from regjax.models.curve import Curve
from regjax.models.formula_function import FormulaFunction
from regjax.models.newton import NewtonBasis
from regjax.models.parameters import Fixed, Shapes
from regjax.numerics.arrays import Floats
from regjax.records.fit import (
    Estimate,
    FirstStep,
    FitRecord,
    FittedModel,
    HeldOut,
    Hold,
    LocalOptimum,
    Metrics,
    Reference,
    RowCounts,
    Standardized,
    Verdict,
)
from regjax.results.formats.json_file import (
    Json,
    array_from_json,
    join_from_json,
    number_from_json,
    numbers_from_json,
)
from regjax.status import Cause, Check, Status

_PREFIXES = {
    ErrorKind.CLASSICAL: "",
    ErrorKind.HC3: "robust_",
    ErrorKind.NEWEY_WEST: "newey_west_",
    ErrorKind.BOOTSTRAP: "bootstrap_",
}
_OF_LEAST_SQUARES = ("sigma", "t95", "uneven_p", "uneven", "adjusted_r2", "aic", "bic")
_OF_CHI_SQUARE = ("chi2", "reduced_chi2", "chi2_p")
_OF_SERIAL = ("autocorrelation", "autocorrelation_p", "lags")


def _uncertainty_to_json(uncertainty: Uncertainty) -> Json:
    """Without classical errors, the bootstrap's stand under the plain keys too."""
    errors = uncertainty.errors
    saved: Json = {"dof": uncertainty.dof, "level": uncertainty.level}
    saved["errors"] = uncertainty.trusted
    saved |= vars(errors.get(ErrorKind.CLASSICAL) or errors[uncertainty.trusted])
    for kind, each in errors.items():
        saved |= {_PREFIXES[kind] + name: values for name, values in vars(each).items()}
    if ErrorKind.CLASSICAL in errors:
        saved |= {name: getattr(uncertainty, name) for name in _OF_LEAST_SQUARES}
        saved |= dict.fromkeys(_OF_SERIAL) | {"along": uncertainty.along}
    if uncertainty.draws:
        saved["draws"] = uncertainty.draws
    saved |= zip(_OF_CHI_SQUARE, uncertainty.chi_square or ())
    saved |= zip(_OF_SERIAL, uncertainty.serial or ())
    return saved


def reference_to_json(reference: Reference) -> Json:
    saved: Json = {
        "coefficients": reference.coefficients,
        "loss": reference.loss,
        "local": reference.is_local,
    }
    if reference.is_unique is not None:
        saved["unique"] = reference.is_unique
    if reference.on_bounds:
        saved["on_bounds"] = dict(reference.on_bounds)
    if reference.uncertainty is None:
        return plain(saved | {"stderr": None, "no_stderr": reference.no_uncertainty})
    return plain(saved | _uncertainty_to_json(reference.uncertainty))


def _uncertainty_from_json(saved: Json) -> Uncertainty:
    def errors(prefix: str) -> Errors:
        return Errors(*(array_from_json(saved[prefix + field.name]) for field in fields(Errors)))

    kinds = {kind: errors(start) for kind, start in _PREFIXES.items() if f"{start}t" in saved}
    trusted = ErrorKind(saved["errors"])
    found = Uncertainty(saved["dof"], kinds, trusted, saved["level"], saved.get("draws"))
    if "sigma" not in saved:
        return replace(found, errors={trusted: kinds[trusted]})
    chi_square = serial = None
    if "chi2" in saved:
        chi_square = ChiSquare(*(number_from_json(saved[key]) for key in _OF_CHI_SQUARE))
    if saved.get("lags"):
        serial = Autocorrelation(*(saved[key] for key in _OF_SERIAL))
    own: Json = {name: saved.get(name) for name in _OF_LEAST_SQUARES}
    own |= {name: number_from_json(saved[name]) for name in ("sigma", "t95", "uneven_p")}
    along = Along(saved["along"]) if saved.get("along") else None
    return replace(found, chi_square=chi_square, serial=serial, along=along, **own)


def _reference_from_json(saved: Json) -> Reference:
    return Reference(
        coefficients=array_from_json(saved["coefficients"]),
        loss=number_from_json(saved["loss"]),
        is_local=saved["local"],
        uncertainty=_uncertainty_from_json(saved) if saved["stderr"] else None,
        no_uncertainty=saved.get("no_stderr"),
        is_unique=saved.get("unique"),
        on_bounds=saved.get("on_bounds", {}),
    )


def _metrics_to_json(metrics: Metrics) -> Json:
    return {name: value for name, value in vars(metrics).items() if value is not None}


def _held_out_to_json(held_out: HeldOut) -> Json:
    saved: Json = {}
    for name, estimate in (("loo", held_out.loo), ("cv", held_out.cv)):
        if estimate is not None:
            saved |= {f"{name}_loss": estimate.mean, f"{name}_se": estimate.stderr}
    if held_out.test is not None:
        saved["test_loss"] = held_out.test
    return saved


def _held_out_from_json(saved: Json) -> HeldOut:
    def estimate(name: str) -> Estimate | None:
        if f"{name}_loss" not in saved:
            return None
        return Estimate(
            number_from_json(saved[f"{name}_loss"]), number_from_json(saved[f"{name}_se"])
        )

    test = number_from_json(saved["test_loss"]) if "test_loss" in saved else None
    return HeldOut(estimate("loo"), estimate("cv"), test)


def model_to_json(model: FittedModel) -> Json:
    curve = {name: value for name, value in vars(model.curve).items() if name != "function"}
    curve["shapes"] = model.curve.shapes.sizes
    if fixed := model.curve.shapes.fixed:
        curve["fixed"] = [each._asdict() for each in fixed]
    if model.curve.formula:
        curve["formula"] = model.curve.formula
    if source := model.curve.source:
        own = {name: value for name, value in vars(source).items() if name != "function"}
        curve["basis"] = vars(model.curve.basis) | {"source": own}
    return vars(model) | {"curve": curve}


def _source_from_json(saved: Json) -> FittedBasis:
    return replace(
        FittedBasis(**saved),
        indicators=tuple(saved["indicators"]),
        shapes=tuple((key, tuple(shape)) for key, shape in saved["shapes"]),
        learned=array_from_json(saved["learned"]),
    )


def _curve_from_json(saved: Json, function: Callable[..., object] | None) -> Curve:
    def optional(key: str) -> Floats | None:
        return None if saved.get(key) is None else array_from_json(saved[key])

    basis, bounds = None, optional("bounds")
    if bounds is not None:  # JSON has null for an infinity
        bounds = np.where(np.isnan(bounds), [[-np.inf], [np.inf]], bounds)
    if saved["basis"]:
        terms = tuple(map(tuple, saved["basis"]["terms"]))
        source = saved["basis"].get("source")
        basis = NewtonBasis(
            terms,
            array_from_json(saved["basis"]["nodes"]),
            array_from_json(saved["basis"]["scales"]),
            _source_from_json(source) if source else None,
        )
    if "formula" in saved:
        function = FormulaFunction(**saved["formula"])
    return Curve(
        weights=array_from_json(saved["weights"]),
        exact=array_from_json(saved["exact"]),
        level=float(saved["level"]),
        basis=basis,
        root=optional("root"),
        shapes=Shapes(
            sizes=tuple((key, size) for key, size in saved["shapes"]),
            fixed=tuple(Fixed(**each) for each in saved.get("fixed", ())),
        ),
        error_root=optional("error_root"),
        draws=optional("draws"),
        bounds=bounds,
    ).with_function(function)


def _variable_from_json(saved: Json) -> Variable:
    return replace(Variable(**saved), kind=Kind(saved["kind"]), levels=tuple(saved["levels"]))


def _weighting_from_json(saved: Json) -> Weighting:
    return replace(Weighting(**saved), knots=tuple(saved["knots"]), sizes=tuple(saved["sizes"]))


def model_from_json(saved: Json, function: Callable[..., object] | None) -> FittedModel:
    return FittedModel(
        inputs=tuple(map(_variable_from_json, saved["inputs"])),
        target=_variable_from_json(saved["target"]),
        low=array_from_json(saved["low"]),
        high=array_from_json(saved["high"]),
        curve=_curve_from_json(saved["curve"], function),
        weighting=_weighting_from_json(saved["weighting"]) if saved.get("weighting") else None,
        has_classical_predictions=saved.get("has_classical_predictions", False),
    )


def _verdict_from_json(saved: Json) -> Verdict:
    return Verdict(
        status=Status(saved["status"]),
        steps=saved["steps"],
        loss=number_from_json(saved["loss"]),
        gap=number_from_json(saved["gap"]),
        threshold=number_from_json(saved["threshold"]),
        gradient_error=number_from_json(saved["gradient_error"]),
        failed_checks=tuple(map(Check, saved["failed_checks"])),
        cause=Cause(saved["cause"]) if saved["cause"] else None,
        reported_step=saved.get("reported_step"),
        advice=tuple(saved["advice"]),
        remedy=saved["remedy"],
        apart=number_from_json(saved["apart"]) if "apart" in saved else None,
    )


def _optional_keys(record: FitRecord) -> Json:
    """The keys that result.json has only where they apply."""
    saved = _held_out_to_json(record.held_out)
    if record.hold is not None:
        saved |= {"first_hit": record.hold.first_hit, "settled_step": record.hold.settled_step}
    if record.optima is not None:
        saved["optima"] = record.optima
    if not record.predicts_y:
        saved["predicts_y"] = False
    if record.is_checked_by_differences:
        saved["checked_by_differences"] = True
    if record.first_steps:
        saved["first_steps"] = record.first_steps
    if record.verdict.apart is not None:
        saved["apart"] = record.verdict.apart
    if record.verdict.reported_step is not None:
        saved["reported_step"] = record.verdict.reported_step
    return saved


def fit_to_json(record: FitRecord) -> Json:
    verdict = record.verdict
    saved = {
        "status": str(verdict.status),
        "steps": verdict.steps,
        "loss": verdict.loss,
        "gap": verdict.gap,
        "threshold": verdict.threshold,
        "terms": record.terms,
        "coefficients": record.coefficients,
        "exact": reference_to_json(record.reference),
        "gradient_error": verdict.gradient_error,
        "failed_checks": [str(check) for check in verdict.failed_checks],
        "rows": record.rows,
        "metrics": {
            "train": _metrics_to_json(record.train_metrics),
            "test": _metrics_to_json(record.test_metrics) if record.test_metrics else None,
        },
        "cause": str(verdict.cause) if verdict.cause else None,
        "advice": verdict.advice,
        "remedy": verdict.remedy,
        **_optional_keys(record),
        "condition_number": record.condition_number,
        "schedule": record.schedule,
        "outlier_rows": record.outlier_rows,
        "notes": record.notes,
        "join": record.join,
        "settings": record.settings,
        "model": model_to_json(record.model),
    }
    if record.standardized is not None:
        saved["standardized"] = record.standardized
    return plain(saved | {"command": record.command, "versions": record.versions})


def fit_from_json(saved: Json, function: Callable[..., object] | None = None) -> FitRecord:
    """`function` is a user's model, which no file holds."""
    hold = optima = standardized = None
    if "first_hit" in saved:
        hold = Hold(saved["first_hit"], saved["settled_step"], evaluations=None)
    if "optima" in saved:
        optima = tuple(
            LocalOptimum(
                number_from_json(each["loss"]),
                each["starts"],
                array_from_json(each["coefficients"]),
            )
            for each in saved["optima"]
        )
    if "standardized" in saved:
        both = saved["standardized"]
        standardized = Standardized(
            array_from_json(both["coefficients"]), array_from_json(both["exact"])
        )
    metrics = saved["metrics"]
    return FitRecord(
        verdict=_verdict_from_json(saved),
        terms=tuple(saved["terms"]),
        coefficients=array_from_json(saved["coefficients"]),
        reference=_reference_from_json(saved["exact"]),
        model=model_from_json(saved["model"], function),
        rows=RowCounts(**saved["rows"]),
        outlier_rows=tuple(saved["outlier_rows"]),
        train_metrics=Metrics(**numbers_from_json(metrics["train"])),
        test_metrics=Metrics(**numbers_from_json(metrics["test"])) if metrics["test"] else None,
        held_out=_held_out_from_json(saved),
        hold=hold,
        optima=optima,
        standardized=standardized,
        condition_number=saved["condition_number"],
        schedule=saved["schedule"],
        notes=tuple(saved["notes"]),
        join=join_from_json(saved["join"]),
        settings=saved["settings"],
        command=saved["command"],
        versions=saved["versions"],
        predicts_y=saved.get("predicts_y", True),
        is_checked_by_differences=saved.get("checked_by_differences", False),
        first_steps=tuple(
            FirstStep(
                number_from_json(each["loss"]),
                array_from_json(each["coefficients"]),
                array_from_json(each["gradient"]),
            )
            for each in saved.get("first_steps", ())
        ),
    )
