"""Declares every option: which values it takes, what it means, and which commands have it.

To add one, declare it in OPTIONS and give its default in conf/. If it decides a run, also give it
a typed field in `Settings` or `Source`. A test fails until the three agree.
"""

from enum import StrEnum
from typing import Any, NamedTuple

from regjax.config import kinds
from regjax.config.kinds import ValueKind, many, one_of, optional, or_auto, whole
from regjax.config.kinds import is_list as is_list
from regjax.errors import InputError

MAX_DEGREE = 50  # of a polynomial
MAX_TERMS = 1_000  # in a model
MAX_LEVELS = 100  # in a text column
MAX_RUNS = 200_000  # in a sweep
MAX_GROUPS = 2_000_000
MAX_GROUP_NUMBERS = 100_000_000  # groups × parameters², since each keeps its covariance
MAX_STEPS = 1_000_000_000
MAX_UNPACKED = 2**30  # bytes, from a compressed file

_QUOTED_LENGTH = 60  # characters of a bad value that an error repeats, so that it stays one line


class Scaling(StrEnum):
    """The coordinates that training steps in."""

    WHITEN = "whiten"
    STANDARD = "standard"
    NONE = "none"


# `Init` holds the starting coefficients: numbers, or (name, number or numbers) pairs if they were
# given as a dict. None stands for a start that is to be searched for.
_Start = float | None
Init = tuple[_Start | tuple[str, _Start | tuple[_Start, ...]], ...]
NamedValues = tuple[tuple[str, float | tuple[float, ...]], ...]
NamedBounds = tuple[tuple[str, tuple[float | None, float | None]], ...]  # None leaves a side open

TRAIN = ("train",)
COMPARE = ("compare",)
PREDICT = ("predict",)
DESCRIBE = ("describe",)
FITTING = TRAIN + COMPARE
EVERY_COMMAND = FITTING + PREDICT + DESCRIBE


class Option(NamedTuple):
    kind: ValueKind
    commands: tuple[str, ...]
    help: str
    is_output: bool = False  # it says what to report, and changes no run


_SEED = whole(0, 2**32)

# In the order of --help.
OPTIONS = {
    "run": Option(optional(kinds.TEXT), PREDICT, "the folder of a saved run"),
    "data": Option(
        kinds.MEMBER, FITTING + DESCRIBE, "built-in data: a name from below, or a YAML file"
    ),
    "data.rows": Option(whole(1, 100_000_000), FITTING + DESCRIBE, "rows of the generated data"),
    "data.noise": Option(
        kinds.NOT_NEGATIVE, FITTING + DESCRIBE, "standard deviation of the generated noise"
    ),
    "data.seed": Option(_SEED, FITTING + DESCRIBE, "seed of the generated data"),
    "data.features": Option(
        whole(2, MAX_TERMS - 1), FITTING + DESCRIBE, "x columns of data=spectrum"
    ),
    "data.condition": Option(
        kinds.number("a number from 1 to 1e12", lambda v: 1 <= v <= 1e12),
        FITTING + DESCRIBE,
        "the condition number of data=spectrum",
    ),
    "data.shape": Option(
        one_of("log", "linear", "spiked"),
        FITTING + DESCRIBE,
        "how the eigenvalues of data=spectrum are spread",
    ),
    "data.path": Option(
        many(kinds.TEXT),
        EVERY_COMMAND,
        "a CSV, text, Excel or Parquet file; a list is joined on data.key",
    ),
    "data.x": Option(
        many(kinds.NAME), EVERY_COMMAND, "the x column, by name or 0-based position; a list; or all"
    ),
    "data.y": Option(
        optional(kinds.NAME),
        FITTING + DESCRIBE,
        "the y column, by name or 0-based position; a list, or all, fits each one",
    ),
    "data.sheet": Option(
        many(kinds.NAME), EVERY_COMMAND, "the sheet of a workbook; a list is joined on data.key"
    ),
    "data.key": Option(
        many(kinds.NAME), EVERY_COMMAND, "the column to join on: one name, or one for each table"
    ),
    "data.weights": Option(
        optional(kinds.FORMULA),
        FITTING + PREDICT,
        "each row's relative weight: a column, or a formula such as 1/x^2",
    ),
    "data.sigma": Option(
        optional(kinds.FORMULA),
        FITTING + PREDICT,
        "the known standard error of each y: a column, a formula or a number",
    ),
    "data.log": Option(
        many(kinds.NAME),
        FITTING + DESCRIBE,
        "columns to take the natural logarithm of; x and y name them too",
    ),
    "data.categorical": Option(
        many(kinds.NAME), FITTING, "x columns to treat as labels although they hold numbers"
    ),
    "data.numeric": Option(
        many(kinds.NAME), FITTING, "x columns to treat as numbers although they look like dates"
    ),
    "data.missing": Option(
        optional(many(kinds.MARKER)), EVERY_COMMAND, "markers of a missing value, such as [-200]"
    ),
    "data.decimal": Option(kinds.DECIMAL_MARKS, EVERY_COMMAND, "the decimal mark, or COLUMN:MARK"),
    "data.encoding": Option(
        optional(kinds.TEXT), EVERY_COMMAND, "the text encoding, such as cp1252"
    ),
    "data.separator": Option(
        optional(one_of(",", ";", "|", "tab", "space", is_text=True)),
        EVERY_COMMAND,
        "what separates the fields",
    ),
    "data.header": Option(
        optional(whole(0, 10**9)), EVERY_COMMAND, "the line with the column names; 0 for none"
    ),
    "data.lines": Option(
        optional(kinds.LINE_RANGE), EVERY_COMMAND, "FROM:TO, the lines that hold the table"
    ),
    "data.dayfirst": Option(
        optional(kinds.FLAG),
        EVERY_COMMAND,
        "true if 01/02/2024 is in February, false if in January",
    ),
    "model": Option(kinds.MEMBER, FITTING, "a name from below, or a YAML file"),
    "model.degree": Option(whole(1, MAX_DEGREE), FITTING, "the highest power of a polynomial"),
    "model.interactions": Option(kinds.FLAG, FITTING, "add the polynomial's cross terms"),
    "model.formula": Option(
        optional(kinds.TEXT),
        FITTING,
        "the curve to fit, such as a*exp(-k*t)+c; implies model=formula",
    ),
    "model.curve": Option(kinds.TEXT, FITTING, "a named curve's formula, of x and parameters"),
    "model.function": Option(
        optional(kinds.FUNCTION),
        FITTING + PREDICT,
        "a custom model: module.function of (params, x)",
    ),
    "loss": Option(kinds.MEMBER, FITTING, "a name from below, or a YAML file"),
    "loss.delta": Option(
        kinds.POSITIVE, FITTING, "where the Huber loss turns from square to line, in y's units"
    ),
    "loss.q": Option(kinds.FRACTION, FITTING, "the quantile to fit"),
    "loss.function": Option(
        optional(kinds.FUNCTION), FITTING, "a custom loss: module.function of (prediction, y)"
    ),
    "penalty": Option(kinds.MEMBER, FITTING, "a YAML file that names a penalty of your own"),
    "l2": Option(
        kinds.NOT_NEGATIVE,
        FITTING,
        "ridge penalty on the coefficients of the standardized features",
    ),
    "optimizer": Option(
        kinds.MEMBER,
        TRAIN,
        "a name from below, module.factory or a YAML file; shor or lbfgs where sgd does not suit",
    ),
    "optimizers": Option(
        kinds.MEMBERS,
        COMPARE,
        "the optimizers to compare: names from below, module.factory or YAML files",
    ),
    "lr": Option(
        or_auto(kinds.POSITIVE), FITTING, "the learning rate; auto is 0.1, or the optimizer's own"
    ),
    "schedule": Option(
        kinds.MEMBER,
        FITTING,
        "how the rate changes: a name from below, module.factory or a YAML file",
    ),
    "schedule.warmup": Option(
        whole(0, MAX_STEPS), FITTING, "the steps in which the rate first rises from 0"
    ),
    "schedule.end": Option(
        kinds.POSITIVE, FITTING, "the share of lr that an exponential schedule ends at"
    ),
    "schedule.half_life": Option(
        kinds.POSITIVE, FITTING, "the steps in which schedule=halving halves the rate"
    ),
    "steps": Option(
        whole(0, MAX_STEPS), FITTING, "the most steps to take; 0 gives the cost at init"
    ),
    "epochs": Option(
        optional(whole(0, MAX_STEPS)), FITTING, "passes over the data, in place of steps"
    ),
    "tol": Option(
        or_auto(kinds.NOT_NEGATIVE), TRAIN, "the gap at which a run stops; 0 runs every step"
    ),
    "target": Option(
        optional(kinds.POSITIVE),
        FITTING,
        "report when the gap reaches this, and from when it stays",
    ),
    "scaling": Option(
        kinds.member_of(Scaling), FITTING, "what training steps in: whiten, standard or none"
    ),
    "ddof": Option(whole(0, 1), FITTING + DESCRIBE, "standard deviations divide by n - ddof"),
    "init": Option(
        kinds.COEFFICIENTS, FITTING, "starting coefficients, in your units; null is searched for"
    ),
    "bounds": Option(kinds.BOUNDS, FITTING, "limits on a curve's parameters, as {k:[0,null]}"),
    "fixed": Option(kinds.NAMED_VALUES, FITTING, "a curve's parameters to hold, as {c:0}"),
    "starts": Option(
        whole(1, 10_000), TRAIN, "train a custom fit from this many points around init"
    ),
    "batch_size": Option(
        optional(whole(1, 10**9)), FITTING, "rows in a mini-batch; null is all rows"
    ),
    "shuffle": Option(kinds.FLAG, FITTING, "false takes mini-batches in the order of the rows"),
    "seed": Option(_SEED, FITTING, "seed of the split, the folds, the mini-batches and the starts"),
    "seeds": Option(whole(1, 100), COMPARE, "starts that a score is the median of"),
    "outliers": Option(
        one_of("keep", "iqr"), FITTING, "keep, or iqr to drop training rows outside 1.5 IQR fences"
    ),
    "test_size": Option(kinds.BELOW_ONE, FITTING, "the share of rows to hold out"),
    "split": Option(
        one_of("auto", "random", "ordered"),
        FITTING,
        "ordered holds out the last rows; auto does if an x is a date",
    ),
    "folds": Option(whole(0, 1000), TRAIN, "cross-validate in this many folds"),
    "by": Option(many(kinds.NAME), TRAIN, "columns of labels, for one fit to each group of rows"),
    "percentiles": Option(many(kinds.PERCENT), DESCRIBE, "percentiles to give"),
    "rank_of": Option(kinds.NUMBERS, DESCRIBE, "values to give the percentile rank of"),
    "out": Option(
        optional(kinds.TEXT),
        EVERY_COMMAND,
        "the folder for the results; null is a new one under outputs/",
        is_output=True,
    ),
    "plots": Option(
        one_of(True, False, "svg", "pdf"),
        EVERY_COMMAND,
        "draw the figures; svg or pdf adds them in that format",
        is_output=True,
    ),
    "animate": Option(kinds.FLAG, TRAIN, "write a GIF of the descent", is_output=True),
    "screen": Option(
        one_of("full", "short"),
        TRAIN,
        "short shows the first steps in place of the inference",
        is_output=True,
    ),
    "at": Option(
        many(kinds.POINT),
        TRAIN + PREDICT,
        "points to predict at; [[1650,3]] for two x",
        is_output=True,
    ),
    "interval": Option(
        one_of("prediction", "confidence"),
        TRAIN + PREDICT,
        "whether at and invert are of a new observation, or of the fitted mean",
        is_output=True,
    ),
    "level": Option(
        or_auto(kinds.FRACTION),
        TRAIN + PREDICT,
        "of every interval; auto is 0.95, or a saved run's own",
        is_output=True,
    ),
    "errors": Option(
        one_of("auto", "classical", "hc3", "newey_west"),
        TRAIN,
        "the standard errors to use; auto chooses from the residuals",
        is_output=True,
    ),
    "bootstrap": Option(
        whole(0, 100_000), TRAIN, "resamples that give intervals under any loss", is_output=True
    ),
    "derive": Option(
        many(kinds.TEXT),
        TRAIN + PREDICT,
        "formulas of the coefficients, to give with their errors",
        is_output=True,
    ),
    "invert": Option(
        many(kinds.POINT),
        TRAIN + PREDICT,
        "measured values of y to find the x of; for predict, also a column of data.path",
        is_output=True,
    ),
    "covariance": Option(
        kinds.FLAG, TRAIN + PREDICT, "give the coefficients' covariance", is_output=True
    ),
    "diagnostics": Option(
        kinds.FLAG, TRAIN, "write each row's residual, leverage and Cook's distance", is_output=True
    ),
}

_ABOVE_ONE = kinds.number("a number above 1", lambda value: value > 1)
# These names mean the same in every optimizer that has them, so a user's own gets the limits too.
_OPTIMIZER_SETTINGS = {
    "optimizer.momentum": kinds.BELOW_ONE,
    "optimizer.b1": kinds.BELOW_ONE,
    "optimizer.b2": kinds.BELOW_ONE,
    "optimizer.decay": kinds.BELOW_ONE,
    "optimizer.eps": kinds.NOT_NEGATIVE,
    "optimizer.weight_decay": kinds.NOT_NEGATIVE,
    "optimizer.initial_accumulator_value": kinds.NOT_NEGATIVE,
    "optimizer.memory_size": whole(1, 1000),
    "optimizer.dilation": _ABOVE_ONE,
    "optimizer.growth": _ABOVE_ONE,
    "optimizer.nesterov": kinds.FLAG,
}

KINDS = {key: option.kind for key, option in OPTIONS.items()} | _OPTIMIZER_SETTINGS
COMMANDS = {
    command: [key for key, option in OPTIONS.items() if command in option.commands]
    for command in EVERY_COMMAND
}
GROUPS = tuple(key for key, option in OPTIONS.items() if option.kind is kinds.MEMBER)
OUTPUT_KEYS = tuple(key for key, option in OPTIONS.items() if option.is_output)


def checked(key: str, value: object, kind: ValueKind | None = None) -> Any:
    """Returns the value in plain Python form, or raises an error that says what the key takes.

    `kind` is for a key that is not declared here: a setting in a user's own config file.
    """
    kind = kind or KINDS[key]
    try:
        return kind.convert(value)
    except (ValueError, TypeError, OverflowError):
        message = f"{key} must be {kind.says}, not {str(value)[:_QUOTED_LENGTH]}."
        if (is_list(value) and not kind.is_list) or str(value).startswith("log:"):
            message += " To try several values, use -m or regjax.sweep."
        raise InputError(message) from None
