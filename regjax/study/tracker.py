"""Reads the loop's records: when each run is over, its best and last state, and a thinned history."""

import numpy as np

_BLOWN = 1e12  # this many times its starting gap, a run has diverged


def _in_history(steps: np.ndarray) -> np.ndarray:
    """Every step up to 1,024, and then 256 for each doubling."""
    stride = 1 << np.maximum(np.frexp(steps)[1] - 9, 0)
    return (steps < 1024) | (steps % stride == 0)


class State:
    """A moment of each run."""

    def __init__(self, runs: int, size: int) -> None:
        self.step, self.score, self.params = (
            np.zeros(runs, int),
            np.full(runs, np.inf),
            np.zeros((runs, size)),
        )

    def set(self, runs: np.ndarray, steps: np.ndarray, records: np.ndarray) -> None:
        self.step[runs], self.score[runs], self.params[runs] = steps, records[:, 0], records[:, 2:]


class Tracker:
    def __init__(
        self,
        runs: int,
        size: int,
        budget: int,
        goal: float,
        level: float,
        settling: bool,
        random: bool = False,
    ) -> None:
        self.random = random
        self.budget, self.goal, self.level, self.settling = budget, goal, level, settling
        self.best, self.last = State(runs, size), State(runs, size)
        self.done, self.blown = np.zeros(runs, bool), np.zeros(runs, bool)
        self.start, self.worst, self.halfway = (
            np.zeros(runs),
            np.full(runs, -np.inf),
            np.full(runs, np.inf),
        )
        self.first_hit = np.full(runs, -1)  # the first step at or under `level`
        self.settled = np.full(runs, -1)  # the step from which the run stays there
        self.searches, self.evaluations = (
            np.zeros(runs),
            np.zeros(runs),
        )  # by line searches; in all, when settled
        self._late = np.zeros(
            (2, 3, runs)
        )  # over the last two quarters of the steps: n, Σ log gap, Σ (log gap)²
        self.seconds = self.compile_seconds = 0.0
        self._history: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def update(self, runs: np.ndarray, first: int, records: np.ndarray, scored: np.ndarray) -> None:
        """Take in the (steps, runs, 2 + size) records from step `first` on."""
        steps, lanes = first + np.flatnonzero(scored), np.arange(len(runs))
        if self.settling:
            searches = self.searches[runs] + np.cumsum(records[:, :, 1], axis=0)
            self.searches[runs], spent = (
                searches[-1],
                (searches - records[:, :, 1])[scored] + steps[:, None],
            )
        if not len(steps):
            return
        records = records if scored.all() else records[scored]
        scores = np.ascontiguousarray(records[:, :, 0])
        if first == 0:
            self.start[runs] = scores[0]
        sane = scores < _BLOWN * np.maximum(self.start[runs], 1)
        over = ~sane | (scores <= self.goal)
        ended = over.any(axis=0)
        end = np.where(ended, over.argmax(axis=0), len(steps) - 1)
        self.done[runs], self.blown[runs] = ended, ~sane[end, lanes]
        self.last.set(runs, steps[end], records[end, lanes])
        self.worst[runs] = np.fmax(self.worst[runs], scores.max(axis=0))
        if ended.any():
            scores = np.where(sane & (np.arange(len(steps))[:, None] <= end), scores, np.inf)

        lowest = scores.argmin(axis=0)
        better = scores[lowest, lanes] < self.best.score[runs]
        self.best.set(runs[better], steps[lowest[better]], records[lowest[better], lanes[better]])
        if early := np.searchsorted(steps, self.budget // 2, "right"):
            self.halfway[runs] = np.minimum(self.halfway[runs], scores[:early].min(axis=0))

        if self.random:
            self._add_late(runs, steps, scores)

        under = scores <= self.level
        hit = (self.first_hit[runs] < 0) & under.any(axis=0)
        self.first_hit[runs[hit]] = steps[under.argmax(axis=0)[hit]]
        if self.settling:
            missed = ~under & (np.arange(len(steps))[:, None] <= end)
            since = np.where(missed.any(axis=0), len(steps) - missed[::-1].argmax(axis=0), 0)
            anew = (since <= end) & ((since > 0) | (self.settled[runs] < 0))
            self.settled[runs[since > end]] = -1
            self.settled[runs[anew]], self.evaluations[runs[anew]] = (
                steps[since[anew]],
                spent[since[anew], lanes[anew]],
            )

        if (kept := _in_history(steps)).any():
            self._history.append((runs, steps[kept], records[kept]))

    def _add_late(self, runs: np.ndarray, steps: np.ndarray, scores: np.ndarray) -> None:
        quarters = 4 * steps // (self.budget + 1)
        for sums, quarter in zip(self._late, (2, 3)):
            logs = np.log(np.maximum(scores[quarters == quarter], 1e-300))
            sums[:, runs] += [
                np.full(len(runs), len(logs)),
                logs.sum(axis=0),
                np.sum(logs**2, axis=0),
            ]

    def is_noisy(self, run: int) -> bool:
        """Whether the gap scatters by more than it falls. A steady fall is 3.5 times its own scatter."""
        counts, totals, squares = self._late[:, :, run].T
        if counts.min() < 8:
            return False
        means = totals / counts
        scatter = np.sqrt(max(np.mean(squares / counts - means**2), 0.0))
        return bool(scatter > max(means[0] - means[1], 1e-3))

    def history(self, run: int, end: State) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A run's steps, scores and parameters, up to and with that state."""
        parts = [
            (steps, records[:, lane])
            for runs, steps, records in self._history
            for lane in np.flatnonzero(runs == run)
        ]
        steps, records = (np.concatenate(arrays) for arrays in zip(*parts))
        before = steps < end.step[run]
        return (
            np.append(steps[before], end.step[run]),
            np.append(records[before, 0], end.score[run]),
            np.vstack([records[before, 2:], end.params[run]]),
        )
