"""Explains why a run failed, and finds the settings that cure it.

Settings are advised only if theory vouches for them, or if they were tried and converged to a fit
that is no worse. Such a trial is called a rehearsal. Where none converged, the advice says so.
"""

import math
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import ROUND_DOWN, Context
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from regjax.config.groups import Choice, Pending, choose
from regjax.config.options import MAX_STEPS, Init, NamedBounds, Scaling
from regjax.config.settings import Settings, as_options, changed_options, usual
from regjax.core.optimizers.behaviour import Behaviour
from regjax.core.optimizers.factory import make_optimizer
from regjax.errors import listed
from regjax.exact.bounds import Box, Runaway
from regjax.numerics.arrays import Params
from regjax.problem import Problem
from regjax.records.fit import Options
from regjax.records.runs import Symptoms
from regjax.report.commands import typed
from regjax.status import Cause, Status
from regjax.verdict.causes import condition_number, stable_rate

# The error must shrink by e this many times to get from a gap of 1 to an error of 1e-15.
_E_FOLDS = 35
# A cure that needs more steps than this is not advised.
_PRACTICAL_STEPS = 1e6
# The advice is this many times the steps that theory needs, rounded to one digit.
_SPARE = 1.5
# The number of starts that is tried as a last resort.
_MORE_STARTS = 64
# A run that needs more steps than this to reach a bound is better started beside it.
_BOUNDED_STEPS = 1000
# The most sets of bounds that are tried.
_MOST_BOXES = 3
# A fit is as good as another if its loss is higher by at most this share,
_SAME_LOSS = 1e-6
# plus this gap.
_SAME_GAP = 1e-12
# On a whitened squared loss, plain descent arrives at any rate between these shares of its limit.
_SURE_RATES = (0.01, 0.4)

_BLOWN = "The rate is too large: the loss blew up."
_SEARCHED = "With null in init, the start is searched for, and from there the fit converges."
_NO_REMEDY = "No other settings were found that converge to a fit at least as good."
_SEARCH_FAILED = (
    "The search for a start found no fit that is better than a constant. If the data do follow "
    "this model, give rough values in init."
)
_SEARCH_MAY_HAVE_FAILED = (
    "The search for a start may have missed a better fit, so try rough values in init."
)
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
    Cause.WEAK: "The loss does not determine {weak} here: the run is on a plateau, or these "
    "parameters have the same effect. Start elsewhere, or hold one with fixed, or drop it.",
    Cause.LOCAL: "The run stopped short of a better local optimum that the reference found.",
    Cause.UNCONFIRMED: "The reference could not confirm a local optimum near this run: the model "
    "or the loss has a kink here, or there is no minimum.",
}


class Bounded(NamedTuple):
    """Bounds within which the reference confirms an optimum."""

    box: Box
    optimum: Params
    loss: float


class Rehearsal(Protocol):
    """Tries settings and bounds on the failed run's problem."""

    def attempt(self, run: Settings, most_loss: float) -> Settings | None:
        """Return the settings as they were tried, if they converge with at most this loss."""

    def bounds(self, leader: str | None) -> Iterator[Bounded]:
        """Yield bounds that cost the fit little, beginning with those on the parameter `leader`."""


@dataclass(frozen=True)
class Failure:
    """A run that did not converge, with all that its advice depends on."""

    run: Settings
    problem: Problem
    optimizer: Behaviour
    has_constant_rate: bool
    status: Status
    cause: Cause
    seen: Symptoms
    loss: float
    is_flat: bool  # whether the best fit that was found is no better than a constant

    def as_good_as(self, loss: float) -> float:
        """Return the highest loss that counts as no worse than this one."""
        if self.problem.is_analytic or not math.isfinite(loss):  # there is one optimum, or no fit
            return math.inf
        return loss + _SAME_LOSS * abs(loss) + _SAME_GAP * self.seen.unit

    @property
    def was_searched(self) -> bool:
        """Whether the search chose the start of any parameter."""
        init = self.problem.model.init
        return init is not None and bool(np.isnan(init).any())

    @property
    def is_separated(self) -> bool:
        """Whether the model separates the rows, so that no start leads to an optimum."""
        return bool(self.seen.runaway and self.seen.runaway.separates_rows)

    @property
    def is_misplaced(self) -> bool:
        """Whether the fault lies with where the run went, and not with how it stepped."""
        return self.cause in (Cause.LOCAL, Cause.UNCONFIRMED, Cause.WEAK, Cause.RUNAWAY)

    @property
    def stable_rate(self) -> float | None:
        return stable_rate(self.optimizer, self.seen.curvature)

    @property
    def is_smooth(self) -> bool:
        return not self.problem.loss.is_kinked


class Advice(NamedTuple):
    sentences: tuple[str, ...]
    remedy: Options  # the options to change; empty if no cure was found


def _rounded_down(value: float, digits: int) -> float:
    nudged = float(value) * (1 + 1e-12)  # so that 0.49999999999999994 is 0.5
    return float(Context(digits, ROUND_DOWN).create_decimal(repr(nudged)))


def rate_text(rate: float) -> str:
    """Format a learning rate with up to four digits, as a user would type it."""
    if 1e-3 <= rate < 1e4:
        return f"{rate:.4g}"
    mantissa, exponent = f"{rate:.3e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"


def _runaway_sentence(runaway: Runaway) -> str:
    ways = [f"{name} to +infinity" for name in runaway.rising]
    ways += [f"{name} to -infinity" for name in runaway.falling]
    falls = f"the loss keeps falling as parameters run away ({listed(ways)})"
    if runaway.separates_rows:
        return (
            f"There is no optimum: {falls}. The model separates the rows, as when all the 0s lie "
            "on one side of a boundary and all the 1s on the other, or a level has only 0s. Ever "
            "larger coefficients then fit ever better. Drop the terms that separate the rows, or "
            "add rows that overlap."
        )
    return (
        f"There is no best fit this way: {falls}. Use a simpler model, or bounds that you can "
        "defend."
    )


def _explanation(failure: Failure) -> list[str]:
    """Return the sentences that say what went wrong."""
    if failure.is_misplaced and failure.was_searched and failure.is_flat:
        return [_SEARCH_FAILED]
    if failure.cause is Cause.RUNAWAY and failure.seen.runaway:
        return [_runaway_sentence(failure.seen.runaway)]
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
    """Work out the rate and the steps that plain descent needs on this quadratic.

    Return the sentences and the cure. The cure is None for any other kind of run.
    """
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
    """Return the run with this optimizer and schedule, at `times` the optimizer's default rate."""
    optimizer = optimizer._replace(default_lr=make_optimizer(optimizer).default_lr)
    lr = float(f"{optimizer.default_lr * times:.6g}")
    return run._replace(optimizer=optimizer, lr=lr, schedule=choose("schedule", schedule))


def _with_own_optimizer(failure: Failure, safe: Settings) -> Iterator[Settings]:
    """Yield the run's own optimizer at its usual settings, with likely rates and schedules."""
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
    """Return the run with each of the optimizers that most often solve its kind of problem."""
    if not failure.problem.is_analytic:
        names = ["lm", "lbfgs" if failure.is_smooth else "adam"]
    else:
        names = ["sgd"] if failure.is_smooth else ["shor", "momentum", "adam"]
    return [_with(safe, choose("optimizer", name)) for name in names]


def _safe_settings(failure: Failure) -> Settings:
    """Return the run without whatever else could keep an optimizer from arriving."""
    run, seen = failure.run, failure.seen
    safe = run._replace(scaling=Scaling.WHITEN, batch_size=None, steps=usual("steps"), epochs=None)
    if failure.cause is Cause.ROUNDING:
        safe = safe._replace(tol="auto")
    has_default_start = failure.problem.model.init is None
    if has_default_start and not (seen.start_gap <= 1 and seen.is_confirmed):
        safe = safe._replace(init=())
    return safe


def _is_sure(failure: Failure, candidate: Settings) -> bool:
    """Say whether theory vouches for a candidate, so that it needs no rehearsal."""
    behaviour = failure.optimizer
    if not (failure.seen.curvature and behaviour.stable_limit) or behaviour.momentum:
        return False
    is_in_range = _SURE_RATES[0] < candidate.lr / behaviour.stable_limit < _SURE_RATES[1]
    return is_in_range and candidate.optimizer == failure.run.optimizer


def _as_nulls(init: Init) -> Init:
    """Return an `init` with the same parameters, each of which is to be searched for."""

    def null(start: object) -> tuple[None, ...] | None:
        return (None,) * len(start) if isinstance(start, tuple) else None

    return tuple((each[0], null(each[1])) if isinstance(each, tuple) else None for each in init)


def _other_steps(failure: Failure) -> Iterator[Settings]:
    """Yield ways to step from the same start: the run's own optimizer, then reliable ones."""
    safe = _safe_settings(failure)
    reliable = _with_reliable_optimizers(failure, safe)
    if failure.problem.is_analytic or failure.is_smooth:
        yield from _with_own_optimizer(failure, safe)
    yield from reliable
    if failure.problem.is_analytic and failure.cause is not Cause.ROUNDING:
        yield reliable[0]._replace(steps=min(10 * max(failure.seen.budget, safe.steps), MAX_STEPS))


def _with_lm(failure: Failure) -> Settings:
    return _with(_safe_settings(failure), choose("optimizer", "lm"))


def _searched_starts(failure: Failure) -> Iterator[Settings]:
    """If the user gave a nonlinear model its start, yield runs that search for one instead."""
    nulls = _as_nulls(failure.run.init)
    if failure.problem.model.init is None or nulls == failure.run.init:
        return
    if failure.is_misplaced and not failure.seen.runaway:
        yield from _with_own_optimizer(failure, _safe_settings(failure)._replace(init=nulls))
    yield _with_lm(failure)._replace(init=nulls)


def _first_that_works(
    failure: Failure, candidates: Iterable[Settings], rehearsal: Rehearsal
) -> Settings | None:
    """Return the first candidate that is sure to converge or is seen to, if there is one."""
    for candidate in dict.fromkeys(candidates):
        if candidate == failure.run:
            continue
        if _is_sure(failure, candidate):
            return candidate
        if tried := rehearsal.attempt(candidate, failure.as_good_as(failure.loss)):
            return tried
    return None


def _within(failure: Failure, box: Box) -> NamedBounds:
    """Return the run's own bounds, together with those that the box adds."""
    model, limits = failure.problem.model, dict(failure.run.bounds)
    before = Box(*model.bounds) if model.bounds else Box.open(len(model.names))
    for index in np.flatnonzero((box.low != before.low) | (box.high != before.high)).tolist():
        low, high = (float(side[index]) if np.isfinite(side[index]) else None for side in box)
        limits[model.names[index]] = (low, high)
    return tuple(limits.items())


def _with_bounds(failure: Failure, rehearsal: Rehearsal) -> tuple[Settings, float] | None:
    """Find settings with bounds that converge, and return them with their loss.

    They keep a start that the user gave if that works, or else start beside the bounded optimum.
    """
    run, model, runaway = failure.run, failure.problem.model, failure.seen.runaway
    if model.init is None or failure.is_flat or not (runaway or failure.seen.weak):
        return None
    for found in islice(rehearsal.bounds(runaway.leader if runaway else None), _MOST_BOXES):
        bounds, most_loss = _within(failure, found.box), failure.as_good_as(found.loss)
        bounded = run._replace(bounds=bounds)
        briefly = bounded._replace(steps=min(run.steps, _BOUNDED_STEPS))
        is_outside = (model.init < found.box.low) | (model.init > found.box.high)
        # The schedule must not depend on the steps, or a brief run would say nothing of this one.
        may_keep_start = failure.has_constant_rate and not (
            failure.was_searched or is_outside.any()
        )
        if may_keep_start and rehearsal.attempt(briefly, most_loss):
            return bounded, found.loss
        start = found.box.clip(np.array([float(f"{value:.6g}") for value in found.optimum]))
        beside = _with_lm(failure)._replace(bounds=bounds, init=model.as_init(start))
        if tried := rehearsal.attempt(beside, most_loss):
            return tried, found.loss
    return None


def _cost_sentence(failure: Failure, bounded_loss: float) -> str:
    losses = f"a loss of {bounded_loss:.5g}, against this run's {failure.loss:.5g}"
    return f"Within the bounds below the fit converges, at {losses}."


def _by_rehearsal(failure: Failure, rehearsal: Rehearsal) -> tuple[list[str], Settings | None]:
    """Try settings from the least change to the greatest, and return the first that work."""
    candidates = [] if failure.is_misplaced else list(_other_steps(failure))
    if not failure.is_separated:
        candidates += _searched_starts(failure)
    if failure.is_misplaced and not failure.seen.runaway:
        candidates.append(_with_lm(failure))
    if cure := _first_that_works(failure, candidates, rehearsal):
        return [], cure
    if bounded := _with_bounds(failure, rehearsal):
        return [_cost_sentence(failure, bounded[1])], bounded[0]
    if failure.problem.is_analytic or failure.is_separated:
        return [], None
    more_starts = _with_lm(failure)._replace(starts=max(_MORE_STARTS, failure.run.starts))
    return [], _first_that_works(failure, [more_starts], rehearsal)


def _changes(run: Settings, cure: Settings) -> dict[str, object]:
    """Return the options that turn the run into the cure.

    None takes back a setting that belonged to a choice which the cure replaces.
    """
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


def _on_changes(failure: Failure, cure: Settings) -> list[str]:
    """Return sentences that say why the cure changes the optimizer or the start, if it does."""
    sentences, name = [], failure.run.optimizer.name
    is_another = cure.optimizer.given != failure.run.optimizer.given
    if is_another and not failure.is_misplaced and failure.cause not in (Cause.STILL, Cause.UPHILL):
        sentences.append(
            f"No settings were found that bring {name} to this optimum, "
            "so these use another optimizer."
        )
    if cure.init != failure.run.init and cure.bounds == failure.run.bounds:
        is_searched = failure.problem.model.init is not None
        sentences.append(_SEARCHED if is_searched else "This init is worse than the default start.")
    return sentences


def advise(failure: Failure, rehearsal: Rehearsal) -> Advice:
    """Explain a failure, and give the options that cure it if any were found."""
    sentences = _explanation(failure)
    on_theory, cure = _by_theory(failure)
    sentences += on_theory
    if cure is None or cure == failure.run:
        on_cost, cure = _by_rehearsal(failure, rehearsal)
        sentences += on_cost
    remedy = _changes(failure.run, cure) if cure else {}
    if cure and remedy:
        return Advice((*sentences, *_on_changes(failure, cure), _run_again(remedy)), remedy)
    if (
        failure.is_misplaced
        and failure.was_searched
        and not (failure.is_flat or failure.is_separated)
    ):
        sentences.append(_SEARCH_MAY_HAVE_FAILED)
    return Advice((*sentences, _NO_REMEDY), {})
