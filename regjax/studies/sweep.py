"""The recipe for a grid of runs, behind `regjax.sweep` and `python -m regjax.train -m`."""

from functools import lru_cache
from pathlib import Path

from regjax.config.grid import NOTHING_DERIVED, Axis, Derived
from regjax.results import Sweep
from regjax.results.parts import SavedParts, open_parts
from regjax.running.execute import make_plan, train, train_resuming
from regjax.running.plan import Cache, Plan
from regjax.running.request import Request
from regjax.running.resume import Launch, identify, refuse_swept_outputs, saved_grid
from regjax.running.runs import expand
from regjax.running.versions import versions
from regjax.tuning.sweep_result import make_sweep


def sweep(
    request: Request,
    axes: list[Axis],
    launch: Launch | None = None,
    derived: Derived = NOTHING_DERIVED,
) -> Sweep:
    """Train a run for each point of the grid, gather the runs in a table, and choose the best.

    If the result is to be saved, each batch is saved as it finishes, so the same request resumes an
    interrupted sweep. With `launch`, a Hydra launcher's workers train the batches. `derived` holds
    the values of any interpolations at each point.
    """
    refuse_swept_outputs(request, axes)
    runs, labels = expand(request.run_options, axes, derived)
    if not request.saves:
        plan = make_plan(runs, request)
        return request.finish(make_sweep(train(plan), labels, axes, plan, request, derived))

    identity = identify(request, axes, derived, "train")
    plan = make_plan(runs, request)
    identity["checksum"] = plan.checksum()
    identity["batches"] = [batch.positions for batch in plan.batches]
    with open_parts(request.output("out"), identity) as parts:
        plan.regroup(parts.plan()["batches"])
        results = train_resuming(plan, parts, launch)
        if not any(result.trained for result in results):
            parts.discard()
        result = make_sweep(results, labels, axes, plan, request, derived)
        request.show(result)
        result.write(parts.folder, request.output("plots"))
    return result


@lru_cache(maxsize=1)
def _saved_plan(folder: Path) -> Plan:
    """Rebuild the plan that is saved in a folder, and refuse it if the data or code changed."""
    parts = SavedParts(folder)
    saved = parts.plan()
    runs, _ = expand(*saved_grid(saved))
    plan = Plan(runs, Cache())
    parts.refuse_changed({"version": versions()["regjax"], "checksum": plan.checksum()})
    plan.regroup(saved["batches"])
    return plan


def work(folder: Path, number: int) -> None:
    """In a launcher's worker, train one batch of the plan in `folder`, and save it there."""
    plan = _saved_plan(folder)
    train(plan, [number], SavedParts(folder).save)
