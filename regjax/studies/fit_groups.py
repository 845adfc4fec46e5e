"""The recipe for one fit in each group of rows, behind `regjax.fit_groups` and `by=`."""

from functools import lru_cache
from pathlib import Path

from regjax.config.grid import NOTHING_DERIVED
from regjax.records.groups import GroupFits
from regjax.results import Fit, Groups
from regjax.results.parts import SavedParts, open_parts
from regjax.running.group_plan import GroupPlan, plan_groups, refuse_single_options
from regjax.running.group_result import asks_for_groups, fit_batches, make_group_plan, make_groups
from regjax.running.request import Request
from regjax.running.resume import Launch, gather, identify
from regjax.running.versions import versions
from regjax.studies.fit import fit


def fit_one_or_many(request: Request) -> Fit | Groups:
    """Fit groups if the options ask for them, and otherwise make a single fit."""
    return fit_groups(request) if asks_for_groups(request.options) else fit(request)


def fit_groups(request: Request, launch: Launch | None = None) -> Groups:
    """Fit and judge every group.

    If the result is to be saved, each batch of groups is saved as it finishes, so the same request
    resumes an interrupted job. With `launch`, a Hydra launcher's workers fit the batches.
    """
    refuse_single_options(request.options)
    request.outputs()  # refuses bad output options before any work
    if not request.saves:
        plan = make_group_plan(request)
        batches = list(fit_batches(plan, range(len(plan.batches))).values())
        return request.finish(make_groups(batches, plan, request))

    identity = identify(request, [], NOTHING_DERIVED, "groups")
    plan = make_group_plan(request)
    identity |= {"errors": request.output("errors"), "checksum": plan.checksum()}
    with open_parts(request.output("out"), identity) as parts:

        def make(numbers: list[int]) -> dict[int, GroupFits]:
            return fit_batches(plan, numbers, parts.save_groups)

        batches = gather(parts, len(plan.batches), parts.load_groups, make, launch)
        result = make_groups(batches, plan, request)
        request.show(result)
        result.write(parts.folder, request.output("plots"))
    return result


@lru_cache(maxsize=1)
def _saved_plan(folder: Path) -> GroupPlan:
    """Rebuild the plan that is saved in a folder, and refuse it if the data or code changed."""
    parts = SavedParts(folder)
    saved = parts.plan()
    plan = plan_groups(saved["options"], None, saved["errors"])
    parts.refuse_changed({"version": versions()["regjax"], "checksum": plan.checksum()})
    return plan


def work(folder: Path, number: int) -> None:
    """In a launcher's worker, fit one batch of the plan in `folder`, and save it there."""
    fit_batches(_saved_plan(folder), [number], SavedParts(folder).save_groups)
