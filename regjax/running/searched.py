"""What a record says about the search for starting values: notes, twins and rival optima.

A *twin* is another set of parameters that gives the very same curve.
"""

import numpy as np

from regjax.data.labels import Names
from regjax.errors import listed
from regjax.exact.optimum import Optimum
from regjax.models.families import Model
from regjax.numerics.arrays import Params
from regjax.records.fit import LocalOptimum
from regjax.records.groups import GroupFits
from regjax.starts.search import FoundStarts
from regjax.verdict.judge import Judge

_SAME_FIT = 1e-6  # optima whose predictions are within this many spreads count as one


def search_note(model: Model, found: FoundStarts) -> str:
    """Write the note that lists the starting values which the search found."""
    assert model.init is not None
    starts = zip(model.names, found.starts[0], np.isnan(model.init))
    searched = [f"{name}={value:.15g}" for name, value, is_missing in starts if is_missing]
    return f"The start was searched for: {listed(searched, 8)}."


def _twin_note(model: Model, twin: Params, whose: str) -> str:
    values = listed([f"{name}={value:.3g}" for name, value in zip(model.names, twin)], 8)
    return (
        f"A twin set of parameters gives the same curve{whose}, near {values}. The data cannot "
        "tell the two apart: to get the twin, give bounds or an init."
    )


def twin_notes(model: Model, found: FoundStarts, optimum: Optimum) -> list[str]:
    """Write a note if the search found a twin of a confirmed optimum."""
    has_twin = optimum.is_confirmed and np.isfinite(found.twin).all()
    return [_twin_note(model, found.twin, "")] if has_twin else []


def group_twin_notes(model: Model, names: Names, fits: GroupFits) -> list[str]:
    """Write a note if any group has a twin, with the first such group as the example."""
    groups = np.flatnonzero(fits.is_confirmed & np.isfinite(fits.twin).all(axis=1))
    if not len(groups):
        return []
    whose = f" in {len(groups):,} of the {len(names):,} groups: for {names.text(groups[0])}"
    return [_twin_note(model, fits.twin[groups[0]], whose)]


def rival_optima(
    found: FoundStarts, judge: Judge, best: Optimum
) -> tuple[LocalOptimum, ...] | None:
    """Return the best optimum and those that fit about as well, or None without such rivals."""
    from regjax.exact.local.minimum import local_minimum  # SciPy's solvers are slow to import
    from regjax.verdict.local import LocalJudge

    assert isinstance(judge, LocalJudge)
    optima = [LocalOptimum(best.loss, 1, best.coefficients)]
    fits = [judge.surface.predict(best.coefficients)] if found.rivals else []
    for params in found.floors[1 : 1 + found.rivals]:
        minimum = local_minimum(judge.objective, params, search=False)
        point = minimum.point
        is_new = all(np.abs(point.fitted - fit).max() > _SAME_FIT * point.spread for fit in fits)
        if minimum.is_confirmed and is_new:
            optima.append(LocalOptimum(point.loss, 0, point.params))
            fits.append(point.fitted)
    return tuple(sorted(optima, key=lambda optimum: optimum.loss)) if optima[1:] else None
