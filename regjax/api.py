"""The Python interface. Each function takes the command line's options as keywords.

A key's last part is enough: `degree=3` is `model.degree=3`, and `path="a.csv"` is
`data.path=a.csv`. So it is for a setting in a config file of your own. `experiment` takes a name
or a YAML file, and the other keywords replace what it says.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice, product
from numbers import Integral
from typing import Any, NamedTuple

from regjax.config.grid import NOTHING_DERIVED, Axis, Derived, is_axis, spread_out
from regjax.config.groups import OPEN_GROUPS, choose, is_config_file, open_settings
from regjax.config.kinds import ValueKind, is_list, kind_like
from regjax.config.options import FITTING, GROUPS, KINDS, MAX_RUNS
from regjax.config.settings import full_key, setting_kind
from regjax.data.group_arrays import is_wide, label_columns, lengthen, names_columns
from regjax.data.load import (
    as_columns,
    as_table,
    is_named,
    make_table,
    pair_table,
    refuse_misaligned,
)
from regjax.data.table import Column, Table
from regjax.errors import InputError, listed
from regjax.errors import RowsLeftOut as RowsLeftOut
from regjax.report.commands import GIVEN_AS_ARRAYS, GIVEN_LABELS, repeat
from regjax.results import Fit, Groups, Ranking, Suite, Summary, Sweep
from regjax.results.checked_gradient import CheckedGradient
from regjax.running.request import Request

_PER_ROW = ("weights", "sigma", *GIVEN_AS_ARRAYS)  # keywords that may hold arrays


class _GivenData(NamedTuple):
    """The table that was given in Python, if one was, and what names the x and y columns."""

    table: Table | None
    x: object
    y: object


class _Call(NamedTuple):
    """A call's arguments, once they have been read as options and a table."""

    request: Request
    names: Mapping[str, str]  # for each key, the keyword that gave it
    kinds: Mapping[str, ValueKind]  # of the keys, with those of the user's own config files
    experiment: object


def _is_name(value: object) -> bool:
    return isinstance(value, str | Integral | None) or is_config_file(value)


def _take_data(x: object, y: object, options: dict[str, object], sweeping: bool) -> _GivenData:
    """Work out whether x and y are data or names of columns, and build any table that was given.

    A table given as `data` is taken out of the options.
    """
    if is_named(x) and _is_name(y) and "data" not in options:  # fit(frame, "price")
        uses_other_columns = y is not None and "data.x" not in options
        return _GivenData(as_table(x), "all" if uses_other_columns else None, y)

    data = options.get("data")
    is_swept = sweeping and isinstance(data, list)
    if not _is_name(data) and not is_swept:  # fit("size", "price", data=frame)
        return _GivenData(as_table(options.pop("data")), x, y)

    has_source = "data" in options or "data.path" in options
    x_names_columns = _is_name(x) or (has_source and isinstance(x, list | tuple))
    if x_names_columns and _is_name(y):
        return _GivenData(None, x, y)
    if _is_name(x) or _is_name(y):
        raise InputError("x and y must both be arrays, or both name columns of `data` or `path`.")

    table = pair_table(x, y)
    x_positions = tuple(range(-len(table.columns), -1))  # from the end, so that no name can clash
    return _GivenData(table, x_positions, -1)


def _with_columns(data: _GivenData, table: Table, added: list[Column]) -> _GivenData:
    """Add columns to the table, at the end that leaves the positions of x and y as they are.

    The positions of arrays count from the end, and those of a table from the start.
    """
    columns = [*added, *table.columns] if data.y == -1 else [*table.columns, *added]
    return data._replace(table=make_table(columns))


def _take_weights(data: _GivenData, options: dict[str, object]) -> _GivenData:
    """Turn an array of weights or errors into a column, which its option then names."""
    for key, name in GIVEN_AS_ARRAYS.items():
        values = options.get(key)
        if not is_list(values) or all(isinstance(each, str | None) for each in values):
            continue
        if data.table is None:
            raise InputError(f"{key} can be an array only if the data are given in Python too.")
        (column, *others), table = as_columns(values, name), data.table
        if others:
            raise InputError(f"{key} must be one column, with a number for each row.")
        data, options[key] = _with_columns(data, table, [replace(column, name=name)]), name
    return data


def _take_labels(data: _GivenData, options: dict[str, object]) -> _GivenData:
    """Turn arrays of labels into columns of the table, which `by` then names."""
    if data.table is None:
        raise InputError("by can be an array only if the data are given in Python too.")
    labels = label_columns(options["by"], data.table.names)
    options["by"] = [column.name for column in labels]
    return _with_columns(data, data.table, labels)


def _members(value: object) -> list[object]:
    """List the members that a config group's value names, whether one or several."""
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else [value]


def _own_settings(keywords: Mapping[str, object]) -> dict[str, ValueKind]:
    """Return the kind of each setting in the config files that a call names, by its full key."""
    found = {}
    for keyword, value in keywords.items():
        group = "optimizer" if keyword == "optimizers" else keyword
        if group not in GROUPS:
            continue
        for file in filter(is_config_file, _members(value)):
            choice = choose(group, file)
            for name, _ in choice.settings:
                found[f"{group}.{name}"] = setting_kind(group, choice, name)
    return found


def _factory_settings(keywords: Mapping[str, object]) -> dict[str, ValueKind]:
    """Return the kind of each argument of a call's optimizers and schedules, by its full key."""
    found = {}
    for keyword, value in keywords.items():
        group = "optimizer" if keyword == "optimizers" else keyword
        if group in OPEN_GROUPS:
            for member in _members(value):
                for each in open_settings(group, choose(group, member)):
                    found[f"{group}.{each.name}"] = kind_like(each.default)
    return found


def _listed(value: object) -> object:
    """Make a list of a range or an iterator. It may be endless, so reading stops past the limit."""
    return list(islice(value, MAX_RUNS + 1)) if isinstance(value, range | Iterator) else value


def _read_call(command: str, x: object, y: object, keywords: Mapping[str, object]) -> _Call:
    """Read a call's x, y and keywords as a request whose options have their full keys."""
    sweeping = command in ("sweep", "compare")
    keys_of = "train" if command in ("sweep", "groups") else command
    keywords = {name: _listed(value) for name, value in keywords.items()}
    experiment = keywords.pop("experiment", None) if keys_of in FITTING else None
    own = _own_settings(keywords)
    options: dict[str, object] = {}
    names = {"data.x": "x", "data.y": "y"}
    for name, value in keywords.items():
        try:
            key = full_key(name, keys_of, own)
        except InputError:
            taken = _factory_settings(keywords) if keys_of in FITTING else {}
            key = full_key(name, keys_of, [*own, *taken])
            own[key] = taken[key]
        if key in options:
            raise InputError(f"{key} is given twice, as {names[key]} and as {name}.")
        options[key] = value
        names[key] = name

    for key, table in product([*GIVEN_AS_ARRAYS, "by"], (x, y, options.get("data"))):
        refuse_misaligned(table, options.get(key), f"The data and {key}")
    data = _take_weights(_take_data(x, y, options, sweeping), options)
    has_labels = command == "groups" and not names_columns(options["by"], data.table)
    if has_labels:
        data = _take_labels(data, options)
    columns = {"data.x": data.x, "data.y": data.y}
    options = {key: value for key, value in columns.items() if value is not None} | options
    for key in ("data", "data.path", "data.sheet", "data.key"):
        if data.table and options.get(key) is not None:
            raise InputError(
                f"{key} names other data than the ones given in Python. Give one or the other."
            )
    shown = options if experiment is None else {"experiment": experiment, **options}
    shown = shown | {"by": GIVEN_LABELS} if has_labels else shown
    repeated = repeat(command, shown, with_table=data.table is not None, in_python=True)
    return _Call(Request(options, data.table, repeated), names, KINDS | own, experiment)


def _is_swept(key: str, value: object, kind: ValueKind | None) -> bool:
    """Say whether a value is several to sweep over, and not one value that is itself a list."""
    if key == "at":  # a list of lists is points with several x
        return False
    if key == "bounds" and is_list(value):  # a list of pairs is one value
        return any(
            isinstance(item, Mapping) or (is_list(item) and any(map(is_list, item)))
            for item in value
        )
    if kind and kind.is_list:
        return is_list(value) and any(is_list(item) or isinstance(item, Mapping) for item in value)
    return is_axis(value)


def _take_axes(call: _Call, keys: list[str]) -> list[Axis]:
    """Take those of these options that have several values out of the request, as axes."""
    options = call.request.options
    swept = [key for key in keys if _is_swept(key, options[key], call.kinds.get(key))]
    return [Axis(call.names[key], key, spread_out(options.pop(key))) for key in swept]


def _with_experiment(
    call: _Call, command: str, axes: list[Axis]
) -> tuple[Request, list[Axis], Derived]:
    """Lay the call's options and axes over those of its experiment, if it names one."""
    if call.experiment is None:
        return call.request, axes, NOTHING_DERIVED
    from regjax.cli.experiment import with_experiment  # only an experiment needs Hydra

    options, axes, derived = with_experiment(call.experiment, command, call.request.options, axes)
    if call.request.table and ("data" in options or "data.path" in options):
        raise InputError(f"{call.experiment} names other data than the ones given in Python.")
    if not axes:  # so each interpolation has one value
        options, derived = options | dict(derived.options[0]), NOTHING_DERIVED
    return replace(call.request, options=options), axes, derived


def _one_run(x: object, y: object, options: Mapping[str, object]) -> Request:
    """Read a call as the request for a single run, and refuse an experiment that sweeps."""
    request, axes, _ = _with_experiment(_read_call("train", x, y, options), "train", [])
    if axes:
        swept = listed(axis.name for axis in axes)
        raise InputError(f"This sweeps {swept}. Use regjax.sweep, or give one value for each.")
    return request


def fit(x: object = None, y: object = None, **options: object) -> Fit:
    """Train one model and judge it against the exact answer.

    x and y are arrays, lists, Series or DataFrames; or names of columns in `data` (a DataFrame)
    or `path`. Nothing is written unless `out` is given.

    >>> fit([1, 2, 3, 4], [3, 5, 7, 9], lr=0.2).status
    'converged'
    """
    from regjax.studies import fit as job

    return job.fit(_one_run(x, y, options))


def _lists_columns(x: object, y: object, options: Mapping[str, object]) -> bool:
    """Say whether y names several columns of a table, and holds no values."""
    if isinstance(y, str) or not is_list(y):
        return isinstance(y, str) and y == "all"
    has_source = any(key in options for key in ("data", "path", "data.path"))
    return has_source or (is_named(x) and all(isinstance(each, str) for each in y))


def fit_groups(x: object = None, y: object = None, by: object = None, **options: object) -> Groups:
    """Fit each group of rows, and give each its own verdict.

    `by` names columns of the table, or holds a label for each row. A y of shape (rows, groups), a
    list of columns or "all" makes each column a group. The other options are those of `fit`.

    >>> fit_groups([0, 1, 2], [[1, 0], [3, 1], [5, 2]]).table["x"].round(6).tolist()
    [2.0, 1.0]
    """
    from regjax.studies import fit_groups as job

    if is_wide(y):
        per_row = {key: options[key] for key in _PER_ROW if key in options}
        x, y, by, lengthened = lengthen(x, y, by, per_row)
        options |= lengthened
    elif _lists_columns(x, y, options):
        y, options["data.y"] = None, list(y) if is_list(y) else y
    elif by is None and "experiment" not in options:
        raise InputError("Give by, or a y with a column for each group.")
    request, axes, _ = _with_experiment(
        _read_call("groups", x, y, options | {"by": by}), "train", []
    )
    if axes:
        raise InputError(
            f"This sweeps {listed(axis.name for axis in axes)}. Give one value for each."
        )
    return job.fit_groups(request)


def sweep(x: object = None, y: object = None, **options: object) -> Sweep:
    """Train a grid of runs: each option given as a list, or as "log:FROM:TO:COUNT", is an axis.

    An option that is itself a list, such as `init`, is an axis when given as a list of lists.
    With `out`, the same call resumes an interrupted sweep.
    """
    from regjax.studies import sweep as job

    call = _read_call("sweep", x, y, options)
    axes = _take_axes(call, list(call.request.options))
    request, axes, derived = _with_experiment(call, "train", axes)
    return job.sweep(request, axes, derived=derived)


def rank_optimizers(x: object = None, y: object = None, **options: object) -> Ranking | Suite:
    """Tune each of `optimizers` alike, and rank them by the gradients that holding `target` takes.

    A list for an option of the problem, such as `loss` or `condition`, makes a suite of problems.
    """
    from regjax.studies.compare import compare
    from regjax.studies.suite import suite
    from regjax.tuning.rules import is_about_optimizers

    call = _read_call("compare", x, y, options)
    axes = _take_axes(call, [key for key in call.request.options if not is_about_optimizers(key)])
    request, axes, derived = _with_experiment(call, "compare", axes)
    return suite(request, axes, derived=derived) if axes else compare(request)


def check_gradient(
    gradient: Callable[..., object], x: object = None, y: object = None, **options: object
) -> CheckedGradient:
    """Compare a hand-written `gradient(params, x, y)` with jax.grad, term by term.

    The data and the options are those of `fit`. The result is true if every term is right.

    >>> bool(check_gradient(lambda m, x, y: x @ (m * x - y), [1, 2], [3, 5], model="origin"))
    True
    """
    from regjax.studies import check_gradient as job

    return job.check_gradient(gradient, _one_run(x, y, options))


def summarize(
    data: object = None, x: object = None, y: object = None, **options: object
) -> Summary:
    """Describe the numeric columns of a DataFrame, an array or `path`; or only x and y."""
    from regjax.studies.describe import describe

    if data is not None:
        options = {"data": data, **options}
    return describe(_read_call("describe", x, y, options).request)


def load(path: str | os.PathLike[str], model: str | Callable[..., Any] | None = None) -> Any:
    """Open a saved Fit, Groups, Sweep, Ranking, Suite or Summary, whichever the folder holds.

    No code is run, so a custom `model` must be given again.
    """
    from regjax.results import loading

    return loading.load(path, model)
