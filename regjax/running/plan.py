"""Groups runs into batches, and trains the batches on all cores.

The runs of a batch differ only in numbers, such as the rate, so they train as the lanes of one
compiled program.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from regjax.config.groups import plain
from regjax.config.settings import Settings, Source
from regjax.core.loop import RECORDED
from regjax.core.optimizers.factory import structure
from regjax.data.dataset import Dataset
from regjax.data.load import load_table
from regjax.data.table import Table
from regjax.problem import Problem
from regjax.records.runs import RunResult
from regjax.running.batch import Batch, train_batch
from regjax.running.history import detail_for
from regjax.running.models import DataKey, data_key, make_model
from regjax.running.runs import Parts
from regjax.running.shared import SharedWork, sharing_key
from regjax.running.threads import Done, Tick, on_all_cores
from regjax.training.devices import HEAVY, computing_on, find_devices
from regjax.training.method import Method

Keep = Callable[[int, list[RunResult]], None]  # a batch's number, and its results

# The lanes in a batch whose steps are costly. They are few, so that batches are saved often.
_HEAVY_LANES = 16
# The most numbers that a batch records in a step, so that its histories fit in about 170 MB.
_RECORDED_PER_STEP = 8000
_ACCELERATOR_LANES = 256  # lanes that an accelerator would take at once
# Up to this many parameters a row costs about the same, so padding is free even on many rows.
_PADDED_ON_ALL_ROWS = 8
# Beyond this many parameters, the arithmetic that padding wastes costs more than a compile.
_PADDED_UP_TO = 32


@dataclass
class Cache:
    """The tables, datasets and solved problems that plans on the same data can use again."""

    table: Table | None = None  # if it came from Python
    parts: Parts = field(default_factory=Parts)
    tables: dict[Source, Table] = field(default_factory=dict)
    datasets: dict[DataKey, Dataset] = field(default_factory=dict)
    work: dict[Hashable, SharedWork] = field(default_factory=dict)
    keeps_work: bool = False  # whether `work` keeps its arrays after a plan's last batch

    def dataset_key(self, run: Settings) -> DataKey:
        return data_key(run, self.parts.family(run.model))

    def _table(self, source: Source) -> Table:
        """Load the source's table. Runs on other columns share it if the file has nothing else."""
        as_text = (0,) if source.categorical else ()  # all cells stay text if any column does
        for_any_columns = source._replace(
            x=(), y=None, log=(), categorical=as_text, numeric=(), weights=None, sigma=None
        )
        table = self.table or self.tables.get(for_any_columns) or load_table(source)
        if not table.has_other_lines:
            self.tables[for_any_columns] = table
        return table

    def dataset(self, run: Settings) -> Dataset:
        key = self.dataset_key(run)
        if key not in self.datasets:
            self.datasets[key] = key.dataset(self._table(run.data))
        return self.datasets[key]

    def shared(self, run: Settings) -> SharedWork:
        """Return the work that this run shares with others, building its problem on first use."""
        key = sharing_key(run)
        if key not in self.work:
            data, family = self.dataset(run), self.parts.family(run.model)
            model = make_model(run, family, data)
            loss, penalty = self.parts.loss(run.loss), self.parts.penalty(run)
            self.work[key] = SharedWork(run, Problem(model, loss, data, penalty, run.ddof))
        return self.work[key]


class Planned(NamedTuple):
    """One batch of a plan, before it is trained."""

    shared: SharedWork
    method: Method
    positions: list[int]  # of its runs


class Plan:
    """A set of runs in batches. Making one reads the data and refuses any bad input."""

    def __init__(self, runs: Sequence[Settings], cache: Cache) -> None:
        self.cache = cache
        self.runs = [self._without_oversized_batch(run) for run in runs]
        self.detail = detail_for(len(runs))
        self.devices = find_devices()
        self.batches: list[Planned] = []
        self._code: list[Hashable] = []  # what identifies the optimizers and the user's functions
        with computing_on(self.devices.light):
            for run, positions in self._compatible_runs().items():
                self._add(run, positions)
        order = {shared: position for position, shared in enumerate(cache.work.values())}
        self.batches.sort(key=lambda batch: order[batch.shared])  # so that arrays are soon released
        sizes = (len(shared.whole.model.names) for shared in cache.work.values())
        self._largest = max((size for size in sizes if size <= _PADDED_UP_TO), default=0)

    def _without_oversized_batch(self, run: Settings) -> Settings:
        """Drop a batch_size that covers all training rows, since that is full-batch descent."""
        if run.batch_size and run.batch_size >= (1 - run.test_size) * len(
            self.cache.dataset(run).y
        ):
            return run._replace(batch_size=None)
        return run

    def _compatible_runs(self) -> dict[Settings, list[int]]:
        """Group the runs' positions by their settings, apart from those that lanes may vary."""
        alike, structure_of = defaultdict(list), cache(structure)
        for position, run in enumerate(self.runs):
            is_random = run.shuffles or run.test_size or run.folds or run.starts > 1
            key = run._replace(
                lr=0,
                optimizer=structure_of(run.optimizer),
                init=() if run.init and self.cache.parts.is_analytic(run) else run.init,
                seed=run.seed if is_random else 0,
            )
            alike[key].append(position)
        return alike

    def _add(self, run: Settings, positions: list[int]) -> None:
        """Validate runs that can train together, and add them as one or more batches."""
        shared = self.cache.shared(run)
        for init in {self.runs[position].init for position in positions}:
            shared.whole.model.start(init)  # refuses one that does not fit
        rows = len(shared.splits[0].train) if run.epochs else len(shared.splits.pool)
        method = self.cache.parts.method(run, rows)
        judged_at = method.optimizer.judged_at and method.optimizer.judged_at.key
        self._code += [method.optimizer.build.key, judged_at, shared.refuse_bad_input(method)]
        self._code.append(zlib.crc32(method.schedule.window(0).tobytes()))
        count = -(-len(positions) // self._runs_per_batch(run, shared))
        for part in np.array_split(positions, count):
            self.batches.append(Planned(shared, method, part.tolist()))
            shared.batches_left += 1

    def _runs_per_batch(self, run: Settings, shared: SharedWork) -> int:
        """Return the most runs in a batch: few if steps are costly, or else what memory allows."""
        problem, size = shared.whole, len(shared.whole.model.names)
        rows = size if problem.is_analytic and problem.loss.is_quadratic else problem.count
        work = size * (run.batch_size or rows)
        is_heavy = (
            work >= HEAVY and self.devices.for_work(work * _ACCELERATOR_LANES).platform == "cpu"
        )
        lanes = (
            _HEAVY_LANES if is_heavy else max(_RECORDED_PER_STEP // (size + RECORDED), _HEAVY_LANES)
        )
        return max(lanes // run.starts, 1)

    def checksum(self) -> int:
        """Return a checksum of the data, configs and code, which a resumed sweep must match."""
        choices = dict.fromkeys(
            choice
            for run in self.runs
            for choice in (run.model, run.loss, run.optimizer, run.schedule)
        )
        described = (
            [(data.x_checksum, data.checksum) for data in self.cache.datasets.values()],
            [plain((choice.target, choice.settings, choice.tune)) for choice in choices],
            list(dict.fromkeys(self._code)),
        )
        return zlib.crc32(re.sub(r" at 0x\w+", "", repr(described)).encode())

    def regroup(self, batches: list[list[int]]) -> None:
        """Adopt a saved plan's batches, which another machine may have cut differently."""
        own = {position: batch for batch in self.batches for position in batch.positions}
        self.batches = [own[positions[0]]._replace(positions=positions) for positions in batches]

    def planned(self, position: int) -> Planned:
        """Return the batch that holds the run at this position."""
        return next(batch for batch in self.batches if position in batch.positions)

    def _padded_size(self, shared: SharedWork, method: Method) -> int:
        """Return the number of parameters to pad a batch's model to, or 0 for no padding.

        Small models share the largest one's compile, unless a change in the last bit would matter
        to the run or padding would be slow.
        """
        optimizer, problem = method.optimizer, shared.whole
        if not optimizer.is_elementwise or method.batch_size or method.target or optimizer.searches:
            return 0
        is_cheap = problem.loss.is_quadratic or self._largest * problem.count < HEAVY
        return self._largest if is_cheap or self._largest <= _PADDED_ON_ALL_ROWS else 0

    def train(self, number: int, tick: Callable[[float], None]) -> list[RunResult]:
        """Train and judge the batch with this number. `tick` is told the share that is done."""
        shared, method, positions = self.batches[number]
        runs, size = (
            [self.runs[position] for position in positions],
            self._padded_size(shared, method),
        )
        batch = Batch(runs, positions, shared, method, size, self.devices, self.detail)
        results = train_batch(batch, tick)
        if not self.cache.keeps_work:
            shared.release()
        return results

    def train_all(self, numbers: Sequence[int], tick: Tick, keep: Keep) -> None:
        """Train these batches. `keep` gets each one's results as it finishes."""

        def job(number: int, done: Done) -> None:
            keep(number, self.train(number, done))

        on_all_cores(numbers, job, tick)
