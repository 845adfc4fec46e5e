"""Which run of a sweep is best. Training and test losses never decide, and losses never mix."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from regjax.config.grid import Axis
from regjax.config.options import GROUPS
from regjax.config.settings import Settings
from regjax.records import Estimate, RunResult, Trained
from regjax.status import Status

Label = Mapping[str, object]  # a run's swept values, by the names that they were typed with

_CHOSEN_COLUMNS = ("data.x", "data.log", "data.categorical")
_FLOORS = {"model.degree": 1, "l2": 0, "batch_size": 1}  # nothing lies beyond, so they are no edge
_UNTUNED = ("seed", "steps", "epochs", "tol", "target", "ddof", "folds", "test_size")
_LISTED = 12  # runs of one model, among the leaders


def merit(run: Trained) -> tuple[float, ...]:
    """Within one model: converged in the fewest steps, or else the least gap. Less is better."""
    verdict = run.verdict
    if verdict.status is Status.CONVERGED:
        return 0, verdict.steps, run.reached, verdict.gap
    gap = verdict.gap if math.isfinite(verdict.gap) else math.inf
    return 2 if verdict.status is Status.DIVERGED else 1, gap


def describe(label: Label) -> str:
    shown = {
        name: f"{value:.4g}" if isinstance(value, float) else value for name, value in label.items()
    }
    return " ".join(f"{name}={value}" for name, value in shown.items() if value is not None)


def _shapes_the_model(axis: Axis) -> bool:
    key = axis.key or "model"  # an experiment may set anything
    return key.partition(".")[0] == "model" or key in ("l2", *_CHOSEN_COLUMNS)


class Entry(NamedTuple):
    position: int
    run: Settings
    terms: int
    trained: Trained

    @property
    def score(self) -> Estimate:
        """On rows that it did not train on; infinite if it has none."""
        held_out = self.trained.held_out
        found = held_out.cv or held_out.loo
        return found if found and math.isfinite(found.mean) else Estimate(math.inf, math.nan)


class Choice(NamedTuple):
    leaders: list[int]  # the positions of the leading runs, best first
    notes: list[str]  # on how the best was chosen


def _of_one_model(leader: Entry) -> list[str]:
    if leader.trained.verdict.status is Status.CONVERGED:
        return ["The best run converged in the fewest steps."]
    return ["The best run has the least gap; none converged."]


def _between_models(
    leaders: list[Entry], names: Mapping[int, str]
) -> tuple[Entry, list[str], bool]:
    """Of the best runs of models that predict the same rows: the winner, why, and if by a score."""
    simplest = sorted(leaders, key=lambda entry: (entry.terms, -entry.run.l2))
    usable = [e for e in simplest if e.trained.verdict.status is not Status.DIVERGED] or simplest
    by_folds = all(entry.trained.held_out.cv for entry in usable)
    estimates = [e.trained.held_out.cv if by_folds else e.trained.held_out.loo for e in usable]
    scored = [
        (e, score) for e, score in zip(usable, estimates) if score and math.isfinite(score.mean)
    ]
    if not scored:
        cure = (
            "no model has a cv_loss" if usable[0].run.folds else "add folds=5 for a held-out score"
        )
        note = (
            f"No model is chosen, since training loss always favours the largest: {cure}. "
            f"The simplest, {names[usable[0].position]}, stands in as the best."
        )
        return usable[0], [note], False
    best, score = min(scored, key=lambda pair: pair[1].mean)
    simple = next((e for e, other in scored if other.mean <= score.mean + score.stderr), best)
    notes = [
        f"By {'cv' if by_folds else 'loo'}_loss the best model is {names[best.position]}: "
        f"{score.mean:.6g}, with a standard error of {score.stderr:.2g}.",
        f"The simplest model within one standard error is {names[simple.position]}.",
    ]
    if not by_folds and best.trained.verdict.status is not Status.CONVERGED:
        notes.append("That score belongs to the model's exact fit, which none of its runs reached.")
    return best, notes, True


def _is_tuned(axis: Axis, chose_model: bool) -> bool:
    """Whether a better run may lie beyond its values. Other data or another loss is no rival."""
    if (
        axis.key is None
        or axis.key in (*_UNTUNED, *GROUPS)
        or axis.key.startswith(("data.", "loss."))
    ):
        return False
    return chose_model or not _shapes_the_model(axis)


def _edges(best: Label, tried: list[Label], axes: list[Axis]) -> list[str]:
    notes = []
    for axis in axes:
        values = (label[axis.name] for label in tried)
        numbers = {v for v in values if isinstance(v, int | float) and not isinstance(v, bool)}
        value = best[axis.name]
        is_on_edge = len(numbers) > 1 and value in (min(numbers), max(numbers))
        if is_on_edge and value != _FLOORS.get(str(axis.key)):
            notes.append(
                f"The best {axis.name}, {value:g}, lies on the edge of the grid: "
                "a better one may lie beyond."
            )
    return notes


def _contests(results: Sequence[RunResult], runs: Sequence[Settings]) -> list[list[list[Entry]]]:
    """The runs that trained: by their loss and rows, and within those by their model."""
    contests: dict[Hashable, dict[Hashable, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for result, run in zip(results, runs):
        if result.trained:
            entry = Entry(result.run, run, result.terms, result.trained)
            contests[run.loss, result.rows_checksum][run.data, run.model, run.l2].append(entry)
    return [list(models.values()) for models in contests.values()]


def choose_best(
    results: Sequence[RunResult],
    runs: Sequence[Settings],
    labels: Sequence[Label],
    axes: list[Axis],
) -> Choice:
    def rank(entry: Entry) -> tuple[tuple[float, ...], bool]:
        """Of equal runs, one that its batch kept the record of."""
        return merit(entry.trained), entry.trained.record is None

    model_axes = [axis.name for axis in axes if _shapes_the_model(axis)]
    winners: list[Entry] = []
    others: list[Entry] = []
    for models in _contests(results, runs):
        leaders = [min(entries, key=rank) for entries in models]
        if len(leaders) == 1:
            best, said, chose_model = leaders[0], _of_one_model(leaders[0]), False
            listed = sorted(models[0], key=rank)[:_LISTED]
        else:
            names = {
                entry.position: describe(
                    {name: labels[entry.position][name] for name in model_axes}
                )
                for entry in leaders
            }
            best, said, chose_model = _between_models(leaders, names)
            listed = sorted(leaders, key=lambda entry: entry.score.mean)
        if not winners:
            tried = [labels[result.run] for result in results if result.trained]
            tuned = [axis for axis in axes if _is_tuned(axis, chose_model)]
            notes = said + _edges(labels[best.position], tried, tuned)
        winners.append(best)
        others += [entry for entry in listed if entry is not best]
    if len(winners) > 1:
        notes.append(
            f"The grid holds {len(winners)} different losses or sets of rows, which cannot be "
            "ranked together. The table opens with the best run of each, and the first of those "
            "is kept as the best."
        )
    return Choice([entry.position for entry in winners + others], notes)
