"""Chooses the best run of a sweep, and writes the notes that explain the choice.

Runs of one model are ranked by how they converged, and models by a cross-validated loss. The
training loss and the test loss never decide. Runs with different losses or rows are never ranked
against each other.
"""

import math
from collections.abc import Hashable, Sequence
from statistics import median_high
from typing import NamedTuple

from regjax.config.grid import Axis
from regjax.config.options import GROUPS
from regjax.config.roles import Role
from regjax.config.settings import Settings
from regjax.errors import listed
from regjax.records.fit import Estimate, Options
from regjax.records.runs import RunResult
from regjax.records.tuning import RateLine, Setting, Tuning, effort, grouped, merit_of
from regjax.report.labels import describe
from regjax.status import Status

# The least value that each key can take, which is 0 for any other key. A best run there is not on
# the edge of the grid.
_FLOORS = {"model.degree": 1, "batch_size": 1, "starts": 1}
# A sweep over one of these keys does not look for a best value, so its edges get no note.
_UNTUNED = ("steps", "epochs", "tol", "target", "ddof", "folds")
_LISTED_RATES = 12  # how many rates join the leaders, where nothing else is swept
_MOST_LEADERS = 100  # the most leading runs that a page lists


class Entry(NamedTuple):
    """One combination of the swept values other than the rate, at its best rate.

    Its held-out scores are medians over the seeds.
    """

    line: RateLine
    run: Settings  # the settings of its first seed, so that entries can be compared
    rows_checksum: int
    terms: int
    cv: Estimate | None
    loo: Estimate | None

    @property
    def position(self) -> int:
        return self.line.best.position

    @property
    def status(self) -> Status:
        return self.line.best.row.status

    @property
    def merit(self) -> tuple[float, ...]:
        return merit_of(self.line.best.row)

    @property
    def model(self) -> Hashable:
        """A key that is equal for entries which fit the same model to the same data."""
        run = self.run
        return run.data, run.model, run.penalty, run.l2, run.bounds, run.fixed

    @property
    def score(self) -> float:
        """Its k-fold loss, or else its leave-one-out loss; infinite if it has none."""
        found = self.cv or self.loo
        return found.mean if found and math.isfinite(found.mean) else math.inf


class BestRun(NamedTuple):
    leaders: list[int]  # the positions of the leading runs, best first
    notes: list[str]  # sentences on how the best was chosen


def _median(estimates: Sequence[Estimate | None]) -> Estimate | None:
    """Return the estimate with the median mean. A mean that is not finite counts as the worst."""
    found = [each for each in estimates if each]
    if not found:
        return None
    means = [each.mean if math.isfinite(each.mean) else math.inf for each in found]
    return found[means.index(median_high(means))]


def _entry(line: RateLine, results: Sequence[RunResult], runs: Sequence[Settings]) -> Entry:
    own = [results[position] for position in line.best.positions]
    held_out = [result.trained.held_out for result in own if result.trained]
    first = next(result for result in own if result.trained)
    return Entry(
        line=line,
        run=runs[first.run],
        rows_checksum=first.rows_checksum,
        terms=first.terms,
        cv=_median([each.cv for each in held_out]),
        loo=_median([each.loo for each in held_out]),
    )


class _Winner(NamedTuple):
    entry: Entry
    notes: list[str]
    by_score: bool = False  # whether a held-out score chose its model


def _of_one_model(leader: Entry) -> _Winner:
    """Declare the best entry of the only model the winner, with a note on why it leads."""
    if leader.status is Status.CONVERGED:
        return _Winner(leader, ["The best run converged in the fewest steps."])
    if leader.status is Status.DIVERGED:
        return _Winner(leader, ["The best run only diverged last: try smaller rates."])
    return _Winner(leader, ["The best run has the least gap; none converged."])


def _between_models(leaders: list[Entry], model_names: Sequence[str]) -> _Winner:
    """Choose among models by their held-out loss, given the best entry of each.

    The notes also name the simplest model within one standard error of the best. Without any
    held-out loss, the simplest model stands in.
    """

    def name(entry: Entry) -> str:
        return describe(entry.line.label, model_names)

    simplest = sorted(leaders, key=lambda entry: (entry.terms, -entry.run.l2, entry.score))
    usable = [entry for entry in simplest if entry.status is not Status.DIVERGED] or simplest
    by_folds = all(entry.cv for entry in usable)
    estimates = [entry.cv if by_folds else entry.loo for entry in usable]
    scored = [
        (entry, score)
        for entry, score in zip(usable, estimates)
        if score and math.isfinite(score.mean)
    ]
    if not scored:
        cure = (
            "no model has a cv_loss" if usable[0].run.folds else "add folds=5 for a held-out score"
        )
        note = (
            f"No model is chosen, since training loss always favours the largest: {cure}. "
            f"The simplest, {name(usable[0])}, stands in as the best."
        )
        return _Winner(usable[0], [note])
    best, score = min(scored, key=lambda pair: pair[1].mean)
    simple = next((e for e, other in scored if other.mean <= score.mean + score.stderr), best)
    notes = [
        f"By {'cv' if by_folds else 'loo'}_loss the best model is {name(best)}: "
        f"{score.mean:.6g}, with a standard error of {score.stderr:.2g}.",
        f"The simplest model within one standard error is {name(simple)}.",
    ]
    if not by_folds and best.status is not Status.CONVERGED:
        notes.append("That score belongs to the model's exact fit, which none of its runs reached.")
    return _Winner(best, notes, by_score=True)


def _is_tuned(axis: Axis, role: Role, winner: _Winner) -> bool:
    """Whether a better run may lie beyond the values of this axis.

    That is never so for the data or the loss, since runs that differ in those are not compared.
    """
    if axis.key is None or axis.key in (*_UNTUNED, *GROUPS) or axis.key.startswith("data."):
        return False
    if role in (Role.RATE, Role.METHOD):
        best = winner.entry.line.best
        return not (best.converges and effort(best.row) in (0, 1))  # nothing could be faster
    return winner.by_score and role is Role.MODEL


def _edge_notes(best: Options, tried: Sequence[Setting], axes: list[Axis]) -> list[str]:
    """Write a note for each axis on which the best value is the least or the greatest tried."""
    labels = [each.row.label for each in tried if each.row.status is not Status.UNDETERMINED]
    notes = []
    for axis in axes:
        values = (label[axis.name] for label in labels)
        numbers = {v for v in values if isinstance(v, int | float) and not isinstance(v, bool)}
        value = best[axis.name]
        is_on_edge = len(numbers) > 1 and value in (min(numbers), max(numbers))
        if is_on_edge and value != _FLOORS.get(str(axis.key), 0):
            notes.append(
                f"The best {axis.name}, {value:g}, lies on the edge of the grid: "
                "a better one may lie beyond."
            )
    return notes


def _ranked(entries: list[Entry], model_names: Sequence[str]) -> tuple[_Winner, list[Entry]]:
    """Rank entries of one loss and one set of rows: the winner, and all in the order to show."""
    by_merit = sorted(entries, key=lambda entry: entry.merit)
    leaders = [own[0] for own in grouped(by_merit, lambda entry: entry.model).values()]
    is_alone = len(leaders) == 1
    winner = _of_one_model(leaders[0]) if is_alone else _between_models(leaders, model_names)

    # Each optimizer gets a row for each model before any gets a second.
    scores = {leader.model: leader.score for leader in leaders}
    by_model = sorted(by_merit, key=lambda entry: (scores[entry.model], entry.terms))
    pairs = grouped(by_model, lambda entry: (entry.model, entry.run.optimizer.name)).values()
    return winner, [*(own[0] for own in pairs), *(entry for own in pairs for entry in own[1:])]


def choose_best(
    tuning: Tuning, results: Sequence[RunResult], runs: Sequence[Settings], axes: list[Axis]
) -> BestRun:
    """Rank the runs of a sweep, and explain how the best was chosen."""
    entries = [
        _entry(line, results, runs) for line in tuning.lines if results[line.best.position].trained
    ]
    comparisons = grouped(entries, lambda entry: (entry.run.loss, entry.rows_checksum))
    judged = [_ranked(own, tuning.names(Role.MODEL)) for own in comparisons.values()]
    best = judged[0][0]

    leaders = [winner.entry.position for winner, _ in judged]
    leaders += [entry.position for _, in_order in judged for entry in in_order]
    if len(tuning.lines) == 1:
        by_merit = sorted(tuning.settings, key=lambda setting: merit_of(setting.row))
        leaders += [setting.position for setting in by_merit[:_LISTED_RATES]]

    tuned = [axis for axis in axes if _is_tuned(axis, tuning.roles[axis.name], best)]
    notes = best.notes + _edge_notes(best.entry.line.label, tuning.settings, tuned)
    if tuning.seeds > 1:
        notes.append(
            f"Each setting stands at the median of its {tuning.seeds} seeds, "
            "and the best run is the best setting's median run."
        )
    by_default = dict.fromkeys(entry.run.optimizer.name for entry in entries)
    if len(by_default) > 1 and not {"optimizer", "experiment"} & set(tuning.roles):
        notes.append(f"Each loss and model has its usual optimizer: {listed(by_default)}.")
    if len(judged) > 1:
        notes.append(
            f"The grid holds {len(judged)} different losses or sets of rows, which cannot be "
            "ranked together. The table opens with the best run of each, and the first of those "
            "is kept as the best."
        )
    return BestRun(list(dict.fromkeys(leaders))[:_MOST_LEADERS], notes)
