"""The recipe for ranking optimizers on one problem, behind `regjax.compare`."""

from regjax.report.progress import progress
from regjax.results import Ranking
from regjax.running.execute import train
from regjax.running.fit_result import make_fit
from regjax.running.plan import Cache
from regjax.running.request import Request
from regjax.tuning.comparison import make_comparison
from regjax.tuning.ranking_record import ranking_record
from regjax.tuning.rules import read_rules


def compare(request: Request) -> Ranking:
    """Tune each optimizer with the same effort, rank them, and train the winner once in full."""
    rules = read_rules(request.run_options)
    request.check()
    comparison = make_comparison(rules, rules.problems[0], Cache(request.table, keeps_work=True))
    with progress(dict.fromkeys(range(len(rules.entrants)), 1), "optimizer") as tick:
        showings = comparison.run(tick)

    plan = comparison.winning_run(showings[0])
    best = make_fit(train(plan)[0], plan, request)
    record = ranking_record(comparison, showings, rules.seeds, request)
    curves = {each.entry.optimizer: each.followed.typical for each in showings}
    paths = {each.entry.optimizer: each.followed.first.coefficients for each in showings}
    return request.finish(Ranking(record, best, curves, paths))
