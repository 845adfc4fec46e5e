"""Turns options into a validated plan for groups: their rows, their recipe and their batches."""

import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from regjax.config.groups import plain
from regjax.config.kinds import is_list
from regjax.config.options import MAX_GROUP_NUMBERS, checked
from regjax.config.settings import Settings, usual
from regjax.data.groups import Grouped
from regjax.data.table import Table
from regjax.errors import InputError
from regjax.exact.optimum import refuse_extremes
from regjax.prepare.groups import TracedFunctions, trace_functions
from regjax.prepare.stack import GroupBatch, cut_batches, stack_rows
from regjax.problem import Problem
from regjax.records.groups import GroupFits
from regjax.running.errors import refuse_idle_errors
from regjax.running.group_batch import Recipe, fit_batch
from regjax.running.group_data import read_grouped, several_ys
from regjax.running.models import data_key, make_model
from regjax.running.runs import Parts, expand
from regjax.training.devices import Devices, computing_on, find_devices

# The options of training that only a single fit has.
_OF_ONE_RUN = (
    "tol",
    "target",
    "scaling",
    "starts",
    "penalty",
    "l2",
    "batch_size",
    "shuffle",
    "outliers",
    "test_size",
    "split",
    "folds",
    "bootstrap",
    "animate",
    "screen",
)
# The options that ask something of one result, which each group's `Fit` can answer.
_OF_ONE_RESULT = ("derive", "invert", "covariance", "diagnostics")


@dataclass(frozen=True)
class GroupPlan:
    """All that is needed to fit any batch of groups, here or in another process."""

    recipe: Recipe
    grouped: Grouped
    batches: list[GroupBatch]
    traced: Mapping[int, TracedFunctions]  # by the batches' lengths
    devices: Devices

    def fit(self, number: int, tick: Callable[[float], None]) -> GroupFits:
        """Fit the batch with this number."""
        batch = self.batches[number]
        stack = stack_rows(self.grouped, batch.groups, batch.length)
        with computing_on(self.devices.for_work(len(batch.groups) * batch.length)):
            return fit_batch(self.recipe, batch, stack, self.traced[batch.length], tick)

    def checksum(self) -> int:
        """Return a checksum of the data and of all that the config files and functions say.

        A job is resumed only if this is unchanged.
        """
        (run, _, method, _), data = self.recipe, self.grouped.data
        described = (
            [zlib.crc32(each.data) for each in (self.grouped.order, self.grouped.counts)],
            (data.x_checksum, data.checksum, self.recipe.problem.basis_checksum),
            [plain((each.target, each.settings)) for each in (run.model, run.loss, run.optimizer)],
            [getattr(each, "key", None) for traced in self.traced.values() for each in traced],
            (method.optimizer.build.key, zlib.crc32(method.schedule.window(0).tobytes())),
        )
        return zlib.crc32(re.sub(r" at 0x\w+", "", repr(described)).encode())


def refuse_single_options(options: Mapping[str, Any]) -> None:
    """Raise `InputError` for an option that only a single fit has."""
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


def group_settings(options: Mapping[str, Any]) -> Settings:
    """Resolve the settings that every group trains with.

    The default optimizer is `lm`, which is by far the quickest, or `shor` where a single fit has
    that. A user who sets a rate, a schedule or an optimizer's setting gets what a single fit would.
    """
    own = {key: value for key, value in options.items() if key != "by"}
    if several_ys(options) is not None:
        del own["data.y"]
    (run,), _ = expand(own)
    is_tuned = any(key.partition(".")[0] in ("optimizer", "schedule") for key in own)
    if not (is_tuned or own.get("lr", "auto") != "auto" or run.optimizer.shrinks_steps):
        (run,), _ = expand(own | {"optimizer": "lm"})
    return run


def _traced_batches(
    problem: Problem, grouped: Grouped
) -> tuple[list[GroupBatch], dict[int, TracedFunctions]]:
    """Cut the groups into batches, and trace the model and the loss for each batch's length.

    A function that mixes rows cannot be padded, so it is traced for each number of rows.
    """

    def trace_on(batch: GroupBatch) -> TracedFunctions:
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
    """Read the data and build the parts. Bad input is refused here, before any training."""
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
    with computing_on(devices.light):
        recipe = Recipe(run, problem, parts.method(run, len(data.y)), errors)
        return GroupPlan(recipe, grouped, *_traced_batches(problem, grouped), devices)
