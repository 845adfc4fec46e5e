"""What to say about a failed run, and the settings that cure it."""

import math
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import ROUND_DOWN, ROUND_UP, Context
from typing import NamedTuple

import numpy as np

from regjax.config.groups import Choice, Pending, choose
from regjax.config.options import MAX_STEPS, Init, Scaling
from regjax.config.settings import Settings, as_options, changed_options, usual
from regjax.core.behaviour import Behaviour
from regjax.core.optimizers import make_optimizer
from regjax.exact.bounds import Runaway
from regjax.problem import Problem
from regjax.records import Options, Symptoms
from regjax.report.commands import typed
from regjax.search.search import NoStart
from regjax.status import Cause, Status
from regjax.verdict.causes import condition_number, stable_rate

Rehearse = Callable[[Settings], bool | None]  # whether they converge; None if they cannot be tried

_E_FOLDS = 35  # from a gap of 1 to an error of 1e-15
_PRACTICAL_STEPS = 1e6
_SPARE = 1.5  # times the steps that theory needs, which is then rounded to one digit
_MORE_STARTS = 64
_BOUNDED_STEPS = 1000  # a run that needs more to reach a bound is better started beside it
# On a whitened squared loss, plain descent arrives at any rate between these shares of its limit.
_SURE_RATES = (0.01, 0.4)

_BLOWN = "The rate is too large: the loss blew up."
_SEARCHED = "With null in init, the start is searched for."
_SENTENCES = {
    Cause.TOO_LARGE: "The rate is too large: the run jumps around the optimum.",
    Cause.TOO_SMALL: "The rate is too small to arrive in these steps.",
    Cause.TOO_FEW: "The steps ran out while the run was still improving.",
    Cause.NOISE: "The run is at the noise floor of mini-batches, where each batch pulls its own "
    "way. Full batches end that; a looser tol accepts it.",
    Cause.CONDITION: "{conditioned}: a rate that is stable in the steepest direction crawls in the "
    "flattest.",
    Cause.MOMENTUM: "The momentum is so high that the run swings around the optimum.",
    Cause.DECAY: "The weight decay in {optimizer} pulls the coefficients away from the optimum of "
    "this loss.",
    Cause.STILL: "The run does not move: the updates of {optimizer} are zero, whatever the "
    "gradient.",
    Cause.UPHILL: "The updates of {optimizer} follow the gradient uphill. Optax adds them, so they "
    "need a minus sign.",
    Cause.ROUNDING: "Rounding in float64 allows no closer fit with these settings.",
    Cause.WEAK: "The data do not determine {weak} here: this is a plateau, or these parameters "
    "have the same effect. Start elsewhere, or drop one from the model.",
    Cause.LOCAL: "The run stopped short of a better local optimum that the reference found.",
    Cause.UNCONFIRMED: "The reference could not confirm a local optimum near this run: the model "
    "or the loss has a kink here, or there is no minimum.",
}


@dataclass(frozen=True)
class Failure:
    run: Settings
    problem: Problem
    optimizer: Behaviour
    has_constant_rate: bool
    status: Status
    cause: Cause
    seen: Symptoms

    @property
    def stable_rate(self) -> float | None:
        return stable_rate(self.optimizer, self.seen.curvature)

    @property
    def is_smooth(self) -> bool:
        return not self.problem.loss.is_kinked


class Advice(NamedTuple):
    sentences: tuple[str, ...]
    remedy: Options  # the options to change


def _rounded_down(value: float, digits: int) -> float:
    nudged = float(value) * (1 + 1e-12)  # so that 0.49999999999999994 is 0.5
    return float(Context(digits, ROUND_DOWN).create_decimal(repr(nudged)))


def rate_text(rate: float) -> str:
    if 1e-3 <= rate < 1e4:
        return f"{rate:.4g}"
    mantissa, exponent = f"{rate:.3e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"


def _explanation(failure: Failure) -> list[str]:
    name, condition = failure.run.optimizer.name, condition_number(failure.seen.curvature)
    conditioned = "The features are not whitened"
    if condition:
        conditioned = f"The condition number is {condition:.2g}"
    weak = ", ".join(failure.seen.weak)
    opening = _SENTENCES[failure.cause].format(conditioned=conditioned, weak=weak, optimizer=name)
    if failure.cause is not Cause.TOO_LARGE:
        return [opening]
    sentences = [_BLOWN if failure.status is Status.DIVERGED else opening]
    if limit := failure.stable_rate:
        method = f"With this momentum, {name}" if failure.optimizer.momentum else "Plain descent"
        below = rate_text(_rounded_down(limit, 4))
        sentences.append(f"{method} on all rows needs lr below {below} here.")
    return sentences


def _by_theory(failure: Failure) -> tuple[list[str], Settings | None]:
    """For plain descent on a quadratic: the rate and the steps that suit this very problem."""
    run, seen, limit = failure.run, failure.seen, failure.stable_rate
    is_plain = not (failure.optimizer.momentum or run.batch_size)
    if not (limit and is_plain) or failure.cause is Cause.ROUNDING:
        return [], None
    lr, condition = _rounded_down(limit / 2, 2), condition_number(seen.curvature) or 1.0
    shrink = min(max(2 * lr / limit / condition, 1e-200), 0.999)  # of the slowest error, in a step
    needed = (_E_FOLDS + math.log(max(seen.start_gap, 1.0)) / 2) / -math.log1p(-shrink)
    if not needed <= _PRACTICAL_STEPS:
        too_many = f"would need about {needed:.0e} steps at this condition number"
        return [f"A rate of {rate_text(lr)} is stable, but {too_many}."], None
    if failure.status is Status.STALLED and failure.cause is not Cause.TOO_LARGE:
        return [], None
    cure, steps = run._replace(lr=lr), int(float(f"{_SPARE * needed + 10:.1g}"))
    if steps > seen.budget:
        cure = cure._replace(steps=steps, epochs=None)
    if not failure.has_constant_rate:
        cure = cure._replace(schedule=choose("schedule", "constant"))
    return [f"A rate of {rate_text(lr)} works."], cure


def _with(run: Settings, optimizer: Choice, schedule: str = "auto", times: float = 1.0) -> Settings:
    """At `times` the optimizer's default rate."""
    optimizer = optimizer._replace(default_lr=make_optimizer(optimizer).default_lr)
    lr = float(f"{optimizer.default_lr * times:.6g}")
    return run._replace(optimizer=optimizer, lr=lr, schedule=choose("schedule", schedule))


def _with_own_optimizer(failure: Failure, safe: Settings) -> Iterator[Settings]:
    """At its usual settings, with the rates and schedules that are likeliest to suit it."""
    behaviour = failure.optimizer
    settings = {  # where its file leaves a value open, the run's own stays
        name: safe.optimizer.get(name) if isinstance(value, Pending) else value
        for name, value in choose("optimizer", safe.optimizer.given).settings
    }
    searches_a_kink = behaviour.searches and not failure.is_smooth
    if not behaviour.moves or behaviour.ascends or searches_a_kink:
        return
    if behaviour.decays:
        if "weight_decay" not in settings:
            return
        settings["weight_decay"] = 0.0
    optimizer = safe.optimizer._replace(settings=tuple(settings.items()))
    # Steps that keep their size near the optimum need a rate that decays. A kinked loss has one.
    schedule = "exponential" if failure.is_smooth and not behaviour.settles else "auto"
    yield _with(safe, optimizer, schedule)
    if failure.problem.is_analytic:  # any other takes seconds to rehearse
        yield _with(safe, optimizer, "auto", 10.0)
        yield _with(safe, optimizer, schedule, 0.1)


def _with_reliable_optimizers(failure: Failure, safe: Settings) -> list[Settings]:
    if not failure.problem.is_analytic:
        names = ["lbfgs" if failure.is_smooth else "adam"]
    else:
        names = ["sgd"] if failure.is_smooth else ["shor", "momentum", "adam"]
    return [_with(safe, choose("optimizer", name)) for name in names]


def _safe_settings(failure: Failure) -> Settings:
    """The run, without whatever else could keep an optimizer from arriving."""
    run, seen = failure.run, failure.seen
    safe = run._replace(scaling=Scaling.WHITEN, batch_size=None, steps=usual("steps"), epochs=None)
    if failure.cause is Cause.ROUNDING:
        safe = safe._replace(tol="auto")
    has_default_start = failure.problem.model.init is None
    if has_default_start and not (seen.start_gap <= 1 and seen.is_confirmed):
        safe = safe._replace(init=())
    return safe


def _is_sure(failure: Failure, candidate: Settings) -> bool:
    """Whether theory vouches for it."""
    behaviour = failure.optimizer
    if not (failure.seen.curvature and behaviour.stable_limit) or behaviour.momentum:
        return False
    is_in_range = _SURE_RATES[0] < candidate.lr / behaviour.stable_limit < _SURE_RATES[1]
    return is_in_range and candidate.optimizer == failure.run.optimizer


def _as_nulls(init: Init) -> Init:
    """The same parameters, each to be searched for."""

    def null(start: object) -> tuple[None, ...] | None:
        return (None,) * len(start) if isinstance(start, tuple) else None

    return tuple((each[0], null(each[1])) if isinstance(each, tuple) else None for each in init)


def _with_searched_start(failure: Failure, safe: Settings, rehearse: Rehearse) -> Settings | None:
    """If the user gave a nonlinear model its start, and it converges from the search's."""
    nulls = _as_nulls(failure.run.init)
    if failure.problem.model.init is None or nulls == failure.run.init:
        return None
    safe = safe._replace(init=nulls)
    own = _with_own_optimizer(failure, safe)
    for candidate in dict.fromkeys([*own, _with(safe, choose("optimizer", "lm"))]):
        with suppress(NoStart):
            if rehearse(candidate) is not False:
                return candidate
    return None


def _by_rehearsal(failure: Failure, rehearse: Rehearse) -> Settings:
    """Settings that converge, with the run's own optimizer if any that are tried do."""
    run, safe, is_analytic = failure.run, _safe_settings(failure), failure.problem.is_analytic
    own = list(_with_own_optimizer(failure, safe))
    starts = max(_MORE_STARTS, run.starts)
    if failure.cause in (Cause.LOCAL, Cause.UNCONFIRMED, Cause.WEAK):  # the start is at fault
        if searched := _with_searched_start(failure, safe, rehearse):
            return searched
        has_more_to_try = starts > run.starts or safe.init != run.init
        return [*own, safe][0]._replace(starts=starts) if has_more_to_try else run

    reliable = _with_reliable_optimizers(failure, safe)
    if not is_analytic and not failure.is_smooth:
        return reliable[0]._replace(starts=starts)
    for candidate in dict.fromkeys([*own, *reliable]):
        if candidate == run:
            continue
        if _is_sure(failure, candidate) or (candidate in reliable and not is_analytic):
            return candidate
        converges = rehearse(candidate)
        if converges or (converges is None and is_analytic):
            return candidate
    if failure.cause is Cause.ROUNDING:
        return run
    longer = min(10 * max(failure.seen.budget, safe.steps), MAX_STEPS)
    return reliable[0]._replace(steps=longer)


def _runaway_sentence(runaway: Runaway) -> str:
    ways = [f"{name} to +infinity" for name in runaway.rising]
    ways += [f"{name} to -infinity" for name in runaway.falling]
    return (
        f"There is no best fit: the loss keeps falling as parameters run away ({', '.join(ways)}). "
        f"Use a simpler model, or bounds that you can defend. One on {runaway.leader} is enough."
    )


def _with_bound(failure: Failure, runaway: Runaway, rehearse: Rehearse) -> Settings:
    """From the run's own start if that converges, or else from beside the bounded optimum."""
    run, model = failure.run, failure.problem.model
    index, limits = model.names.index(runaway.leader), dict(run.bounds)
    limit = float(Context(2, ROUND_UP).create_decimal(repr(runaway.held[index])))
    kept = [float(side[index]) for side in model.bounds or ()] or [-math.inf, math.inf]
    low, high = (None if math.isinf(side) else side for side in kept)
    limits[runaway.leader] = (low, limit) if limit > 0 else (limit, high)
    bounded = run._replace(bounds=tuple(limits.items()))
    assert model.init is not None
    briefly = bounded._replace(steps=min(run.steps, _BOUNDED_STEPS), epochs=None)
    if not model.init[index] / limit > 1 and rehearse(briefly):
        return bounded
    start = np.array([float(f"{value:.6g}") for value in runaway.held])
    start = np.clip(start, *model.bounds) if model.bounds else start
    safe = _with(_safe_settings(failure), choose("optimizer", "lm"))
    return safe._replace(bounds=bounded.bounds, init=model.as_init(start))


def _changes(run: Settings, cure: Settings) -> dict[str, object]:
    """The options to add to the run's own. Null takes back a setting of a replaced choice."""
    now, wanted = as_options(run), as_options(cure)
    changes = {key: value for key, value in wanted.items() if now.get(key, value) != value}
    changes |= {key: None for key in changed_options(run) if key not in wanted}
    if "optimizer" in changes:  # the old rate may have been typed
        changes["lr"] = cure.lr
    elif changes.keys() - {"bounds", "init"} and cure.optimizer.shrinks_steps:
        changes["optimizer"] = wanted["optimizer"]  # or a typed rate would bring in plain descent
    return changes


def _run_again(remedy: Options) -> str:
    return "Run again with: " + shlex.join(f"{key}={typed(value)}" for key, value in remedy.items())


def advise(failure: Failure, rehearse: Rehearse) -> Advice:
    if failure.cause is Cause.RUNAWAY and (runaway := failure.seen.runaway):
        remedy = _changes(failure.run, _with_bound(failure, runaway, rehearse))
        return Advice((_runaway_sentence(runaway), _run_again(remedy)), remedy)
    on_theory, cure = _by_theory(failure)
    if cure is None or cure == failure.run:
        cure = _by_rehearsal(failure, rehearse)
    sentences, remedy = [*_explanation(failure), *on_theory], _changes(failure.run, cure)
    is_another = cure.optimizer.given != failure.run.optimizer.given
    if is_another and failure.cause not in (Cause.STILL, Cause.UPHILL):
        sentences.append(
            f"No settings were found that bring {failure.run.optimizer.name} to this optimum, "
            "so these use another optimizer."
        )
    if "init" in remedy:
        is_searched = failure.problem.model.init is not None
        sentences.append(_SEARCHED if is_searched else "This init is worse than the default start.")
    if remedy:
        sentences.append(_run_again(remedy))
    return Advice(tuple(sentences), remedy)
