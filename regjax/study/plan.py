"""Groups runs into batches, and trains the batches on all cores."""

import re
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np

from regjax.config.groups import Choice, plain
from regjax.config.settings import SQUARED, Settings, Source
from regjax.core.optimizers import has_line_search, is_shipped, make_optimizer, structure
from regjax.data.dataset import Dataset, make_dataset
from regjax.data.load import load_table
from regjax.data.table import Table
from regjax.errors import InputError, Undetermined, listed
from regjax.models.functions import term_names
from regjax.study.batch import Row, train_batch
from regjax.study.engine import CORES, HEAVY, find_devices
from regjax.study.subject import Subject, subject_key

Tick = Callable[[int, float], None]  # a batch's number, and the share of it that is done


class Stopped(Exception):
    """Ends a worker thread once another has failed or the user has pressed Ctrl-C."""


def _batch_key(run: Settings, optimizer: Choice) -> Settings:
    """The run without the numbers that may vary within a batch. A custom fit's reference depends on its init."""
    random = bool(run.batch_size or run.test_size or run.folds or run.starts > 1)
    return run._replace(
        lr=0, optimizer=optimizer, init=run.init * run.custom, seed=run.seed * random
    )


def dataset_key(run: Settings) -> tuple[Source, bool]:
    """The data, and whether an intercept stands for the first level of a text column."""
    return run.data, run.model.name != "origin"


class Shared(NamedTuple):
    """What several plans on the same data need not read or solve again."""

    datasets: dict[Any, Any]
    subjects: dict[Any, Subject]


class Plan:
    """A validated set of runs, in batches whose runs differ only in numbers."""

    def __init__(
        self, runs: list[Settings], table: Table | None, shared: Shared | None = None
    ) -> None:
        self.table, self.keeps = table, shared is not None
        self.datasets, subjects = shared or Shared({}, {})
        self.runs, self.devices = list(runs), find_devices()
        self.optimizers: dict[Choice, Any] = {}
        self.batches: list[tuple[Subject, list[int]]] = []
        alike, shape_of = defaultdict(list), cache(structure)
        for index, run in enumerate(runs):
            if run.batch_size and run.batch_size >= (1 - run.test_size) * len(self.dataset(run).y):
                run = self.runs[index] = run._replace(batch_size=None)
            alike[_batch_key(run, shape_of(run.optimizer))].append(index)
        with (
            jax.enable_x64(True),
            jax.default_device(self.devices.light),
            np.errstate(all="ignore"),
        ):
            for run, indices in alike.items():
                key = subject_key(run)
                subject = subjects[key] = subjects.get(key) or Subject(run, self.dataset(run))
                self._validate(subject, [self.runs[index] for index in indices])
                for part in np.array_split(
                    indices, -(-len(indices) // self._batch_size(run, subject))
                ):
                    self.batches.append((subject, part.tolist()))
                    subject.batches_left += 1
        order = {subject: position for position, subject in enumerate(subjects.values())}
        self.batches.sort(
            key=lambda batch: order[batch[0]]
        )  # so that each subject's arrays are soon released
        self.largest = max(
            (subject.size for subject in subjects.values() if subject.size <= 32), default=0
        )

    def dataset(self, run: Settings) -> Dataset:
        """Each file is read once, and each choice of columns is made once."""
        key = dataset_key(run)
        if key not in self.datasets:
            read: Source = run.data._replace(x=(), y=None, log=(), categorical=(), dayfirst=None)
            read = read._replace(
                categorical=(0,) if run.data.categorical else ()
            )  # then all cells stay text
            self.datasets[read] = self.table or self.datasets.get(read) or load_table(run.data)
            self.datasets[key] = make_dataset(self.datasets[read], *key)
        return self.datasets[key]

    def _validate(self, subject: Subject, runs: list[Settings]) -> None:
        if (shape := structure(runs[0].optimizer)) not in self.optimizers:
            self.optimizers[shape] = make_optimizer(runs[0].optimizer)
        for init in {run.init for run in runs if run.init and subject.terms}:
            if len(init) != subject.size:
                names = listed(term_names(subject.terms, subject.data.names))
                raise InputError(
                    f"init has {len(init)} numbers, but the model has {subject.size} coefficients: {names}."
                )

    def _batch_size(self, run: Settings, subject: Subject) -> int:
        """Few enough runs for their histories to fit in about 128 MB, and for heavy batches to finish often."""
        rows = subject.size if run.loss.name in SQUARED and not run.custom else len(subject.data.y)
        work = subject.size * (run.batch_size or rows)
        if work >= HEAVY and self.devices.for_work(work * 256).platform == "cpu":
            return max(16 // run.starts, 1)
        return max(max(6000 // (subject.size + 2), 16) // run.starts, 1)

    def checksum(self) -> int:
        """Of the data, the optimizers and the user's functions, so that a resumed sweep notices a change."""
        arrays = (
            a
            for data in self.datasets.values()
            if isinstance(data, Dataset)
            for a in (data.x.T, data.y)
        )
        optimizers = [
            plain(choice.settings) for choice in dict.fromkeys(run.optimizer for run in self.runs)
        ]
        functions = [each.key for each in self.optimizers.values()] + [
            subject.functions for subject, _ in self.batches
        ]
        text = repr(
            (
                [zlib.crc32(array.data) for array in arrays],
                optimizers,
                list(dict.fromkeys(functions)),
            )
        )
        return zlib.crc32(re.sub(r" at 0x\w+", "", text).encode())

    def regroup(self, batches: list[list[int]]) -> None:
        """Adopt a saved plan's batches, which another machine may have cut differently."""
        subjects = {index: subject for subject, indices in self.batches for index in indices}
        self.batches = [(subjects[indices[0]], indices) for indices in batches]

    def train(self, number: int, all_histories: bool, tick: Callable[[float], None]) -> list[Row]:
        subject, indices = self.batches[number]
        runs = [self.runs[index] for index in indices]
        run = runs[0]
        # A zero feature never moves under these optimizers, so small models share the largest one's compile.
        optimizer = self.optimizers[structure(run.optimizer)]
        bitwise = bool(run.target) or has_line_search(optimizer, run.optimizer)
        padded = (
            is_shipped(run.optimizer)
            and run.loss.name in SQUARED
            and not (run.batch_size or bitwise)
        )
        try:
            with (
                jax.enable_x64(True),
                jax.default_device(self.devices.light),
                np.errstate(all="ignore"),
            ):
                rows = train_batch(
                    runs,
                    subject.data,
                    subject.splits(),
                    lambda index: subject.problem(run, index, self.largest * padded),
                    optimizer,
                    self.devices,
                    all_histories,
                    tick,
                )
                scored = zlib.crc32(subject.data.take(subject.splits()[0].train)[1].data)
        except Undetermined as error:
            rows, scored = (
                [
                    {"status": "undetermined", "cause": str(error), "failed_checks": []}
                    for _ in runs
                ],
                0,
            )
        if not self.keeps:
            subject.release()
        return [
            row | {"run": index, "terms": subject.size, "scored": scored}
            for index, row in zip(indices, rows)
        ]

    def train_all(
        self,
        numbers: Iterable[int],
        all_histories: bool,
        tick: Tick,
        keep: Callable[[int, list[Row]], None],
    ) -> None:
        """Train these batches. `keep` gets each one's rows as it finishes."""
        numbers, stop = list(numbers), threading.Event()

        def work(number: int) -> None:
            def heard(done: float) -> None:
                if stop.is_set():
                    raise Stopped
                tick(number, done)

            heard(0.0)
            keep(number, self.train(number, all_histories, heard))
            tick(number, 1.0)

        if len(numbers) == 1:
            return work(numbers[0])
        with ThreadPoolExecutor(CORES) as pool:  # XLA and NumPy release the interpreter's lock
            try:
                for future in as_completed([pool.submit(work, number) for number in numbers]):
                    future.result()
            finally:
                stop.set()
        return None
