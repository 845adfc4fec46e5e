"""The work that runs share when they have the same model, loss and rows.

That is the splits of the rows and, for each split, the exact solution, the factored features and
the search for a start. Split 0 is the main one, and any others are the folds.
"""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar, cast

import numpy as np

from regjax.config.settings import Settings
from regjax.data.split import Splits
from regjax.errors import Undetermined
from regjax.exact.optimum import design_of, refuse_extremes
from regjax.exact.solvers import solve
from regjax.numerics.arrays import LaneParams, Params
from regjax.prepare.prepared import Factored, Prepared, factor_rows, prepare
from regjax.problem import Problem
from regjax.starts.search import FoundStarts, NoStart, search
from regjax.training.method import Method
from regjax.verdict.convex import ExactFit, convex_judge, express
from regjax.verdict.judge import Judge

Value = TypeVar("Value")

# Folds are kept for later batches, or trained together, while they hold this many numbers or fewer.
_HELD_NUMBERS = 5_000_000
_ARRAYS_PER_ROW = 8  # about how many a solved problem holds, beside x


class SolvedProblem(NamedTuple):
    """A problem with the results of those passes over its rows that any way of training needs."""

    problem: Problem
    factored: Factored | None  # of a linear model
    exact: ExactFit | None  # of an analytic problem


def solve_and_factor(problem: Problem) -> SolvedProblem:
    """Solve the problem if it is analytic, and factor its features if its model is linear.

    The reference goes first, since it is what finds that the data do not determine the model.
    """
    if not problem.count:
        raise Undetermined("Too few rows: none is left after dropping outliers.")
    if problem.is_analytic:
        optimum, factored = solve(problem), factor_rows(problem)
        assert factored
        return SolvedProblem(problem, factored, express(factored, optimum))
    if problem.model.terms:
        design_of(problem)
    return SolvedProblem(problem, factor_rows(problem), None)


def sharing_key(run: Settings) -> Hashable:
    """Return a key that is equal for runs with the same rows and the same exact solution."""
    seed = run.seed if run.test_size or run.folds else 0
    rows = (run.data, run.outliers, run.test_size, run.folds, seed)
    return rows, run.model, run.loss, run.penalty, run.l2, run.ddof, run.init, run.bounds, run.fixed


class SharedWork:
    """Does the work on each split once, on first use, and frees its arrays after the last batch.

    Batches on several threads use one instance at the same time.
    """

    def __init__(self, run: Settings, whole: Problem) -> None:
        self.run = run
        self.whole = whole  # the problem on all its rows, before any split
        self.batches_left = 0
        self._lock = threading.RLock()
        self._kept: dict[Hashable, object] = {}

    def refuse_bad_input(self, method: Method) -> Hashable:
        """Raise for data or functions that cannot be trained on, before any run starts.

        It returns what identifies the user's own functions, for the plan's checksum.
        """
        problem = self.whole
        refuse_extremes(problem)
        if not (problem.is_analytic and problem.penalty.is_quadratic):
            with suppress(Undetermined):  # which is a row of a sweep
                prepared = self._prepared(self._solved(0), 0, method, 0)
                functions = (prepared.model, prepared.loss, prepared.penalty)
                return problem.basis_checksum, *(getattr(each, "key", None) for each in functions)
        return (problem.basis_checksum,)

    @property
    def splits(self) -> Splits:
        return self._once("splits", lambda: Splits(self.whole.data, self.run))

    @property
    def folds_that_fit(self) -> int:
        """The number of folds whose arrays may be held in memory at once."""
        data = self.whole.data
        return _HELD_NUMBERS // (data.x.size + _ARRAYS_PER_ROW * len(data.y))

    def _once(self, key: Hashable, make: Callable[[], Value], split: int = 0) -> Value:
        """Return what `make` gives, and keep that or its `Undetermined` error for later calls.

        A fold's value is not kept if the folds are too large to hold together.
        """
        if split and len(self.splits) > self.folds_that_fit:
            return make()
        with self._lock:
            if (key, split) not in self._kept:
                try:
                    self._kept[key, split] = make()
                except Undetermined as error:
                    self._kept[key, split] = error
            found = self._kept[key, split]
        if isinstance(found, Undetermined):
            raise found
        return cast(Value, found)

    def problem(self, split: int) -> Problem:
        """Return the problem on a split's training rows."""
        return replace(self.whole, data=self.whole.data.subset(self.splits[split].train))

    def _solved(self, split: int) -> SolvedProblem:
        return self._once("solved", lambda: solve_and_factor(self.problem(split)), split)

    def _search(self, split: int, given: Params, seed: int) -> FoundStarts:
        key = ("search", given.tobytes(), seed)
        return self._once(key, lambda: search(self._solved(split).problem, given, seed), split)

    def searched(self, split: int) -> FoundStarts | None:
        """Return what the search found on a split's rows, or None if `init` is complete."""
        given = self.whole.model.init
        if given is None or not np.isnan(given).any():
            return None
        return self._search(split, given, seed=0)  # runs of any seed share this work

    def start(self, split: int) -> Params | None:
        """Return the point where training and the reference both begin, in the user's units."""
        found = self.searched(split)
        return found.starts[0] if found else self.whole.model.start(self.run.init)

    def further_starts(self, split: int, run: Settings) -> LaneParams | None:
        """Return the other starts of a nonlinear model with several `starts`.

        There is one in each basin that the search finds, whatever `init` says.
        """
        given = self.whole.model.init
        if given is None or run.starts == 1:
            return None
        try:
            found = self._search(split, np.full(len(given), np.nan), run.seed)
        except NoStart:  # the model is finite only near `init`
            return None
        return found.starts[1:] if found is self.searched(split) else found.starts

    def _prepared(self, solved: SolvedProblem, split: int, method: Method, size: int) -> Prepared:
        def make() -> Prepared:
            start = self.start(split)
            scaling, batch_size = method.scaling, method.batch_size
            return prepare(solved.problem, scaling, batch_size, start, size, solved.factored)

        # A prepared analytic problem is large and quick to make, so only other kinds are kept.
        return (
            make() if solved.exact else self._once((method.scaling, method.batch_size), make, split)
        )

    def stage(self, split: int, method: Method, size: int) -> tuple[Prepared, Judge]:
        """Prepare a split's problem for this method, padded to `size`, and make its judge."""
        solved = self._solved(split)
        prepared = self._prepared(solved, split, method, size)
        if solved.exact:
            return prepared, convex_judge(prepared, solved.exact, method.tol)
        from regjax.verdict.local import local_judge  # SciPy's solvers are slow to import

        key = (method.scaling, method.batch_size, method.tol)
        return prepared, self._once(key, lambda: local_judge(prepared, method.tol), split)

    def release(self) -> None:
        """Count a batch as finished, and free the kept arrays after the last one."""
        with self._lock:
            self.batches_left -= 1
            if self.batches_left <= 0:
                self._kept.clear()
