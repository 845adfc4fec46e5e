"""From options to a validated plan: the groups' rows, what they share, and their batches."""

import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from regjax.config.groups import plain
from regjax.config.kinds import NAME, is_list, many
from regjax.config.options import MAX_GROUP_NUMBERS, checked
from regjax.config.settings import Settings, Source, usual
from regjax.data.groups import Grouped, group_rows, read_groups, stack_columns, y_columns
from regjax.data.load import load_table
from regjax.data.table import Column, Table
from regjax.data.weights import own_column
from regjax.errors import InputError, listed
from regjax.exact.inference import ErrorKind
from regjax.exact.optimum import refuse_extremes
from regjax.group_records import GroupFits
from regjax.prepare.groups import Traced, trace_functions
from regjax.prepare.stack import GroupBatch, cut_batches, stack_rows
from regjax.problem import Problem
from regjax.studies.errors import refuse_idle_errors
from regjax.studies.group_batch import Recipe, fit_batch
from regjax.studies.models import DataKey, data_key, make_model
from regjax.studies.runs import Parts, expand
from regjax.training.devices import Devices, computing_on, find_devices

# What only a single fit does, and where to find it.
_OF_ONE_RUN = ("tol", "target", "scaling", "starts", "l2", "batch_size", "shuffle", "outliers")
_OF_ONE_RUN += ("test_size", "split", "folds", "bootstrap", "animate", "screen")  # type: ignore[assignment]
_OF_ONE_RESULT = ("derive", "invert", "covariance", "diagnostics")


@dataclass(frozen=True)
class GroupPlan:
    recipe: Recipe
    grouped: Grouped
    batches: list[GroupBatch]
    traced: Mapping[int, Traced]  # by the batches' lengths
    devices: Devices

    def fit(self, number: int, tick: Callable[[float], None]) -> GroupFits:
        batch = self.batches[number]
        stack = stack_rows(self.grouped, batch.groups, batch.length)
        with computing_on(self.devices.for_work(len(batch.groups) * batch.length)):
            return fit_batch(self.recipe, batch, stack, self.traced[batch.length], tick)

    def checksum(self) -> int:
        """Of the data and of all that config files and functions say, for resuming."""
        (run, _, method, _), data = self.recipe, self.grouped.data
        described = (
            [zlib.crc32(each.data) for each in (self.grouped.order, self.grouped.counts)],
            (data.x_checksum, data.checksum),
            [plain((each.target, each.settings)) for each in (run.model, run.loss, run.optimizer)],
            [getattr(each, "key", None) for traced in self.traced.values() for each in traced],
            (method.optimizer.build.key, zlib.crc32(method.schedule.chunk(0).tobytes())),
        )
        return zlib.crc32(re.sub(r" at 0x\w+", "", repr(described)).encode())


def refuse_single_options(options: Mapping[str, Any]) -> None:
    for key in (*_OF_ONE_RUN, *_OF_ONE_RESULT):
        if key in options and checked(key, options[key]) != checked(key, usual(key)):
            cure = "Leave it out, or fit that group alone."
            if key in _OF_ONE_RESULT:
                cure = f"In Python, each groups[name] is a Fit, and has {key}."
            raise InputError(f"{key} is for a single fit, not for groups. {cure}")
    if any(is_list(options.get(key)) for key in ("data.sigma", "data.weights")):
        raise InputError(
            "Groups share one column of sigma or weights. In Python, give an array like y."
        )
    if options.get("errors") == ErrorKind.NEWEY_WEST:
        raise InputError("Groups have errors=classical or hc3. For newey_west, fit one alone.")


def several_ys(options: Mapping[str, Any]) -> tuple[str | int, ...] | str | None:
    """data.y, if it is a list or `all`."""
    y = options.get("data.y")
    if is_list(y):
        return checked("data.y", y, many(NAME))
    return "all" if isinstance(y, str) and y == "all" else None


def group_settings(options: Mapping[str, Any]) -> Settings:
    """Whoever sets a rate or the like is tuning plain descent. Otherwise lm is far the quickest."""
    own = {key: value for key, value in options.items() if key != "by"}
    if several_ys(options) is not None:
        del own["data.y"]
    (run,), _ = expand(own)
    is_tuned = any(key.partition(".")[0] in ("optimizer", "schedule") for key in own)
    if not (is_tuned or own.get("lr", "auto") != "auto" or run.optimizer.shrinks_steps):
        (run,), _ = expand(own | {"optimizer": "lm"})
    return run


def _x_columns(table: Table, key: DataKey, labels: list[Column]) -> list[Column]:
    """Beside several ys: those that data.x or the formula names, or else the first."""
    if key.source.x and key.source.x != ("all",):
        return [table.find(name) for name in key.source.x]
    names = key.equation.right.names if key.equation else ()
    others = [column for column in table.columns if column not in labels]
    return [column for column in others if column.name in names] or others[:1]


def _with_ys_as_groups(
    table: Table, key: DataKey, asked: object, labels: list[Column]
) -> tuple[Table, Source]:
    """A long table, with the names of those columns as one more label."""
    source = key.source
    xs = _x_columns(table, key, labels) if asked == "all" or source.x else []
    if asked == "all" and source.x == ("all",):
        raise InputError("data.x and data.y cannot both be all. Name the x columns.")
    ys = y_columns(table, source, asked, [*(xs if source.x != ("all",) else ()), *labels])
    others = [
        each for each in table.columns if each not in (*ys, *labels, own_column(table, source))
    ]
    if not (source.x or key.equation or asked == "all") and len(others) > 1:
        raise InputError(
            f"Name the x with data.x. It may be {listed(each.name for each in others)}."
        )
    if any(table.find(name) in ys for name in source.log if name in table.names):
        raise InputError("With several ys, data.log=y takes the logarithm of them all.")
    long = stack_columns(table, source, ys)
    by_position = dict(zip(table.columns, long.columns))
    kept_apart = [by_position[column] for column in (*labels, *ys)]
    if asked == "all" and not source.x:
        source = source._replace(x=tuple(column.name for column in xs))
    long = replace(long, set_aside=frozenset([*kept_apart, long.columns[-2]]))
    return long, source._replace(y=long.columns[-1].name)


def read_grouped(options: Mapping[str, Any], key: DataKey, table: Table | None) -> Grouped:
    by, ys = checked("by", options.get("by")), several_ys(options)
    table = table or load_table(key.source, as_text=bool(by))  # 3.1 and 3.10 are two labels
    labels = list(dict.fromkeys(table.find(name) for name in by))
    if ys == "all" and "all" in table.names:
        ys, key = None, key._replace(source=key.source._replace(y="all"))
    if ys is None:
        table = replace(table, set_aside=frozenset(labels))
    else:
        positions = [table.columns.index(column) for column in labels]
        table, source = _with_ys_as_groups(table, key, ys, labels)
        labels, key = [table.columns[at] for at in (*positions, -2)], key._replace(source=source)
    data = key.dataset(table)
    used = {variable.name for variable in (*data.inputs, data.target)}
    for column in labels:
        if column.name in used and table.names.count(column.name) == 1:
            raise InputError(f"'{column.name}' tells the groups apart, so it cannot be an x or y.")
    return group_rows(data, *read_groups(labels, key.source))


def _traced_batches(
    problem: Problem, grouped: Grouped
) -> tuple[list[GroupBatch], dict[int, Traced]]:
    """A function that mixes rows takes no padding, and must suit each number of them."""

    def trace_on(batch: GroupBatch) -> Traced:
        rows = grouped.rows(batch.groups[grouped.counts[batch.groups].argmax()])
        return trace_functions(replace(problem, data=problem.data.subset(rows)))

    size = len(problem.model.names)
    batches = cut_batches(grouped.counts, size, can_pad=True)
    if not batches:
        return [], {}
    traced = trace_on(batches[-1])
    if traced.is_rowwise:
        return batches, {batch.length: traced for batch in batches}
    batches = cut_batches(grouped.counts, size, can_pad=False)
    one_of_each = {batch.length: batch for batch in batches}
    return batches, {n: trace_on(one)._replace(is_rowwise=False) for n, one in one_of_each.items()}


def plan_groups(options: Mapping[str, Any], table: Table | None, errors: str) -> GroupPlan:
    run, parts, devices = group_settings(options), Parts(), find_devices()
    family = parts.family(run.model)
    grouped = read_grouped(options, data_key(run, family), table)
    data = grouped.data
    problem = Problem(make_model(run, family, data), parts.loss(run.loss), data)
    size = len(problem.model.names)
    if len(grouped.names) * size**2 > MAX_GROUP_NUMBERS:
        raise InputError(
            f"{len(grouped.names):,} groups × {size}² parameters are more than the limit of "
            f"{MAX_GROUP_NUMBERS:,}. Fit them in parts."
        )
    problem.model.start(run.init)  # refuses one that does not fit
    refuse_idle_errors(errors, 0, problem)
    refuse_extremes(problem)
    kind = ErrorKind.HC3 if errors == ErrorKind.HC3 else ErrorKind.CLASSICAL
    with computing_on(devices.light):
        recipe = Recipe(run, problem, parts.method(run, len(data.y)), kind)
        return GroupPlan(recipe, grouped, *_traced_batches(problem, grouped), devices)
