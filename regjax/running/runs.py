"""Resolves options into the `Settings` of each run.

`config` does most of that. This module adds the defaults and the refusals that depend on what the
model, the loss and the optimizer are, since those must first be built.
"""

from collections.abc import Collection, Sequence
from functools import cache

from regjax.config import grid
from regjax.config.grid import NOTHING_DERIVED, Axis, Derived
from regjax.config.groups import Choice, build, choose, open_settings, signature, with_set_elsewhere
from regjax.config.kinds import hashable
from regjax.config.options import Scaling
from regjax.config.settings import WARMUP, Options, Settings, group_keys, resolve, usual
from regjax.core.losses import Loss
from regjax.core.optimizers.factory import Optimizer, make_optimizer, structure
from regjax.core.penalties import NO_PENALTY, Penalty
from regjax.core.schedules import make_schedule
from regjax.errors import InputError
from regjax.exact.solvers import solver_for
from regjax.models.basis import Basis
from regjax.models.families import BasisFamily, Family
from regjax.running.models import with_own_parameters
from regjax.training.method import Method
from regjax.traits import Traits

_QUADRATIC = Traits.LINEAR_MODEL | Traits.QUADRATIC_LOSS | Traits.QUADRATIC_PENALTY
# A sweep over one of these is taken to be tuning plain gradient descent.
_TUNING_KEYS = ("lr", "schedule", "schedule.warmup", "scaling", "batch_size")


def make_loss(choice: Choice) -> Loss:
    loss = build(choice)
    if not isinstance(loss, Loss):
        raise InputError(
            f"The _target_ of the loss {choice.name} must return a regjax.core.losses.Loss."
        )
    return loss


def make_penalty(choice: Choice) -> Penalty:
    if choice.target is None:
        return NO_PENALTY
    penalty = build(choice)
    if not isinstance(penalty, Penalty) or bool(penalty.function) != bool(penalty.proximal):
        raise InputError(
            f"The _target_ of the penalty {choice.name} must return a "
            "regjax.core.penalties.Penalty, with both a function and its proximal step."
        )
    return penalty


def make_family(choice: Choice) -> Family:
    built = build(choice)
    family: Family = BasisFamily(built) if isinstance(built, Basis) else built
    if not hasattr(family, "for_columns"):
        raise InputError(
            f"The _target_ of the model {choice.name} must be one of regjax.models.families, "
            "or return a regjax.models.basis.Basis."
        )
    return family


class Parts:
    """Builds each model family, loss, penalty and optimizer once.

    A user's code may change between calls, so each call of regjax has its own instance.
    """

    def __init__(self, claimed: Collection[str] = (), swept: Collection[str | None] = ()) -> None:
        """Take what a sweep says about its runs as a whole.

        `claimed` are optimizer settings that go only to the optimizers whose configs list them.
        `swept` are the keys of the axes.
        """
        self._claimed = claimed
        self._swept = swept
        self.loss = cache(make_loss)
        self.family = cache(make_family)
        self._penalty = cache(make_penalty)
        self._optimizer = cache(make_optimizer)

    def optimizer(self, choice: Choice) -> Optimizer:
        return self._optimizer(structure(choice))

    def is_analytic(self, run: Settings) -> bool:
        return self.family(run.model).is_linear and self.loss(run.loss).is_analytic

    def penalty(self, run: Settings) -> Penalty:
        return self._penalty(run.penalty).with_ridge(run.l2)

    def traits(self, run: Settings) -> Traits:
        return Traits.of(self.family(run.model).is_linear, self.loss(run.loss), self.penalty(run))

    def always_defaults_to_sgd(self, run: Settings) -> bool:
        """Say whether the problem is a quadratic, whose default optimizer is always sgd."""
        return _QUADRATIC in self.traits(run)

    def method(self, run: Settings, rows: int) -> Method:
        """Build the run's way of training on this many rows, and settle an automatic schedule."""
        schedule, is_kinked = run.schedule, self.loss(run.loss).is_kinked
        is_automatic = schedule.target is None
        if is_automatic:  # a noisy gradient, or a subgradient, does not shrink near the optimum
            restarts = is_kinked and not run.optimizer.shrinks_steps
            on_all_rows = "restarts" if restarts else "constant"
            name = "cosine" if run.batch_size else on_all_rows
            schedule = choose("schedule", name).with_settings(dict(schedule.settings))
        return Method(
            optimizer=self.optimizer(run.optimizer),
            schedule=make_schedule(schedule, run.budget(rows)),
            tol=None if run.tol == "auto" else float(run.tol),
            target=run.target,
            scaling=run.scaling,
            batch_size=run.batch_size,
            seed=run.seed if run.shuffle else None,
            starts=run.starts,
            keeps_best=is_automatic and is_kinked,
        )

    def _with_factory_settings(self, group: str, member: object, options: Options) -> Choice:
        """Choose a group's member, and add the given settings that only its factory takes."""
        choice = choose(group, member)
        given = {key for key in group_keys(options) if key.startswith(f"{group}.")}
        given -= set(choice.options(group))
        added: dict[str, object] = {"warmup": 0} if WARMUP in given else {}
        if choice.has_file:
            given -= set(self._claimed)
        for parameter in open_settings(group, choice) if given else ():
            key = f"{group}.{parameter.name}"
            if key in given:  # a default tells the setting's kind; without one, the value must
                has_kind = isinstance(parameter.default, int | float | tuple)
                added[parameter.name] = parameter.default if has_kind else hashable(options[key])
        return choice.with_settings(added)

    def _usual_optimizer(self, run: Settings, options: Options, applied: set[str]) -> str:
        """Name the default optimizer for a run.

        Whoever sets a rate, a schedule or the like on an analytic problem is tuning plain gradient
        descent, and gets that.
        """
        if not self.is_analytic(run):
            return "lbfgs" if self.family(run.model).is_linear else "lm"
        is_tuned = (
            bool(run.lr or run.batch_size or run.schedule.target or run.schedule.settings)
            or run.scaling is not Scaling.WHITEN
            or any(key in self._swept and key in options for key in _TUNING_KEYS)
            or any(key.startswith("optimizer.") for key in applied)
        )
        if is_tuned or self.always_defaults_to_sgd(run):
            return "sgd"
        return "shor" if self.loss(run.loss).is_kinked else "lm"

    def resolve(self, options: Options, used: set[str]) -> Settings:
        """Resolve one run's options, and add the keys that applied to it to `used`."""
        options = with_set_elsewhere(options)
        schedule = self._with_factory_settings(
            "schedule", options.get("schedule", usual("schedule")), options
        )

        def resolve_with(optimizer: object, used: set[str]) -> Settings:
            choice = self._with_factory_settings("optimizer", optimizer, options)
            return resolve({**options, "optimizer": choice, "schedule": schedule}, used)

        applied: set[str] = set()
        run = resolve_with(options.get("optimizer", usual("optimizer")), applied)
        is_analytic = self.is_analytic(run)
        if (
            "optimizer" in options
            or (name := self._usual_optimizer(run, options, applied)) == "sgd"
        ):
            used |= applied
        else:
            run = resolve_with(name, used)
        solver_for(self.traits(run))  # refuses parts that do not go together
        if run.starts > 1 and is_analytic:
            raise InputError(
                "starts is for a custom model or loss; the built-in ones have a single optimum."
            )
        default_lr = self.optimizer(run.optimizer).default_lr
        optimizer = run.optimizer._replace(default_lr=default_lr)
        return run._replace(optimizer=optimizer, lr=run.lr or default_lr)


def _claimed_settings(options: Options, axes: Sequence[Axis]) -> set[str]:
    """Return the optimizer settings that some optimizer of the sweep lists as its own.

    In a sweep over sgd and momentum, sgd must stay plain, although its factory takes a momentum
    too.
    """
    members = [value for axis in axes if axis.key == "optimizer" for value in axis.values]
    bundles = [bundle for axis in axes if axis.key is None for _, bundle in axis.values]
    members += [each["optimizer"] for each in (options, *bundles) if "optimizer" in each]
    claimed: set[str] = set()
    for choice in (choose("optimizer", member) for member in members):
        claimed.update(choice.options("optimizer"))
        if not choice.has_file:
            claimed.update(f"optimizer.{each.name}" for each in signature(choice))
    return claimed


def expand(
    options: Options, axes: Sequence[Axis] = (), derived: Derived = NOTHING_DERIVED
) -> tuple[list[Settings], list[dict[str, object]]]:
    """Return the settings of each distinct run of the grid, and each run's swept values."""
    columns = grid.with_inner(axes)
    if options.get("by") is not None or any(axis.key == "by" for axis in columns):
        raise InputError(
            "by gives one fit for each group, with one value for each other option. "
            "In Python that is regjax.fit_groups."
        )
    parts = Parts(_claimed_settings(options, axes), [axis.key for axis in columns])
    runs, labels = grid.expand(options, axes, derived, parts.resolve)
    return with_own_parameters(runs, parts.family), labels
