"""The recipe for ranking optimizers on a grid of problems, behind `regjax.compare -m`."""

import math
from functools import lru_cache, partial
from pathlib import Path

from regjax.config.grid import NOTHING_DERIVED, Axis, Derived
from regjax.errors import InputError
from regjax.results import Suite
from regjax.results.parts import SavedParts, open_parts
from regjax.running.plan import Cache
from regjax.running.request import Request
from regjax.running.resume import Launch, gather, identify, refuse_swept_outputs, saved_grid
from regjax.running.versions import versions
from regjax.tuning.rules import Rules, read_rules
from regjax.tuning.suite import compare_on, make_suite, read_problems

_MOST_PROBLEMS = 10_000


def suite(
    request: Request,
    axes: list[Axis],
    launch: Launch | None = None,
    derived: Derived = NOTHING_DERIVED,
) -> Suite:
    """Compare the optimizers on each problem of the grid, and sum up how each did over all.

    If the result is to be saved, each problem is saved as it finishes, so the same request resumes
    an interrupted suite. With `launch`, a Hydra launcher's workers do the problems.
    """
    refuse_swept_outputs(request, axes)
    if math.prod(len(axis.values) for axis in axes) > _MOST_PROBLEMS:
        raise InputError(f"The suite has more than the limit of {_MOST_PROBLEMS:,} problems.")
    rules = read_rules(request.run_options, axes, derived)
    numbers = list(range(len(rules.problems)))
    if not request.saves:
        cache, _ = read_problems(rules, Cache(request.table))
        problems = list(compare_on(rules, cache, None, numbers).values())
        return request.finish(make_suite(problems, rules, axes, request, derived))

    identity = identify(request, axes, derived, "compare")
    cache, identity["checksum"] = read_problems(rules, Cache(request.table))
    with open_parts(request.output("out"), identity) as parts:
        make = partial(compare_on, rules, cache, parts)
        problems = gather(parts, len(numbers), parts.load_problem, make, launch)
        if all(problem.refusal for problem in problems):
            parts.discard()
        result = make_suite(problems, rules, axes, request, derived)
        request.show(result)
        result.write(parts.folder, request.output("plots"))
    return result


@lru_cache(maxsize=1)
def _saved_rules(folder: Path) -> tuple[Rules, Cache]:
    """Rebuild the suite that is saved in a folder, and refuse it if the data or code changed."""
    parts = SavedParts(folder)
    rules = read_rules(*saved_grid(parts.plan()))
    cache, checksum = read_problems(rules, Cache())
    parts.refuse_changed({"version": versions()["regjax"], "checksum": checksum})
    return rules, cache


def work(folder: Path, number: int) -> None:
    """In a launcher's worker, compare on one problem of the plan in `folder`, and save that."""
    compare_on(*_saved_rules(folder), SavedParts(folder), [number])
