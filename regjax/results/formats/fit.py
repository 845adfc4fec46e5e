"""The layout of result.json: where its documented keys differ from a `FitRecord`'s fields.

A field that is not named here is saved under its own name.
"""

from dataclasses import fields

from regjax.inference.uncertainty import ErrorKind, Errors, Uncertainty
from regjax.records.fit import FitRecord, Metrics, Reference
from regjax.results.formats.conversion import Layout, from_json, to_json
from regjax.results.formats.json_file import Json
from regjax.results.formats.model import ModelFunction, model_from_json, model_to_json

_FIT = Layout(
    inlined="verdict",
    moved={
        "exact": "reference",
        "loo_loss": "held_out.loo.mean",
        "loo_se": "held_out.loo.stderr",
        "cv_loss": "held_out.cv.mean",
        "cv_se": "held_out.cv.stderr",
        "test_loss": "held_out.test",
        "first_hit": "hold.first_hit",
        "settled_step": "hold.settled_step",
        "checked_by_differences": "is_checked_by_differences",
    },
    optional={
        "reported_step": None,
        "apart": None,
        "test_loss": None,
        "optima": None,
        "standardized": None,
        "first_steps": (),
        "predicts_y": True,
        "checked_by_differences": False,
    },
    required=("failed_checks", "cause", "advice", "remedy", "command", "versions"),
    skipped=("train_metrics", "test_metrics"),
)
_METRICS = Layout(optional={"r2_uncentred": None})
_REFERENCE = Layout(
    moved={"local": "is_local", "unique": "is_unique", "no_stderr": "no_uncertainty"},
    optional={"unique": None, "on_bounds": {}, "no_stderr": None},
    skipped=("uncertainty",),
)
_UNCERTAINTY = Layout(
    moved={
        "errors": "trusted",
        "chi2": "chi_square.value",
        "reduced_chi2": "chi_square.reduced",
        "chi2_p": "chi_square.p",
        "autocorrelation": "serial.correlation",
        "autocorrelation_p": "serial.p",
        "lags": "serial.lags",
    },
    optional={"draws": None},
    required=("errors", "level"),
    skipped=("errors",),
)

# What each kind of errors puts before the keys `stderr`, `t`, `p` and `interval`.
_PREFIXES = {
    ErrorKind.CLASSICAL: "",
    ErrorKind.HC3: "robust_",
    ErrorKind.NEWEY_WEST: "newey_west_",
    ErrorKind.BOOTSTRAP: "bootstrap_",
}
# The keys that only a least-squares fit has.
_LEAST_SQUARES_KEYS = ("sigma", "t95", "uneven_p", "uneven", "adjusted_r2", "along", "aic", "bic")
# The keys of the test for serial correlation, which are null if no order was tested.
_SERIAL_KEYS = ("autocorrelation", "autocorrelation_p", "lags")


def fit_to_json(record: FitRecord) -> Json:
    train, test = record.train_metrics, record.test_metrics
    return to_json(
        record,
        _FIT,
        exact=reference_to_json(record.reference),
        model=model_to_json(record.model),
        metrics={"train": to_json(train, _METRICS), "test": test and to_json(test, _METRICS)},
    )


def fit_from_json(saved: Json, function: ModelFunction | None = None) -> FitRecord:
    """Build a fit's record. `function` is a user's own model, which no file holds."""
    train, test = saved["metrics"]["train"], saved["metrics"]["test"]
    return from_json(
        saved,
        FitRecord,
        _FIT,
        reference=_reference_from_json(saved["exact"]),
        model=model_from_json(saved["model"], function),
        train_metrics=from_json(train, Metrics, _METRICS),
        test_metrics=test and from_json(test, Metrics, _METRICS),
    )


def reference_to_json(reference: Reference) -> Json:
    """Return the object under `exact`, which holds the optimum and its uncertainty together."""
    saved = to_json(reference, _REFERENCE)
    if reference.uncertainty is None:
        return saved | {"stderr": None}
    return saved | _uncertainty_to_json(reference.uncertainty)


def _reference_from_json(saved: Json) -> Reference:
    uncertainty = _uncertainty_from_json(saved) if saved["stderr"] else None
    return from_json(saved, Reference, _REFERENCE, uncertainty=uncertainty)


def _uncertainty_to_json(uncertainty: Uncertainty) -> Json:
    saved = to_json(uncertainty, _UNCERTAINTY)
    for kind, errors in uncertainty.errors.items():
        saved |= {_PREFIXES[kind] + key: values for key, values in to_json(errors).items()}
    if ErrorKind.CLASSICAL in uncertainty.errors:
        return saved | {key: saved.get(key) for key in _SERIAL_KEYS}
    # Without classical errors, the bootstrap's also stand under the keys that have no prefix.
    saved |= to_json(uncertainty.errors[uncertainty.trusted])
    return {key: value for key, value in saved.items() if key not in _LEAST_SQUARES_KEYS}


def _uncertainty_from_json(saved: Json) -> Uncertainty:
    errors = {
        kind: {each.name: saved[prefix + each.name] for each in fields(Errors)}
        for kind, prefix in _PREFIXES.items()
        if f"{prefix}t" in saved
    }
    if "sigma" not in saved:  # not least squares, so the keys without a prefix are copies
        del errors[ErrorKind.CLASSICAL]
    if not saved.get("lags"):
        saved = {key: value for key, value in saved.items() if key not in _SERIAL_KEYS}
    return from_json(saved, Uncertainty, _UNCERTAINTY, errors=errors)
