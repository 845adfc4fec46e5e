"""What a fit's record says of the search for its start."""

import numpy as np

from regjax.errors import listed
from regjax.exact.optimum import Optimum
from regjax.models.families import Model
from regjax.records import LocalOptimum
from regjax.search.search import Found
from regjax.verdict.judge import Judge

_SAME_FIT = 1e-6  # in spreads: optima whose predictions are closer than this are one


def search_note(model: Model, found: Found) -> str:
    assert model.init is not None
    starts = zip(model.names, found.starts[0], np.isnan(model.init))
    searched = [f"{name}={value:.15g}" for name, value, is_missing in starts if is_missing]
    return f"The start was searched for: {listed(searched, 8)}."


def rival_optima(found: Found, judge: Judge, best: Optimum) -> tuple[LocalOptimum, ...] | None:
    """The optima that fit about as well as the best, with it, if the reference confirms any."""
    from regjax.exact.local import local_minimum  # SciPy's solvers are slow to import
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
