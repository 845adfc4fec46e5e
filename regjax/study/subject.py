"""One model and loss on one split of the data, and the work that all its runs share."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

from regjax.config.options import MAX_TERMS
from regjax.config.settings import SQUARED, Settings
from regjax.data.dataset import Dataset
from regjax.data.split import Splits
from regjax.errors import InputError, Undetermined
from regjax.exact.losses import make_loss
from regjax.models.functions import Terms, count_terms, make_terms
from regjax.study.custom import Custom
from regjax.study.factored import Factored, refuse_extremes
from regjax.study.kinked import Kinked
from regjax.study.problem import Problem
from regjax.study.scaling import Scaling
from regjax.study.squared import Squared

# Folds are kept for the subject's later batches only while all of them hold this many numbers or fewer.
_KEPT_FOLDS = 5_000_000


class Subject:
    """Solves and factors each split once, on first use, and lets go of the arrays after its last batch."""

    def __init__(self, run: Settings, data: Dataset) -> None:
        self.run, self.data = run, data
        self.terms = () if run.model.name == "custom" else _terms(run, data)
        self.size = len(self.terms) or len(run.init)
        self.batches_left, self._lock = 0, threading.RLock()
        self._kept: dict[Any, Any] = {}
        if run.test_size or run.folds:
            self.splits()
        if self.terms:
            refuse_extremes(data.x, data.y, self.terms, data.names)
        self.functions: tuple[Any, ...] = ()
        if run.custom:  # try the user's functions before any run
            with suppress(Undetermined):
                problem = self.problem(run, 0, 0)
                self.functions = (
                    tuple(getattr(f, "key", None) for f in (problem.model, problem.loss))
                    if problem
                    else ()
                )

    def _once(self, key: Any, make: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self._kept:
                try:
                    self._kept[key] = make()
                except Undetermined as error:
                    self._kept[key] = error
            if isinstance(self._kept[key], Undetermined):
                raise self._kept[key]
            return self._kept[key]

    def splits(self) -> Splits:
        return self._once("splits", lambda: Splits(self.data, self.run))

    def _factor(self, index: int) -> Factored:
        run, (x, y) = self.run, self.data.take(self.splits()[index].train)
        if not len(y):
            raise Undetermined("Too few rows: none is left after dropping outliers.")
        loss = (
            make_loss("mse")
            if run.loss.name in (*SQUARED, "custom")
            else make_loss(run.loss.name, **dict(run.loss.settings))
        )
        return Factored(x, y, self.terms, self.data.names, loss, run.l2, run.ddof)

    def problem(self, run: Settings, index: int, size: int) -> Problem:
        """The run's problem on a split."""
        keep = (
            index == 0
            or len(self.splits()) * (self.data.x.size + 8 * len(self.data.y)) <= _KEPT_FOLDS
        )

        def once(key: Any, make: Callable[[], Any]) -> Any:
            return self._once(key, make) if keep else make()

        factored = once(index, lambda: self._factor(index)) if self.terms else None
        if factored and not run.custom:
            return Squared(factored, run, size) if factored.squared else Kinked(factored, run)
        linear = factored and Scaling(factored, run.scaling, 1.0)
        key = (index, run.loss, run.scaling, run.batch_size)
        return once(key, lambda: Custom(*self.data.take(self.splits()[index].train), run, linear))

    def release(self) -> None:
        with self._lock:
            self.batches_left -= 1
            if self.batches_left <= 0:
                self._kept.clear()


def _terms(run: Settings, data: Dataset) -> Terms:
    degree, interactions = run.model.get("degree", 1), run.model.get("interactions", False)
    columns, flat = data.x.shape[1], data.indicators
    if (count := count_terms(columns - len(flat), degree, interactions) + len(flat)) > MAX_TERMS:
        raise InputError(
            f"The model has {count:,} terms, more than the limit of {MAX_TERMS:,}. "
            "Lower the degree, or use fewer columns."
        )
    return make_terms(columns, degree, interactions, run.model.name != "origin", flat)


def subject_key(run: Settings) -> Hashable:
    """Equal for runs that have the same rows and the same exact solution."""
    rows = (
        run.data,
        run.outliers,
        run.test_size,
        run.folds,
        run.seed if run.test_size or run.folds else 0,
    )
    return (
        rows,
        run.model,
        None if run.loss.name in SQUARED else run.loss,
        run.l2,
        run.ddof,
        run.init,
    )
