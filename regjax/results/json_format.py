"""Records to JSON and back.

A result's file is strict JSON in a documented layout. A number that is not finite is null there,
and comes back as NaN. A sweep's parts are private, so they mirror the types and lose nothing.
"""

import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from math import inf, nan
from pathlib import Path
from typing import Any

import numpy as np

from regjax.arrays import Floats
from regjax.config.groups import plain
from regjax.data.join_report import JoinReport, Match, Moments, Shift
from regjax.data.kinds import Kind
from regjax.data.statistics import STATISTICS, ColumnSummary
from regjax.data.variables import Variable
from regjax.data.weights import Weighting
from regjax.errors import InputError
from regjax.exact.inference import ChiSquare, ErrorKind, Errors, Uncertainty
from regjax.exact.serial import Autocorrelation
from regjax.models.basis import Basis
from regjax.models.curve import Curve
from regjax.models.formula import FormulaFunction
from regjax.models.parameters import Fixed, Shapes
from regjax.records import (
    ConvergenceRate,
    Estimate,
    FirstStep,
    FitRecord,
    FittedModel,
    HeldOut,
    Hold,
    LocalOptimum,
    Metrics,
    RankingEntry,
    RankingRecord,
    Reference,
    RowCounts,
    RunFacts,
    RunResult,
    RunRow,
    RunTable,
    Standardized,
    SuiteLine,
    SuiteProblem,
    SuiteRecord,
    SummaryRecord,
    SweepRecord,
    Verdict,
)
from regjax.results import files
from regjax.results.migrations import FORMAT, migrate
from regjax.status import Cause, Check, Status

Json = dict[str, Any]


def _number(saved: float | None) -> float:
    return nan if saved is None else saved


def _numbers(saved: Json) -> dict[str, float]:
    return {key: _number(value) for key, value in saved.items()}


def _array(saved: Sequence[object]) -> Floats:
    return np.array(saved, float)


# Files


def _checksum(record: Json) -> int:
    return zlib.crc32(json.dumps(record.get("model"), sort_keys=True).encode())


def write_record(path: Path, record: Json) -> None:
    """Strict JSON, a key a line. A checksum guards the part that predictions are made from."""
    record = {"format": FORMAT, **record, "checksum": _checksum(record)}
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in record.items()
    )
    files.write(path, "{\n" + ",\n".join(lines) + "\n}\n")


def read_record(path: Path) -> Json:
    """What the file holds, in the present format."""
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise InputError(
                f"{path} has format {record['format']}, from a newer regjax than this one. "
                "Upgrade regjax."
            )
        if record.pop("checksum") != _checksum(record):
            raise ValueError("its model does not match its checksum")
        migrate(record)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise files.damaged(path, error) from None
    return record


# A fit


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
        return Errors(*(_array(saved[prefix + field.name]) for field in fields(Errors)))

    kinds = {kind: errors(start) for kind, start in _PREFIXES.items() if f"{start}t" in saved}
    trusted = ErrorKind(saved["errors"])
    found = Uncertainty(saved["dof"], kinds, trusted, saved["level"], saved.get("draws"))
    if "sigma" not in saved:
        return replace(found, errors={trusted: kinds[trusted]})
    chi_square = serial = None
    if "chi2" in saved:
        chi_square = ChiSquare(*(_number(saved[key]) for key in _OF_CHI_SQUARE))
    if "lags" in saved:
        serial = Autocorrelation(*(saved[key] for key in _OF_SERIAL))
    own: Json = {name: saved.get(name) for name in _OF_LEAST_SQUARES}
    own |= {name: _number(saved[name]) for name in ("sigma", "t95", "uneven_p")}
    return replace(found, chi_square=chi_square, serial=serial, **own)


def _reference_from_json(saved: Json) -> Reference:
    return Reference(
        coefficients=_array(saved["coefficients"]),
        loss=_number(saved["loss"]),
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
        return Estimate(_number(saved[f"{name}_loss"]), _number(saved[f"{name}_se"]))

    test = _number(saved["test_loss"]) if "test_loss" in saved else None
    return HeldOut(estimate("loo"), estimate("cv"), test)


def model_to_json(model: FittedModel) -> Json:
    curve = {name: value for name, value in vars(model.curve).items() if name != "function"}
    curve["shapes"] = model.curve.shapes.sizes
    if fixed := model.curve.shapes.fixed:
        curve["fixed"] = [each._asdict() for each in fixed]
    if model.curve.formula:
        curve["formula"] = model.curve.formula
    return vars(model) | {"curve": curve}


def _curve_from_json(saved: Json, function: Callable[..., object] | None) -> Curve:
    basis = None
    if saved["basis"]:
        terms = tuple(map(tuple, saved["basis"]["terms"]))
        basis = Basis(terms, _array(saved["basis"]["nodes"]), _array(saved["basis"]["scales"]))
    if "formula" in saved:
        function = FormulaFunction(**saved["formula"])
    return Curve(
        weights=_array(saved["weights"]),
        exact=_array(saved["exact"]),
        level=float(saved["level"]),
        basis=basis,
        root=None if saved["root"] is None else _array(saved["root"]),
        shapes=Shapes(
            sizes=tuple((key, size) for key, size in saved["shapes"]),
            fixed=tuple(Fixed(**each) for each in saved.get("fixed", ())),
        ),
        function=function,
        error_root=None if saved.get("error_root") is None else _array(saved["error_root"]),
    )


def _variable_from_json(saved: Json) -> Variable:
    return replace(Variable(**saved), kind=Kind(saved["kind"]), levels=tuple(saved["levels"]))


def _weighting_from_json(saved: Json) -> Weighting:
    return replace(Weighting(**saved), knots=tuple(saved["knots"]), sizes=tuple(saved["sizes"]))


def model_from_json(saved: Json, function: Callable[..., object] | None) -> FittedModel:
    return FittedModel(
        inputs=tuple(map(_variable_from_json, saved["inputs"])),
        target=_variable_from_json(saved["target"]),
        low=_array(saved["low"]),
        high=_array(saved["high"]),
        curve=_curve_from_json(saved["curve"], function),
        weighting=_weighting_from_json(saved["weighting"]) if saved.get("weighting") else None,
    )


def join_from_json(saved: Json | None) -> JoinReport | None:
    if saved is None:
        return None
    shifts = (
        Shift(
            each["column"], Moments(**_numbers(each["before"])), Moments(**_numbers(each["after"]))
        )
        for each in saved["columns"]
    )
    return JoinReport(tuple(Match(**table) for table in saved["tables"]), tuple(shifts))


def _verdict_from_json(saved: Json) -> Verdict:
    return Verdict(
        status=Status(saved["status"]),
        steps=saved["steps"],
        loss=_number(saved["loss"]),
        gap=_number(saved["gap"]),
        threshold=_number(saved["threshold"]),
        gradient_error=_number(saved["gradient_error"]),
        failed_checks=tuple(map(Check, saved["failed_checks"])),
        cause=Cause(saved["cause"]) if saved["cause"] else None,
        reported_step=saved.get("reported_step"),
        advice=tuple(saved["advice"]),
        remedy=saved["remedy"],
        apart=_number(saved["apart"]) if "apart" in saved else None,
    )


def _optional_keys(record: FitRecord) -> Json:
    """The keys that result.json has only where they apply."""
    saved = _held_out_to_json(record.held_out)
    if record.hold is not None:
        saved |= {"first_hit": record.hold.first_hit, "settled_step": record.hold.settled_step}
    if record.optima is not None:
        saved["optima"] = record.optima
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
            LocalOptimum(_number(each["loss"]), each["starts"], _array(each["coefficients"]))
            for each in saved["optima"]
        )
    if "standardized" in saved:
        both = saved["standardized"]
        standardized = Standardized(_array(both["coefficients"]), _array(both["exact"]))
    metrics = saved["metrics"]
    return FitRecord(
        verdict=_verdict_from_json(saved),
        terms=tuple(saved["terms"]),
        coefficients=_array(saved["coefficients"]),
        reference=_reference_from_json(saved["exact"]),
        model=model_from_json(saved["model"], function),
        rows=RowCounts(**saved["rows"]),
        outlier_rows=tuple(saved["outlier_rows"]),
        train_metrics=Metrics(**_numbers(metrics["train"])),
        test_metrics=Metrics(**_numbers(metrics["test"])) if metrics["test"] else None,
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
        first_steps=tuple(
            FirstStep(_number(each["loss"]), _array(each["coefficients"]), _array(each["gradient"]))
            for each in saved.get("first_steps", ())
        ),
    )


# A sweep and a comparison


def _column_to_json(name: str, values: Sequence[Any]) -> Sequence[object]:
    if RunRow.__annotations__[name] is float:
        return [float(value) if -inf < value < inf else None for value in values]
    if name in ("status", "cause"):
        return [None if value is None else str(value) for value in values]
    if name == "failed_checks":
        return [[str(check) for check in checks] for checks in values]
    return [plain(value) for value in values]


def _table_to_json(table: RunTable) -> list[Json]:
    """A column at a time, so that its type is looked at once and not in each of many rows."""
    by_field = dict(zip(RunRow._fields, zip(*table.rows)))
    columns = [_column_to_json(name, by_field[name]) for name in table.columns]
    rows = [dict(label) for label in by_field["label"]]
    for row, cells in zip(rows, zip(*columns)):
        row.update(zip(table.columns, cells))
    return rows


def _table_from_json(saved: list[Json]) -> RunTable:
    columns = tuple(key for key in saved[0] if key in RunRow._fields and key != "label")
    swept = [key for key in saved[0] if key not in columns]

    def row(each: Json) -> RunRow:
        cells = {name: each[name] for name in columns if each[name] is not None}
        cells["status"] = Status(each["status"])
        cells["failed_checks"] = tuple(map(Check, cells.get("failed_checks", ())))
        return RunRow({key: each[key] for key in swept}, **cells)

    return RunTable(columns, [row(each) for each in saved])


def sweep_to_json(record: SweepRecord) -> Json:
    return {
        "swept": list(record.swept),
        "keys": list(record.swept.values()),
        "leaders": plain(record.leaders),
        "notes": list(record.notes),
        "command": record.command,
        "versions": dict(record.versions),
        "settings": plain(record.settings),
        "table": _table_to_json(record.table),
        "facts": [facts._asdict() for facts in record.facts],
    }


def sweep_from_json(saved: Json) -> SweepRecord:
    return SweepRecord(
        swept=dict(zip(saved["swept"], saved["keys"], strict=True)),
        leaders=saved["leaders"],
        notes=tuple(saved["notes"]),
        table=_table_from_json(saved["table"]),
        facts=[RunFacts(**facts) for facts in saved["facts"]],
        settings=saved["settings"],
        command=saved["command"],
        versions=saved["versions"],
    )


_SINCE_FORMAT_2 = (
    "evaluations_min",
    "evaluations_max",
    "spread",
    "miss",
    "leaves_again",
    "tied_with",
    "same_as",
)


def entry_to_json(entry: RankingEntry) -> Json:
    own = {name: value for name, value in vars(entry).items() if name not in ("tuned", "command")}
    return plain({**own, **entry.tuned, "command": entry.command})


def _entry_from_json(saved: Json, tuned: Sequence[str]) -> RankingEntry:
    own = {name: value for name, value in saved.items() if name not in tuned}
    own["tied_with"] = tuple(own.get("tied_with", ()))
    own["final_gap"] = _number(own["final_gap"])
    return RankingEntry(**own, tuned={key: saved[key] for key in tuned})


def _theory_from_json(saved: Json | None) -> dict[str, ConvergenceRate] | None:
    if saved is None:
        return None
    return {method: ConvergenceRate(**rate) for method, rate in saved.items()}


def ranking_to_json(record: RankingRecord) -> Json:
    table = [entry_to_json(entry) for entry in record.entries]
    if record.is_held_to_the_end:
        table = [{key: row[key] for key in row if key not in _SINCE_FORMAT_2} for row in table]
    return {
        "target": record.target,
        "steps": record.steps,
        "seeds": record.seeds,
        "tuned": list(record.tuned),
        "theory": plain(record.theory),
        "command": record.command,
        "versions": dict(record.versions),
        "settings": plain(record.settings),
        "table": table,
        "runs": _table_to_json(record.runs),
        "is_held_to_the_end": record.is_held_to_the_end,
    }


def ranking_from_json(saved: Json) -> RankingRecord:
    return RankingRecord(
        target=saved["target"],
        steps=saved["steps"],
        seeds=saved["seeds"],
        tuned=tuple(saved["tuned"]),
        theory=_theory_from_json(saved["theory"]),
        is_held_to_the_end=saved["is_held_to_the_end"],
        entries=tuple(_entry_from_json(entry, saved["tuned"]) for entry in saved["table"]),
        runs=_table_from_json(saved["runs"]),
        settings=saved["settings"],
        command=saved["command"],
        versions=saved["versions"],
    )


# A suite


def problem_to_json(problem: SuiteProblem) -> Json:
    tuned = list(problem.entries[0].tuned) if problem.entries else []
    entries = [entry_to_json(entry) for entry in problem.entries]
    return plain(replace(problem, entries=())) | {"entries": entries, "tuned": tuned}


def problem_from_json(saved: Json) -> SuiteProblem:
    return SuiteProblem(
        label=saved["label"],
        entries=tuple(_entry_from_json(entry, saved["tuned"]) for entry in saved["entries"]),
        target=saved["target"],
        steps=saved["steps"],
        condition=saved["condition"],
        theory=_theory_from_json(saved["theory"]),
        failed_checks=tuple(map(Check, saved["failed_checks"])),
        notes=tuple(saved["notes"]),
        refusal=saved["refusal"],
    )


def suite_to_json(record: SuiteRecord) -> Json:
    problems = [problem_to_json(problem) for problem in record.problems]
    return plain(replace(record, problems=())) | {"problems": problems}


def suite_from_json(saved: Json) -> SuiteRecord:
    return SuiteRecord(
        swept=tuple(saved["swept"]),
        seeds=saved["seeds"],
        lines=tuple(SuiteLine(**line) for line in saved["lines"]),
        problems=tuple(map(problem_from_json, saved["problems"])),
        settings=saved["settings"],
        command=saved["command"],
        versions=saved["versions"],
    )


# A summary


def summary_to_json(record: SummaryRecord) -> Json:
    saved = {
        "rows": record.rows,
        "ddof": record.ddof,
        "table": [{"column": column.name, **column.statistics()} for column in record.columns],
        "correlations": record.correlations,
        "join": record.join,
        "notes": record.notes,
        "command": record.command,
        "versions": record.versions,
        "settings": record.settings,
    }
    return plain(saved)


def _column_summary_from_json(saved: Json) -> ColumnSummary:
    def starting_with(prefix: str) -> dict[str, float]:
        return _numbers({key: value for key, value in saved.items() if key.startswith(prefix)})

    statistics: Json = {name: _number(saved[name]) for name in STATISTICS}
    return ColumnSummary(
        name=saved["column"],
        percentiles=starting_with("p"),
        ranks=starting_with("rank_of_"),
        **statistics,
    )


def summary_from_json(saved: Json) -> SummaryRecord:
    return SummaryRecord(
        rows=saved["rows"],
        ddof=saved["ddof"],
        columns=tuple(map(_column_summary_from_json, saved["table"])),
        correlations=_array(saved["correlations"]),
        join=join_from_json(saved["join"]),
        notes=tuple(saved["notes"]),
        settings=saved["settings"],
        command=saved["command"],
        versions=saved["versions"],
    )


# A sweep's parts. Only these need msgspec, so a single fit never waits for its import.


def _without_function(result: RunResult) -> RunResult:
    if result.trained is None or result.trained.record is None:
        return result
    record = result.trained.record
    model = replace(record.model, curve=replace(record.model.curve, function=None))
    return replace(result, trained=replace(result.trained, record=replace(record, model=model)))


def _encode_numpy(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "shape": value.shape, "values": value.ravel().tolist()}
    raise TypeError(f"A part cannot hold a {type(value).__name__}.")


def _decode_numpy(kind: object, saved: Any) -> object:
    if kind is object or saved is None:  # an option's value, or the function that was left out
        return saved
    return np.array(saved["values"], saved["dtype"]).reshape(saved["shape"])


def run_results_to_json(results: list[RunResult]) -> list[Json]:
    """With NaN and infinities, which Python's json module writes and reads."""
    import msgspec

    return msgspec.to_builtins(list(map(_without_function, results)), enc_hook=_encode_numpy)


def run_results_from_json(saved: list[Json]) -> list[RunResult]:
    import msgspec

    try:
        return msgspec.convert(saved, list[RunResult], strict=False, dec_hook=_decode_numpy)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
