"""The recipe for one fit, behind `regjax.fit` and `python -m regjax.train`."""

from regjax.results import Fit
from regjax.running.execute import make_plan, refuse_undetermined, train
from regjax.running.fit_result import make_fit
from regjax.running.request import Request
from regjax.running.runs import expand


def fit(request: Request) -> Fit:
    """Train one run, judge it against the reference, and show and save it as requested.

    A fit is a sweep of one run, so it takes the same steps as `sweep`.
    """
    runs, _ = expand(request.run_options)
    request.check()
    plan = make_plan(runs, request)
    results = train(plan)
    refuse_undetermined(results)
    return request.finish(make_fit(results[0], plan, request))
