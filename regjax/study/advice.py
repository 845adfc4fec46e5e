"""What to say about a failed run, and the settings that cure it."""

import math
from collections.abc import Callable, Iterator
from decimal import ROUND_DOWN, Context
from typing import Any, NamedTuple

from regjax.config.groups import Choice, choose, defaults
from regjax.config.options import MAX_STEPS
from regjax.config.settings import Settings, as_options, changed_options
from regjax.core.behaviour import Behaviour
from regjax.core.optimizers import with_default_rate
from regjax.study import causes
from regjax.study.causes import Symptoms, condition_number, stable_rate

Rehearse = Callable[
    [Settings], bool | None
]  # whether these settings converge; None if they cannot be tried

_BLOWN = "The rate is too large: the loss blew up."
_SENTENCES = {
    causes.TOO_LARGE: "The rate is too large: the run jumps around the optimum.",
    causes.TOO_SMALL: "The rate is too small to arrive in these steps.",
    causes.TOO_FEW: "The steps ran out while the run was still improving.",
    causes.NOISE: "The run is at the noise floor of mini-batches, where each batch pulls its own way. "
    "Full batches end that; a looser tol accepts it.",
    causes.CONDITION: "{conditioned}: a rate that is stable in the steepest direction crawls in the flattest.",
    causes.MOMENTUM: "The momentum is so high that the run swings around the optimum.",
    causes.DECAY: "The weight decay in {optimizer} pulls the coefficients away from the optimum of this loss.",
    causes.STILL: "The run does not move: the updates of {optimizer} are zero, whatever the gradient.",
    causes.UPHILL: "The updates of {optimizer} follow the gradient uphill. Optax adds them, so they need a minus sign.",
    causes.ROUNDING: "Rounding in float64 allows no closer fit with these settings.",
    causes.WEAK: "The data do not determine {weak} here: this is a plateau, or these parameters have the same "
    "effect. Start elsewhere, or drop one from the model.",
    causes.LOCAL: "The run stopped short of a better local optimum that the reference found.",
    causes.UNCONFIRMED: "The reference could not confirm a local optimum near this run: "
    "the model or the loss has a kink here, or there is no minimum.",
}


class Advice(NamedTuple):
    sentences: list[str]
    remedy: dict[str, Any]  # the options to change


def _down(value: float, digits: int) -> float:
    return float(Context(digits, ROUND_DOWN).create_decimal(repr(float(value) * (1 + 1e-12))))


def rate_text(value: float) -> str:
    if 1e-3 <= value < 1e4:
        return f"{value:.4g}"
    return f"{float(f'{value:.3e}'[:5]):g}e{math.floor(math.log10(value) + 1e-9)}"


def _plain_descent(run: Settings, limit: float, seen: Symptoms) -> tuple[float, float]:
    """Theory's rate for descent without momentum on this very problem, and the steps that it needs."""
    lr, condition = _down(limit / 2, 2), condition_number(seen.curvature) or 1.0
    shrink = min(max(2 * lr / limit / condition, 1e-200), 0.999)  # of the slowest error, in a step
    e_folds = 35 + math.log(max(seen.start_gap, 1.0)) / 2  # from the start to an error of 1e-15
    return lr, e_folds / -math.log1p(-shrink)


def _with_optimizer(
    run: Settings, optimizer: Choice, schedule: str = "auto", factor: float = 1.0
) -> Settings:
    lr = float(f"{optimizer.default_lr * factor:.6g}")
    return run._replace(optimizer=optimizer, lr=lr, schedule=choose("schedule", schedule))


def _with_own_optimizer(safe: Settings, behaviour: Behaviour) -> Iterator[Settings]:
    """The run's optimizer at its usual settings, with the rates and schedules that are likeliest to suit it."""
    if (
        not behaviour.moves or behaviour.ascends or (behaviour.searches and not safe.smooth)
    ):  # a line search needs a smooth loss
        return
    usual = dict(choose("optimizer", safe.optimizer.given).settings)
    if behaviour.decays:
        if "weight_decay" not in usual:
            return
        usual["weight_decay"] = 0.0
    optimizer = safe.optimizer._replace(settings=tuple(usual.items()))
    # Steps that keep their size near the optimum need a rate that decays. A kinked loss has one already.
    schedule = "exponential" if safe.smooth and not behaviour.settles else "auto"
    yield _with_optimizer(safe, optimizer, schedule)
    if not safe.custom:  # its rehearsals take seconds
        yield _with_optimizer(safe, optimizer, "auto", 10.0)
        yield _with_optimizer(safe, optimizer, schedule, 0.1)


def _with_reliable_optimizer(safe: Settings) -> list[Settings]:
    if safe.custom:
        names = ["lbfgs" if safe.smooth else "adam"]
    else:
        names = ["sgd"] if safe.smooth else ["sgd", "momentum", "adam"]
    return [_with_optimizer(safe, with_default_rate(choose("optimizer", name))) for name in names]


def _safe_settings(
    run: Settings, behaviour: Behaviour, cause: str, seen: Symptoms, rehearse: Rehearse
) -> Settings:
    """Settings that converge, with the run's own optimizer if any that were tried do."""
    safe = run._replace(
        scaling="whiten", batch_size=None, steps=defaults("train")["steps"], epochs=None
    )
    if cause == causes.ROUNDING:
        safe = safe._replace(tol="auto")
    if run.model.name != "custom" and not (
        seen.start_gap <= 1 and seen.confirmed
    ):  # the default start does better
        safe = safe._replace(init=())
    more_starts = max(64, run.starts)
    if cause in (
        causes.LOCAL,
        causes.UNCONFIRMED,
        causes.WEAK,
    ):  # the start is at fault, not the optimizer
        if more_starts == run.starts and safe.init == run.init:
            return run
        return (next(_with_own_optimizer(safe, behaviour), None) or safe)._replace(
            starts=more_starts
        )

    reliable = _with_reliable_optimizer(safe)
    if run.custom and not run.smooth:
        return reliable[0]._replace(starts=more_starts)
    candidates = [
        each
        for each in dict.fromkeys([*_with_own_optimizer(safe, behaviour), *reliable])
        if each != run
    ]
    for candidate in candidates:
        # A whitened squared loss has the curvature 2 or 1 in every direction, so theory needs no rehearsal.
        limit = behaviour.stable_limit if seen.curvature and not behaviour.momentum else None
        if limit and candidate.optimizer == run.optimizer and 0.01 < candidate.lr / limit < 0.4:
            return candidate
        if run.custom and candidate in reliable:
            return candidate
        outcome = rehearse(candidate)
        if outcome or (outcome is None and not run.custom):
            return candidate
    if cause == causes.ROUNDING:
        return run
    return reliable[len(reliable) // 2]._replace(
        steps=min(10 * max(seen.steps, safe.steps), MAX_STEPS)
    )


def _changes(run: Settings, cure: Settings) -> dict[str, Any]:
    """The options to add to the run's own. Null takes back a setting of a choice that has been replaced."""
    now, wanted = as_options(run), as_options(cure)
    changes = {key: value for key, value in wanted.items() if now.get(key, value) != value}
    changes |= {key: None for key in changed_options(run) if key not in wanted}
    if run.epochs is not None and cure.epochs is None:
        changes["steps"] = cure.steps
    if (
        "optimizer" in changes
    ):  # `lr` may have been typed, or may have been the old optimizer's default
        changes["lr"] = cure.lr
    return changes


def advise(
    run: Settings, behaviour: Behaviour, cause: str, seen: Symptoms, rehearse: Rehearse
) -> Advice:
    limit, kappa = stable_rate(behaviour, seen.curvature), condition_number(seen.curvature)
    name = run.optimizer.name
    conditioned = (
        f"The condition number is {kappa:.2g}" if kappa else "The features are not whitened"
    )
    opening = (
        _BLOWN if seen.status == "diverged" and cause == causes.TOO_LARGE else _SENTENCES[cause]
    )
    sentences = [opening.format(conditioned=conditioned, weak=", ".join(seen.weak), optimizer=name)]
    if limit and cause == causes.TOO_LARGE:
        method = f"With this momentum, {name}" if behaviour.momentum else "Plain descent"
        sentences.append(f"{method} on all rows needs lr below {rate_text(_down(limit, 4))} here.")

    cure = None
    if limit and not behaviour.momentum and not run.batch_size and cause != causes.ROUNDING:
        lr, needed = _plain_descent(run, limit, seen)
        if not needed <= 1e6:
            sentences.append(
                f"A rate of {rate_text(lr)} is stable, but would need about {needed:.0e} steps "
                "at this condition number."
            )
        elif cause == causes.TOO_LARGE or seen.status != "stalled":
            sentences.append(f"A rate of {rate_text(lr)} works.")
            cure, steps = run._replace(lr=lr), int(float(f"{needed * 1.5 + 10:.1g}"))
            if steps > seen.steps:
                cure = cure._replace(steps=steps, epochs=None)
            if run.schedule_name != "constant":
                cure = cure._replace(schedule=choose("schedule", "constant"))
    if cure in (None, run):
        cure = _safe_settings(run, behaviour, cause, seen, rehearse)

    remedy = _changes(run, cure)
    if "optimizer" in remedy and cause not in (causes.STILL, causes.UPHILL):
        sentences.append(
            f"No settings were found that bring {name} to this optimum, so these use another optimizer."
        )
    if "init" in remedy:
        sentences.append("This init is worse than the default start.")
    if remedy:
        typed = (
            f"{key}={'null' if value is None else str(value).lower()}"
            for key, value in remedy.items()
        )
        sentences.append(f"Run again with: {' '.join(typed)}")
    return Advice(sentences, remedy)
