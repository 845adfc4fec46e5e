"""The Python interface. Each function takes the command line's options as keywords.

A key's last part is enough: `degree=3` is `model.degree=3`, and `path="a.csv"` is `data.path=a.csv`.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from numbers import Integral
from typing import Any

from regjax.config.options import LIST_KEYS, MAX_RUNS, is_list
from regjax.config.settings import full_key
from regjax.data.load import as_table, is_named, pair_table
from regjax.data.table import Table
from regjax.errors import InputError
from regjax.report.commands import repeat
from regjax.results import Fit, Ranking, Summary, Sweep
from regjax.studies import Request

__all__ = [
    "Fit",
    "InputError",
    "Ranking",
    "Summary",
    "Sweep",
    "fit",
    "load",
    "rank_optimizers",
    "summarize",
    "sweep",
]


def _is_name(value: Any) -> bool:
    return isinstance(value, str | Integral | None)


def _split_data(
    x: Any, y: Any, options: dict[str, Any], sweeping: bool
) -> tuple[Table | None, Any, Any]:
    """The table that was given in Python, if one was, and what names its x and y columns."""
    if is_named(x) and _is_name(y) and "data" not in options:  # fit(frame, "price")
        return as_table(x), None if y is None or "data.x" in options else "all", y
    if not _is_name(data := options.get("data")) and not (sweeping and isinstance(data, list)):
        return as_table(options.pop("data")), x, y
    if _is_name(y) and (
        _is_name(x) or (isinstance(x, list | tuple) and {"data", "data.path"} & set(options))
    ):
        return None, x, y
    if _is_name(x) or _is_name(y):
        raise InputError("x and y must both be arrays, or both name columns of `data` or `path`.")
    table = pair_table(x, y)
    return (
        table,
        tuple(range(-len(table.columns), -1)),
        -1,
    )  # counted from the end, which no name can clash with


def _request(
    command: str, x: Any, y: Any, keywords: Mapping[str, Any]
) -> tuple[Request, dict[str, str]]:
    """The request, and the name that each key was given by."""
    options: dict[str, Any] = {}
    names = {"data.x": "x", "data.y": "y"}
    for name, value in keywords.items():
        if (key := full_key(name, "train" if command == "sweep" else command)) in options:
            raise InputError(f"{key} is given twice, as {names[key]} and as {name}.")
        options[key] = (
            list(islice(value, MAX_RUNS + 1)) if isinstance(value, range | Iterator) else value
        )
        names[key] = name
    table, x, y = _split_data(x, y, options, command == "sweep")
    options = {
        key: value for key, value in (("data.x", x), ("data.y", y)) if value is not None
    } | options
    for key in ("data", "data.path", "data.sheet", "data.key"):
        if table and options.get(key) is not None:
            raise InputError(
                f"{key} names other data than the ones given in Python. Give one or the other."
            )
    return Request(
        options, table, repeat(command, options, table is not None, in_python=True)
    ), names


def _is_nested(value: Any) -> bool:
    return is_list(value) and any(is_list(item) or isinstance(item, Mapping) for item in value)


def fit(x: Any = None, y: Any = None, **options: Any) -> Fit:
    """Train one model and judge it against the exact answer.

    x and y are arrays, lists, Series or DataFrames; or names of columns in `data` (a DataFrame) or `path`.
    Nothing is written unless `out` is given.

    >>> fit([1, 2, 3, 4], [3, 5, 7, 9], lr=0.2).status
    'converged'
    """
    from regjax.studies import fit as job

    return job.fit(_request("train", x, y, options)[0])


def sweep(x: Any = None, y: Any = None, **options: Any) -> Sweep:
    """Train a grid of runs: each option given as a list, or as "log:FROM:TO:COUNT", is an axis.

    An option that is itself a list, such as `init`, is an axis when given as a list of lists.
    With `out`, the same call resumes an interrupted sweep.
    """
    from regjax.config.grid import Axis, is_axis, spread_out
    from regjax.studies import sweep as job

    request, names = _request("sweep", x, y, options)
    axes = []
    for key, value in list(request.options.items()):
        if key != "at" and (_is_nested(value) if key in LIST_KEYS else is_axis(value)):
            axes.append(Axis(names[key], key, spread_out(request.options.pop(key))))
    return job.sweep(request, axes)


def rank_optimizers(x: Any = None, y: Any = None, **options: Any) -> Ranking:
    """Give each of `optimizers` the same grid of rates, and rank them by the steps to hold `target`."""
    from regjax.studies.compare import compare

    return compare(_request("compare", x, y, options)[0])


def summarize(data: Any = None, x: Any = None, y: Any = None, **options: Any) -> Summary:
    """Describe the numeric columns of a DataFrame, an array or `path`; or only the columns x and y."""
    from regjax.studies.describe import describe

    return describe(
        _request("describe", x, y, options if data is None else {"data": data, **options})[0]
    )


def load(path: str | os.PathLike[str], model: str | Callable[..., Any] | None = None) -> Any:
    """Open a saved Fit, Sweep, Ranking or Summary. No code is run, so a custom `model` must be given again."""
    from regjax.studies import saved

    return saved.load(path, model)
