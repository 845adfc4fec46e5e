"""Every option: what it means, and which values it takes. The defaults are in conf/."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

from regjax.errors import InputError

MAX_DEGREE = 50
MAX_TERMS = 1_000
MAX_LEVELS = 100
MAX_RUNS = 200_000
MAX_STEPS = 1_000_000_000
MAX_UNPACKED = 2**30  # bytes, from a compressed file


class Kind(NamedTuple):
    """A set of values. `convert` gives the plain Python form, or raises ValueError or TypeError."""

    says: str
    convert: Callable[[Any], Any]


def is_list(value: Any) -> bool:
    return (
        isinstance(value, Iterable)
        and not isinstance(value, str | Mapping)
        and getattr(value, "ndim", 1) > 0
    )


def _require(ok: bool, value: Any) -> Any:
    if not ok:
        raise ValueError
    return value


def _float(value: Any) -> float:
    return float(_require(not isinstance(value, bool | str) and math.isfinite(value), value))


def number(says: str, allowed: Callable[[float], bool] = lambda _: True) -> Kind:
    return Kind(says, lambda value: _require(allowed(_float(value)), float(value)))


def whole(low: int, high: int) -> Kind:
    def convert(value: Any) -> int:
        return _require(_float(value).is_integer() and low <= value <= high, int(value))

    return Kind(f"a whole number from {low} to {high:,}", convert)


def one_of(*words: Any) -> Kind:
    says = " or ".join(
        str(word).lower() if isinstance(word, bool) else repr(word) for word in words
    )
    return Kind(says, lambda value: words[words.index(value)])


def either(word: str | None, kind: Kind) -> Kind:
    def convert(value: Any) -> Any:
        return value if isinstance(value, str | None) and value == word else kind.convert(value)

    return Kind(kind.says if word is None else f"{kind.says}, or {word}", convert)


def many(kind: Kind) -> Kind:
    """One value or a list of them, as a tuple. Null is the empty tuple."""

    def convert(value: Any) -> tuple[Any, ...]:
        return (
            () if value is None else tuple(map(kind.convert, value if is_list(value) else [value]))
        )

    return Kind(f"{kind.says}, or a list of them", convert)


def _init(value: Any) -> tuple[Any, ...]:
    """Numbers, or (name, numbers) pairs for a dict."""
    if isinstance(value, Mapping):
        return tuple(
            (str(k), NUMBERS.convert(v) if is_list(v) else _float(v)) for k, v in value.items()
        )
    return NUMBERS.convert(value)


def _point(value: Any) -> Any:
    if is_list(value):
        return tuple(map(_point, value))
    return _float(value) if isinstance(value, Real) else str(value)


def _lines(value: Any) -> str:
    text = ":".join(map(str, value)) if is_list(value) else value
    match = re.fullmatch(r"([1-9][0-9]*)?:([1-9][0-9]*)?", text)
    return _require(
        bool(match) and not (match and all(match.groups()) and int(match[1]) > int(match[2])), text
    )


def _marks(value: Any) -> tuple[str, ...]:
    marks = (
        [f"{name}:{mark}" for name, mark in value.items()] if isinstance(value, Mapping) else value
    )
    return many(
        Kind("", lambda text: _require(bool(re.fullmatch(r"(.+:)?[.,]", text)), text))
    ).convert(marks)


POSITIVE = number("a number above 0", lambda v: v > 0)
NOT_NEGATIVE = number("a number, 0 or more", lambda v: v >= 0)
BELOW_ONE = number("a number from 0 to under 1", lambda v: 0 <= v < 1)
NUMBERS = many(number("a finite number"))
FLAG = one_of(True, False)
TEXT = Kind(
    "text", lambda v: str(_require(isinstance(v, str | Integral | os.PathLike) and v != "", v))
)
NAME = Kind(
    "a name or a position", lambda v: int(v) if isinstance(v, Integral) else TEXT.convert(v)
)
FUNCTION = Kind("a function, as module.name", lambda v: _require(callable(v) or "." in v, v))
ANYTHING = Kind("anything", lambda value: value)


class Option(NamedTuple):
    kind: Kind
    help: str


OPTIONS = {
    "data": Option(ANYTHING, "built-in data: synthetic (a noisy cubic) or house"),
    "data.rows": Option(whole(1, 100_000_000), "rows of the synthetic data"),
    "data.noise": Option(NOT_NEGATIVE, "standard deviation of the synthetic noise"),
    "data.seed": Option(whole(0, 2**32), "seed of the synthetic data"),
    "data.path": Option(many(TEXT), "a CSV, text, Excel or Parquet file; a list is joined on data.key"),
    "data.x": Option(many(NAME), "the x column, by name or 0-based position; a list; or all"),
    "data.y": Option(either(None, NAME), "the y column, by name or 0-based position"),
    "data.sheet": Option(many(NAME), "the sheet of a workbook; a list is joined on data.key"),
    "data.key": Option(many(NAME), "the column to join on: one name, or one for each table"),
    "data.log": Option(many(NAME), "columns to take the natural logarithm of; x and y name them too"),
    "data.categorical": Option(many(NAME), "x columns to treat as labels although they hold numbers"),
    "data.missing": Option(either(None, many(Kind("a marker", str))), "markers of a missing value, such as [-200]"),
    "data.decimal": Option(Kind("'.', ',' or COLUMN:MARK", _marks), "the decimal mark, or COLUMN:MARK"),
    "data.encoding": Option(either(None, TEXT), "the text encoding, such as cp1252"),
    "data.separator": Option(either(None, one_of(",", ";", "|", "tab", "space")), "what separates the fields"),
    "data.header": Option(either(None, whole(0, 10**9)), "the line with the column names; 0 for none"),
    "data.lines": Option(either(None, Kind("FROM:TO", _lines)), "FROM:TO, the lines that hold the table"),
    "data.dayfirst": Option(either(None, FLAG), "true if 01/02/2024 is in February, false if in January"),
    "model": Option(ANYTHING, "linear, poly, origin (no intercept) or custom"),
    "model.degree": Option(whole(1, MAX_DEGREE), "the highest power of a polynomial"),
    "model.interactions": Option(FLAG, "add the polynomial's cross terms"),
    "model.function": Option(either(None, FUNCTION), "a custom model: module.function of (params, x)"),
    "loss": Option(ANYTHING, "mse, half_mse, mae, huber, quantile or custom"),
    "loss.delta": Option(POSITIVE, "where the Huber loss turns from square to line, in y's units"),
    "loss.q": Option(number("a number between 0 and 1", lambda v: 0 < v < 1), "the quantile to fit"),
    "loss.function": Option(either(None, FUNCTION), "a custom loss: module.function of (prediction, y)"),
    "l2": Option(NOT_NEGATIVE, "ridge penalty on the coefficients of the standardized features"),
    "optimizer": Option(ANYTHING, "a shipped optimizer, module.factory or a YAML file; lbfgs for custom fits"),
    "optimizers": Option(ANYTHING, "the optimizers to compare: shipped names, module.factory or YAML files"),
    "lr": Option(either("auto", POSITIVE), "the learning rate; auto is 0.1, or 1 with a line search"),
    "schedule": Option(ANYTHING, "how the rate changes: auto, constant, cosine or exponential"),
    "schedule.end": Option(POSITIVE, "the share of lr that an exponential schedule ends at"),
    "steps": Option(whole(0, MAX_STEPS), "the most steps to take; 0 gives the cost at init"),
    "epochs": Option(either(None, whole(0, MAX_STEPS)), "passes over the data, in place of steps"),
    "tol": Option(either("auto", NOT_NEGATIVE), "the gap at which a run stops; 0 runs every step"),
    "target": Option(either(None, POSITIVE), "report when the gap reaches this, and from when it stays"),
    "scaling": Option(one_of("whiten", "standard", "none"), "the training basis: whiten, standard or none"),
    "ddof": Option(whole(0, 1), "standard deviations divide by n - ddof"),
    "init": Option(Kind("a list of finite numbers, or a dict of them", _init), "starting coefficients, in your units"),
    "starts": Option(whole(1, 10_000), "train a custom fit from this many points around init"),
    "batch_size": Option(either(None, whole(1, 10**9)), "rows in a shuffled mini-batch; null is all rows"),
    "seed": Option(whole(0, 2**32), "seed of the split, the folds, the mini-batches and the starts"),
    "seeds": Option(whole(1, 100), "shuffles to try when batches are random"),
    "outliers": Option(one_of("keep", "iqr"), "keep, or iqr to drop training rows outside 1.5 IQR fences"),
    "test_size": Option(BELOW_ONE, "the share of rows to hold out"),
    "folds": Option(whole(0, 1000), "cross-validate in this many folds"),
    "at": Option(many(Kind("a number, a date or a label", _point)), "points to predict at; [[1650,3]] for two x"),
    "diagnostics": Option(FLAG, "write each row's residual, leverage and Cook's distance"),
    "run": Option(either(None, TEXT), "the folder of a saved run"),
    "percentiles": Option(many(number("a number from 0 to 100", lambda v: 0 <= v <= 100)), "percentiles to give"),
    "rank_of": Option(NUMBERS, "values to give the percentile rank of"),
    "out": Option(either(None, TEXT), "the folder for the results; null is a new one under outputs/"),
    "plots": Option(FLAG, "draw the figures"),
}  # fmt: skip

_RATES = dict.fromkeys(("momentum", "b1", "b2", "decay"), BELOW_ONE)
_SIZES = dict.fromkeys(("eps", "weight_decay", "initial_accumulator_value"), NOT_NEGATIVE)
_OPTIMIZER_SETTINGS = {**_RATES, **_SIZES, "memory_size": whole(1, 1000), "nesterov": FLAG}

_READING = [
    f"data.{key}"
    for key in [
        "path",
        "sheet",
        "key",
        "missing",
        "decimal",
        "encoding",
        "separator",
        "header",
        "lines",
        "dayfirst",
    ]
]
_DATA = [key for key in OPTIONS if key.partition(".")[0] == "data"]
_TRAIN = [
    key for key in OPTIONS if key not in ("optimizers", "seeds", "run", "percentiles", "rank_of")
]
_NOT_COMPARED = ("optimizer", "tol", "starts", "folds", "at", "diagnostics")
COMMANDS = {
    "train": _TRAIN,
    "compare": ["optimizers", "seeds", *(key for key in _TRAIN if key not in _NOT_COMPARED)],
    "predict": ["run", "at", "data.x", *_READING, "model.function", "out", "plots"],
    "describe": [
        *(key for key in _DATA if key != "data.categorical"),
        "percentiles",
        "rank_of",
        "ddof",
        "out",
        "plots",
    ],
}
GROUPS = ("data", "model", "loss", "optimizer", "schedule")
LIST_KEYS = (
    "init",
    "at",
    *(f"data.{key}" for key in ["path", "x", "sheet", "key", "log", "categorical", "missing"]),
)


def checked(key: str, value: Any) -> Any:
    """The value in plain Python form, or an error that says what the key takes."""
    kind = (
        OPTIONS[key].kind
        if key in OPTIONS
        else _OPTIMIZER_SETTINGS.get(key.partition(".")[2], ANYTHING)
    )
    try:
        return kind.convert(value)
    except (ValueError, TypeError, OverflowError):
        several = (is_list(value) and key not in LIST_KEYS) or str(value).startswith("log:")
        hint = " To try several values, use -m or regjax.sweep." if several else ""
        raise InputError(f"{key} must be {kind.says}, not {str(value)[:60]}.{hint}") from None
