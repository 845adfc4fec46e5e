"""Which screen a lane steps on, and when a new one is worth making.

Any screen gives the same steps, up to rounding. The nearest makes them cheapest, and slow lanes
travel much the same way, so the screens are kept for those that follow.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from regjax.arrays import Params, Path
from regjax.core.loop import Advanced, Data, Lanes, Stretch
from regjax.core.rows import Screen
from regjax.prepare.prepared import Prepared
from regjax.prepare.screen import make_screener
from regjax.training.devices import on_device
from regjax.training.method import Method

_FEWEST_ROWS = 16_000  # with fewer, all are read about as fast as one block and a screen are
_FEWEST_STEPS = 100  # of all lanes together
_MOST_TERMS = 200  # beyond which a distance bounds a row's move too loosely to screen many
_MAKING = 30  # a screen takes as long as this many passes over the rows
_READ_PER_CALL = 6  # passes, after which a lane looks for a nearer screen
_HELD_NUMBERS, _MOST_HELD = 16_000_000, 16  # by the screens that are kept, and their count
_LEAST_SAVING = 2  # times fewer blocks that a new screen must promise


def pays_to_screen(prepared: Prepared, method: Method, lanes: int) -> bool:
    """A run with a target must round as it did in its race, where lanes step side by side."""
    problem = prepared.problem
    if not (problem.is_convex and problem.loss.is_kinked) or method.batch_size or method.target:
        return False
    is_long = lanes * method.budget >= _FEWEST_STEPS
    return is_long and problem.count >= _FEWEST_ROWS and prepared.size <= _MOST_TERMS


class _Held(NamedTuple):
    screen: Screen  # in NumPy
    data: Data  # on the device

    def distances(self, path: Path) -> Params:
        place = self.screen.place
        return np.linalg.norm((path - place.centre) @ place.metric.T, axis=-1)

    def blocks_within(self, distance: float | Params) -> float:
        return float(np.mean(np.searchsorted(self.screen.radii, distance, "right")))


class Screens:
    def __init__(self, prepared: Prepared, data: Data, device: jax.Device) -> None:
        """The first screen lies about the optimum, if that is known, and is never dropped."""
        assert data.rows and prepared.coordinates and prepared.problem.loss.slope
        metric = prepared.coordinates.metric
        self._screener = make_screener(
            (data.rows, data.scoring), prepared.problem.loss.slope, metric
        )
        self._data, self._device = data, device
        self._blocks = len(data.rows.y)
        self._room = int(np.clip(_HELD_NUMBERS // data.rows.x.size, 2, _MOST_HELD))
        self._held = [self._make(data.optimum.centre if data.optimum else np.zeros(len(metric)))]
        self._spent = 0.0  # blocks read, that a nearer screen would have saved

    @property
    def first(self) -> Data:
        return self._held[0].data

    def _make(self, centre: Params) -> _Held:
        rows, scoring = self._screener.about(centre)
        assert rows.screen
        data = self._data._replace(rows=rows, scoring=scoring)
        return _Held(rows.screen, on_device(data, self._device))

    def _nearest(self, params: Params) -> _Held:
        return min(self._held, key=lambda held: held.blocks_within(held.distances(params)))

    def _review(self, path: Path) -> None:
        """Make a screen ahead of a lane once its steps have wasted as much as that costs."""
        if not np.isfinite(path).all():
            return
        nearest, here = self._nearest(path[-1]), path[-1]
        travel = nearest._replace(screen=_moved(nearest.screen, here)).distances(path)
        would_read = nearest.blocks_within(travel) + 1
        reads = nearest.blocks_within(nearest.distances(here))
        if reads < _LEAST_SAVING * would_read:
            return
        self._spent += (reads - would_read) * len(path)
        if self._spent >= _MAKING * self._blocks * _EAGERNESS:
            self._spent = 0.0
            del self._held[1 : len(self._held) + 2 - self._room]
            self._held.append(self._make(here + _AHEAD * (here - path[0])))

    def advance(
        self, lane: Lanes, stretch: Stretch, call: Callable[[Lanes, Stretch], Advanced]
    ) -> Advanced:
        """Take one lane through a stretch, from screen to screen."""
        records, taken = [], 0
        while True:
            part = stretch._replace(
                data=self._nearest(lane.params[0]).data,
                shares=np.roll(stretch.shares, -taken),
                scored=np.roll(stretch.scored, -taken),
                steps=stretch.steps - taken,
                fresh=stretch.fresh and not taken,
                allowance=_READ_PER_CALL * self._blocks,
            )
            advanced = call(lane, part)
            records.append(advanced.record[: advanced.taken])
            taken += int(advanced.taken)
            lane = lane._replace(params=advanced.params, state=advanced.state)
            if advanced.is_going.any():
                self._review(advanced.steps(1).params[:, 0])
            if taken == stretch.steps or not advanced.is_going.any():
                return advanced._replace(taken=taken, record=np.concatenate(records))


_EAGERNESS, _AHEAD = 0.3, 1.0


def _moved(screen: Screen, centre: Params) -> Screen:
    return screen._replace(place=screen.place._replace(centre=centre))
