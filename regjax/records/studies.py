"""The records of a sweep, a comparison of optimizers, a suite and a summary of a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from typing import Annotated, NamedTuple

from regjax.data.join_report import JoinReport
from regjax.data.statistics import ColumnSummary
from regjax.numerics.arrays import Floats
from regjax.records.fit import Options
from regjax.status import Check, Status


class RunRow(NamedTuple):
    """A row of the table of runs. It is a tuple, since a sweep makes up to 200,000 of them."""

    label: Options  # the swept values, by their keys as typed
    status: Status
    steps_taken: int | None = None
    converged_at: int | None = None  # a column only if some runs went on after that
    final_loss: float = nan
    train_loss: float = nan  # without the penalty; a column only if some runs have one
    exact_loss: float = nan
    gap: float = nan
    coefficients: Sequence[float] | None = None
    loo_loss: float = nan
    loo_se: float = nan
    cv_loss: float = nan
    cv_se: float = nan
    test_loss: float = nan
    first_hit: int | None = None
    settled_step: int | None = None
    evaluations: int | None = None
    exact_loo_loss: float = nan
    exact_loo_se: float = nan
    cause: str | None = None  # a Cause, or why the data do not determine the model
    failed_checks: tuple[Check, ...] = ()


@dataclass(frozen=True)
class RunTable:
    """A study's table, with a row for each run."""

    columns: tuple[str, ...]  # the fields that apply to these runs, which follow the label's keys
    rows: Sequence[RunRow]


class RunFacts(NamedTuple):
    """What a sweep's figures group a run by, whether or not it was swept."""

    lr: float
    optimizer: str
    degree: int | None
    rival: bool  # whether it shares the best run's loss and rows


@dataclass(frozen=True)
class SweepRecord:
    """The account of a grid of runs, which sweep.json holds."""

    swept: Mapping[str, str]  # the full key of each swept option, by its name as typed
    leaders: Sequence[int]  # the positions of the runs that the screen shows, best first
    notes: tuple[str, ...]  # how the best was chosen
    table: RunTable
    facts: Sequence[RunFacts]  # for each row of the table
    settings: Options
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RankingEntry:
    """One optimizer's place in a ranking, at its best settings.

    It was run from several starts. A field that describes a single run describes the median one.
    A miss is a run that did not hold the target.
    """

    rank: int | None  # None for a miss, or if its cost is unknown
    optimizer: str
    lr: float
    steps: int | None  # the step from which it held the target; None for a miss
    solved: bool
    misses: int  # among its starts
    steps_min: int | None  # the least over the starts that held the target
    steps_max: int | None
    first_hit: int | None
    final_gap: float
    evaluations: int | None
    step_seconds: float
    compile_seconds: float
    lr_min: float | None  # the least of the learning rates that work
    lr_max: float | None
    trials: int
    on_edge: bool  # whether the best rate lies on or beyond the edge of the grid
    evaluations_min: int | None = None
    evaluations_max: int | None = None
    spread: int | None = None  # two scores tie if they differ by no more than either's spread
    miss: str | None = None  # what became of it, if it is not solved
    leaves_again: bool = False  # whether some start left the target after holding it
    tied_with: tuple[str, ...] = ()
    same_as: str | None = None  # an optimizer that took the very same steps, untuned
    tuned: Options = field(default_factory=dict)  # its best value of each tuned setting
    command: str = ""


@dataclass(frozen=True)
class ConvergenceRate:
    """What theory promises a method at its best rate."""

    factor: float  # what each step multiplies the error by
    steps: int  # how many such steps reach the target


@dataclass(frozen=True)
class RankingRecord:
    """The account of a comparison of optimizers on one problem, which compare.json holds."""

    target: float
    steps: int  # each run's budget
    seeds: int
    tuned: tuple[str, ...]  # the keys of the settings that were tuned beside the rate
    theory: Mapping[str, ConvergenceRate] | None  # by method
    entries: tuple[RankingEntry, ...]  # best first
    runs: RunTable  # a row for each trial, labelled with "optimizer", "lr" and the tuned keys
    settings: Options
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
    # Whether the ranks are by the step from which a run held the target to the end of its budget,
    # and not by gradient evaluations. `runs` then has a row for each run.
    is_held_to_the_end: bool = False
    unmeasured: tuple[str, ...] = ()  # the fields of the entries that the table leaves out


@dataclass(frozen=True)
class SuiteProblem:
    """One problem of a suite, with the ranking of the optimizers on it."""

    label: Options  # the swept values, by their keys as typed
    entries: tuple[RankingEntry, ...] = ()  # best first
    target: float | None = None
    steps: int = 0
    condition: float | None = None  # the condition number
    theory: Mapping[str, ConvergenceRate] | None = None
    failed_checks: tuple[Check, ...] = ()  # in the winner's run
    notes: tuple[str, ...] = ()
    refusal: str | None = None  # why the data do not determine the model

    @property
    def costs(self) -> dict[str, int]:
        """The gradient evaluations, at least 1, of each optimizer with a known cost."""
        known = ((entry.optimizer, entry.evaluations) for entry in self.entries)
        return {name: max(cost, 1) for name, cost in known if cost is not None}


@dataclass(frozen=True)
class SuiteLine:
    """How one optimizer did over all the problems of a suite."""

    optimizer: str
    solved: int
    share_solved: float
    cost_against_best: float | None  # a geometric mean over the problems that it solved
    wins: int  # a tie for first place counts as a win
    slope: float | None  # of log cost against log condition number


@dataclass(frozen=True)
class SuiteRecord:
    """The account of a comparison of optimizers on several problems, which suite.json holds."""

    swept: tuple[str, ...]
    seeds: int
    lines: tuple[SuiteLine, ...]  # best first
    problems: tuple[SuiteProblem, ...]
    settings: Options
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SummaryRecord:
    """The descriptive statistics of a table, which describe.json holds."""

    rows: int
    ddof: int
    columns: tuple[ColumnSummary, ...]  # y is the last
    correlations: Annotated[Floats, "columns columns"]
    join: JoinReport | None
    notes: tuple[str, ...]
    settings: Options
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
