"""Screening: under a kinked loss, a step need read only the rows that may have crossed a kink.

While the parameters stay within ρ of a centre, a row's residual moves by at most ρ times its reach.
So a row further than that from a kink stays on its piece of the loss. All such rows on a straight
piece have the loss and the gradient of their mean row, and those on Huber's parabola have that of
their p + 1 rows of factor. Rows are sorted by their distance from a kink, so that those in doubt
are always the first blocks, and the rest are summed up beforehand for each number of blocks.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from regjax.core.losses import Slope
from regjax.core.rows import Anchor, Rows, Screen
from regjax.numerics.arrays import Flags, Floats, Indices, Params, Square
from regjax.numerics.blocks import aligned_empty, each_of

ByBlock = Annotated[Floats, "blocks rows"]
Blocks = Annotated[Floats, "blocks features rows"]

# Rows are sorted by the leading bits of their distance as a float32, which NumPy does in linear
# time. The exponent and three bits more put them in order to within an eighth.
_IGNORED_BITS = 20
# How many blocks are whitened at once, so that the temporary arrays stay in the cache.
_AT_ONCE = 32
# The parabola's rows are shrunk by this power of two, and weighted up, so that they lie on it too.
_SHRUNK = 2.0**-20


class _Summary(NamedTuple):
    """For each block, a few rows that stand for all the rows from that block on."""

    x: Annotated[Floats, "blocks+1 features few"]
    y: Annotated[Floats, "blocks+1 few"]
    weights: Annotated[Floats, "blocks+1 few"]


def _from_each_on(of_blocks: Floats) -> Floats:
    """Sum from each block to the last, and append the empty sum."""
    sums = np.cumsum(of_blocks[::-1], axis=0)[::-1]
    return np.concatenate([sums, np.zeros_like(sums[:1])])


def _weighted(rows: Rows, chosen: Flags) -> ByBlock:
    return chosen.astype(float) if rows.weights is None else chosen * rows.weights


def _mean_row(rows: Rows, chosen: Flags) -> _Summary:
    """Summarize the chosen rows, which lie on one straight piece of the loss, by their mean."""
    weights = _weighted(rows, chosen)
    total = _from_each_on(weights.sum(axis=1))[:, None]
    x = _from_each_on(rows.x @ weights[:, :, None])
    y = _from_each_on(np.vecdot(rows.y, weights))[:, None]
    divisor = np.where(total > 0, total, 1.0)
    return _Summary(x / divisor[:, None], y / divisor, total)


def _factor_rows(rows: Rows, residuals: ByBlock, chosen: Flags, place: Anchor) -> _Summary:
    """Summarize the chosen rows, which lie on Huber's parabola, by a root of their Gram matrix.

    It is computed from whitened features and residuals, where the Gram matrix loses no digits.
    """
    to_white, roots = np.linalg.inv(place.metric).T, np.sqrt(_weighted(rows, chosen))
    size = np.sqrt(np.mean((roots * residuals) ** 2)) or 1.0
    grams = []
    for x, r, root in zip(rows.x, residuals, roots):
        columns = np.vstack([to_white @ x, r / size]) * root
        grams.append(columns @ columns.T)
    gram = _from_each_on(np.array(grams))
    total = np.maximum(_from_each_on(np.vecdot(roots, roots)), np.finfo(float).tiny)
    squares, directions = np.linalg.eigh(gram / total[:, None, None])
    factor = _SHRUNK * directions * np.sqrt(np.maximum(squares, 0))[:, None]
    x = place.metric.T @ factor[:, :-1]
    y = size * factor[:, -1] + place.centre @ x
    return _Summary(x, y, np.broadcast_to(total[:, None] / _SHRUNK**2, y.shape))


@dataclass(frozen=True)
class Screener:
    """Screens sets of rows that differ only in y, as those to train and to score on do."""

    all_rows: tuple[Rows, ...]
    slope: Slope
    metric: Square  # in which a distance is the root mean square change of the predictions
    reach: ByBlock  # how far a distance of 1 can move each row

    @property
    def _kink(self) -> float:
        """The size of the residual at the loss's kink."""
        return self.slope.bend * self.slope.high

    def _distances(self, ys: list[ByBlock], fitted: ByBlock, reach: ByBlock) -> ByBlock:
        """Measure how far the parameters must move before each row reaches a kink.

        The distance is infinite for a row of zeros, such as padding, which never moves.
        """
        apart = np.minimum.reduce([np.abs(np.abs(y - fitted) - self._kink) for y in ys])
        return np.divide(apart, reach, out=np.full_like(apart, np.inf), where=reach > 0)

    def _in_order(self, order: Indices, in_place: bool) -> Blocks:
        x = self.all_rows[0].x
        in_order = x if in_place else aligned_empty(x.shape)

        def move(feature: int) -> None:
            in_order[:, feature] = np.ascontiguousarray(x[:, feature]).take(order)

        each_of(move, range(x.shape[1]), x.size)
        return in_order

    def _screen(self, rows: Rows, residuals: ByBlock, place: Anchor, radii: Floats) -> Screen:
        pieces = [_mean_row(rows, residuals > self._kink), _mean_row(rows, residuals < -self._kink)]
        if self.slope.bend:
            pieces.append(_factor_rows(rows, residuals, np.abs(residuals) <= self._kink, place))
        x, y, weights = (np.concatenate(arrays, axis=-1) for arrays in zip(*pieces))
        # The loop takes a mean over these few, as it does over a block.
        return Screen(place, radii, x, y, weights * y.shape[1] / rows.y.shape[1])

    def about(self, centre: Params, in_place: bool = False) -> list[Rows]:
        """Sort and screen the rows around `centre`. They hold anywhere, and are cheap near it.

        Sorting `in_place` spares a copy, and invalidates every screen made before.
        """
        first, place = self.all_rows[0], Anchor(centre, self.metric)
        ys = {id(rows.y): rows.y for rows in self.all_rows}
        fitted = centre @ first.x
        distances = self._distances(list(ys.values()), fitted, self.reach)
        rough = distances.astype(np.float32).view(np.uint32) >> _IGNORED_BITS
        order = np.argsort(rough.astype(np.uint16), axis=None, kind="stable").reshape(fitted.shape)
        radii = np.minimum.accumulate(distances.take(order).min(axis=1)[::-1])[::-1]

        def in_order(values: ByBlock) -> ByBlock:
            if in_place:
                values[:] = values.take(order)
            return values if in_place else values.take(order)

        weights = None if first.weights is None else in_order(first.weights)
        x, fitted, screened = self._in_order(order, in_place), fitted.take(order), {}
        if in_place:
            in_order(self.reach)
        for key, y in ys.items():
            rows = Rows(x, in_order(y), 1.0, weights)
            screen = self._screen(rows, rows.y - fitted, place, radii.copy())
            screened[key] = rows._replace(screen=screen)
        return [screened[id(rows.y)]._replace(scale=rows.scale) for rows in self.all_rows]


def make_screener(all_rows: tuple[Rows, ...], slope: Slope, metric: Square) -> Screener:
    """Make a screener, by computing each row's reach: the length of its whitened features."""
    x, to_white = all_rows[0].x, np.linalg.inv(metric).T
    reach = np.empty_like(all_rows[0].y)
    for first in range(0, len(x), _AT_ONCE):
        white = to_white @ x[first : first + _AT_ONCE]
        reach[first : first + _AT_ONCE] = np.sqrt(np.einsum("bfr,bfr->br", white, white))
    return Screener(all_rows, slope, metric, reach)
