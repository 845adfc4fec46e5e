"""Chooses the screen that a lane steps on, and decides when a new one is worth making.

A screen sums up the rows that no step near its centre can move across a kink, so that a step reads
only the others (see `prepare/screen.py`). Any screen gives the same steps, up to rounding, and the
nearest makes them cheapest. Slow lanes travel much the same way, so the screens are kept for the
lanes that follow.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from regjax.core.loop import Advanced, Chunk, LaneData, Lanes
from regjax.core.rows import Screen
from regjax.numerics.arrays import Floats, Indices, Params, Path
from regjax.prepare.prepared import Prepared
from regjax.prepare.screen import make_screener
from regjax.training.devices import on_device
from regjax.training.method import Method

# Fewer rows than this are read about as fast as one block and a screen are.
_FEWEST_ROWS = 16_000
# Screens do not pay if all lanes together take fewer steps than this.
_FEWEST_STEPS = 100
# With more terms than this, a distance bounds a row's move too loosely to screen many rows.
_MOST_TERMS = 200
# A screen is made once this many passes over the rows have been wasted. Making it takes as long as
# about 25 passes, but it goes on saving, for this lane and for others.
_PATIENCE = 6
# A lane looks for a nearer screen after it has read this many passes' worth of rows,
_READ_PER_CALL = 6
# but not before it has read this many numbers, beside which the call itself costs little.
_LEAST_PER_CALL = 4_000_000
# The screens that are kept hold about this many numbers at most,
_HELD_NUMBERS = 16_000_000
# and there are at most this many of them.
_MOST_HELD = 16
# Rows with more numbers than this are not copied. They are sorted in place, for a single screen.
_NEVER_COPIED = 2**25
# A new screen must promise to divide the blocks that are read by this.
_LEAST_SAVING = 2


def pays_to_screen(prepared: Prepared, method: Method, lanes: int) -> bool:
    """Say whether screens would make this batch faster.

    A run with a target gets none. It must round as it did in its race, which has no screens.
    """
    problem = prepared.problem
    if not (problem.is_analytic and problem.loss.is_kinked) or method.batch_size or method.target:
        return False
    if method.optimizer.uses_curvature:  # which a screen's summary rows do not preserve
        return False
    is_long = lanes * method.budget >= _FEWEST_STEPS
    return is_long and problem.count >= _FEWEST_ROWS and prepared.size <= _MOST_TERMS


class _Held(NamedTuple):
    """A screen that is kept, with the rows that the loop reads through it."""

    screen: Screen  # in NumPy
    data: LaneData  # on the device

    def blocks_within(self, distances: Floats) -> Indices:
        """Return how many blocks a step must read at these distances from the centre."""
        return self.screen.radii.searchsorted(distances, "right")


class Screens:
    """Keeps the screens of one batch, and takes its lanes through their chunks."""

    def __init__(self, prepared: Prepared, data: LaneData, device: jax.Device) -> None:
        """Make the first screen, which is centred on the optimum if that is known.

        It is never dropped, unless there is room for only one.
        """
        assert data.rows and prepared.problem.loss.slope
        metric = prepared.metric
        self._screener = make_screener(
            (data.rows, data.scoring or data.rows), prepared.problem.loss.slope, metric
        )
        self._data, self._device = data, device
        self._blocks = len(data.rows.y)
        self._allowance = max(_READ_PER_CALL * self._blocks, _LEAST_PER_CALL // data.rows.x[0].size)
        self._room = int(np.clip(_HELD_NUMBERS // data.rows.x.size, 2, _MOST_HELD))
        if data.rows.x.size > _NEVER_COPIED:
            self._room = 1
        self._held = [self._make(data.optimum.centre if data.optimum else np.zeros(len(metric)))]
        self._wasted = 0.0  # blocks read, that a nearer screen would have saved

    @property
    def first(self) -> LaneData:
        return self._held[0].data

    def _make(self, centre: Params) -> _Held:
        rows, scoring = self._screener.about(centre, in_place=self._room == 1)
        assert rows.screen
        data = self._data._replace(rows=rows, scoring=scoring)
        return _Held(rows.screen, on_device(data, self._device))

    def _lengths(self, moves: Path) -> Floats:
        """Return the root mean square change of the predictions that each move makes."""
        return np.linalg.norm(moves @ self._screener.metric.T, axis=1)

    def _nearest(self, params: Params) -> tuple[_Held, int]:
        """Return the screen on which a step from here reads the fewest blocks, and how many."""
        distances = self._lengths(params - [held.screen.place.centre for held in self._held])
        reads = [int(held.blocks_within(each)) for held, each in zip(self._held, distances)]
        return self._held[reads.index(min(reads))], min(reads)

    def _review(self, path: Path) -> None:
        """Make a new screen ahead of a lane, once it has wasted enough reading on a distant one."""
        if not np.isfinite(path).all():
            return
        here = path[-1]
        nearest, reads = self._nearest(here)
        would_read = nearest.blocks_within(self._lengths(path - here)).mean() + 1
        if reads < _LEAST_SAVING * would_read:
            return
        self._wasted += (reads - would_read) * len(path)
        if self._wasted >= _PATIENCE * self._blocks:
            self._wasted = 0.0
            if len(self._held) == self._room:
                del self._held[min(1, self._room - 1)]
            self._held.append(self._make(here + (here - path[0])))

    def advance(
        self, lane: Lanes, chunk: Chunk, call: Callable[[Lanes, Chunk], Advanced]
    ) -> Advanced:
        """Take one lane through a chunk, from screen to screen."""
        records, taken = [], 0
        while True:
            nearest, _ = self._nearest(lane.params[0])
            part = chunk._replace(
                data=nearest.data,
                shares=np.roll(chunk.shares, -taken),
                scored=np.roll(chunk.scored, -taken),
                steps=chunk.steps - taken,
                fresh=chunk.fresh and not taken,
                allowance=self._allowance,
            )
            advanced = call(lane, part)
            records.append(advanced.record[: advanced.taken])
            taken += int(advanced.taken)
            lane = lane._replace(params=advanced.params, state=advanced.state)
            if advanced.is_going.any():
                self._review(advanced.steps(1).params[:, 0])
            if taken == chunk.steps or not advanced.is_going.any():
                return advanced._replace(taken=taken, record=np.concatenate(records))
