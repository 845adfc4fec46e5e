"""Reads a comparison's options into its rules: the problems, the optimizers and what to tune."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from regjax.config.grid import NOTHING_DERIVED, Axis, Derived, Label, is_axis, spread_out
from regjax.config.groups import Choice, Range, choose, defaults, shipped_choices, signature
from regjax.config.kinds import is_list
from regjax.config.options import checked
from regjax.config.settings import Settings
from regjax.core.optimizers.factory import make_optimizer, structure
from regjax.errors import InputError
from regjax.records.fit import Options
from regjax.running.runs import expand
from regjax.tuning.candidates import rounded

_MOST_COARSE = 10_000  # the most combinations of rates and listed settings for one optimizer


def is_about_optimizers(key: str | None) -> bool:
    """Whether several values of this key are tuned within a problem, and are not more problems."""
    return key in ("optimizers", "lr", "seeds") or str(key).startswith("optimizer.")


@dataclass(frozen=True)
class Entrant:
    """An optimizer in a comparison."""

    name: str
    choices: Sequence[Choice]  # at each combination of the values that were listed
    ranges: Sequence[Range]  # its settings that are free to be tuned


@dataclass(frozen=True)
class Rules:
    """What a comparison is to run."""

    problems: Sequence[Settings]  # their optimizer and rate are placeholders
    labels: Sequence[Label]  # the swept values that name each problem
    entrants: Sequence[Entrant]
    rates: Sequence[float]  # in rising order
    seeds: int  # how many starts each finalist runs from
    listed: Sequence[str]  # the keys of the settings that were given as lists


def _optimizers(given: object) -> list[Choice]:
    """Read the `optimizers` option: one optimizer, a list of them, or a dict of them by name."""
    if isinstance(given, Mapping):
        return [choose("optimizer", each)._replace(name=str(name)) for name, each in given.items()]
    choices = {choose("optimizer", each): None for each in (given if is_list(given) else [given])}
    if len({choice.name for choice in choices}) < len(choices):
        raise InputError(
            "Two optimizers have one name. Rename one, or give them as a dict of names."
        )
    return list(choices)


def _with_usual_ranges(choice: Choice) -> Choice:
    """Give tuning ranges to a factory that has no config file.

    Each of its float settings gets the range that a shipped optimizer has for one of that name.
    """
    if choice.has_file:
        return choice
    usual = {each.setting: each for other in shipped_choices("optimizer") for each in other.tune}
    parameters = (each for each in signature(choice)[1:] if isinstance(each.default, float))
    own = {each.name: each.default for each in parameters if each.name in usual}
    tunable = choice.with_settings(own)._replace(tune=tuple(usual[name] for name in own))
    try:
        make_optimizer(structure(tunable))
    except InputError:  # it branches on such a setting, so that cannot vary within a compile
        return choice
    return tunable


def _listed_keys(optimizers: Sequence[Choice], settings: Options) -> list[str]:
    """Find the keys of the optimizer settings that were given several values.

    For a setting whose one value is itself a list, that takes a list of lists.
    """
    own = [pair for choice in optimizers for pair in choice.settings]
    if settings:
        own += [(each.name, each.default) for choice in optimizers for each in signature(choice)]
    tuples = {f"optimizer.{name}" for name, default in own if isinstance(default, tuple)}

    def is_listed(key: str, value: object) -> bool:
        return is_list(value) and any(map(is_list, value)) if key in tuples else is_axis(value)

    return [key for key, value in settings.items() if is_listed(key, value)]


def _entrants(
    optimizers: Sequence[Choice], settings: Options, listed: Sequence[str]
) -> list[Entrant]:
    """Expand each optimizer over the listed values. A setting that the user gave is not tuned."""
    fixed = {key: value for key, value in settings.items() if key not in listed}
    axes = [Axis("optimizer", "optimizer", list(map(_with_usual_ranges, optimizers)))]
    axes += [Axis(key, key, spread_out(settings[key])) for key in listed]
    by_name: dict[str, list[Choice]] = {}
    for run in expand(fixed, axes)[0]:
        by_name.setdefault(run.optimizer.name, []).append(run.optimizer)
    entrants = []
    for name, choices in by_name.items():
        free = [each for each in choices[0].tune if f"optimizer.{each.setting}" not in settings]
        entrants.append(Entrant(name, choices, free))
    return entrants


def _rates(given: object) -> list[float]:
    """Read the `lr` option into the sorted rates that the coarse round spans."""
    if given is None or (isinstance(given, str) and given == "auto"):
        return [rounded(lr) for lr in spread_out(defaults("compare")["lr"])]
    rates = {checked("lr", lr) for lr in spread_out(given)}
    if not rates or "auto" in rates:
        raise InputError("lr must list the rates to try.")
    return sorted(rates)


def read_rules(
    given: Options, axes: Sequence[Axis] = (), derived: Derived = NOTHING_DERIVED
) -> Rules:
    """Check a comparison's options, and split them into the problems and the optimizers to tune."""
    usual = defaults("compare")
    settings = {k: v for k, v in given.items() if k.startswith("optimizer.") and v is not None}
    optimizers = _optimizers(given.get("optimizers", usual["optimizers"]))
    listed = _listed_keys(optimizers, settings)
    entrants = _entrants(optimizers, settings, listed)
    rates = _rates(given.get("lr"))
    if len(rates) * max(len(each.choices) for each in entrants) > _MOST_COARSE:
        raise InputError(
            f"The rates and the listed settings make more than {_MOST_COARSE:,} trials for an "
            "optimizer. List fewer: the search closes in by itself."
        )

    shared = {key: value for key, value in given.items() if not is_about_optimizers(key)}
    shared = {"scaling": usual["scaling"], **shared, "optimizer": "sgd", "tol": 0}
    if shared.get("epochs") is None and "epochs" not in (axis.key for axis in axes):
        shared.setdefault("steps", usual["steps"])
    problems, labels = expand(shared, axes, derived)
    if is_list(given.get("seeds")):
        raise InputError("seeds counts the starts, so it takes one value. Sweep seed instead.")
    seeds = checked("seeds", given.get("seeds", usual["seeds"]))
    return Rules(problems, labels, entrants, rates, seeds, listed)
