"""Linear algebra on tall matrices, a cache-sized block of rows at a time.

Throughout regjax a block of features has shape (terms, rows), so each feature is contiguous.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from regjax.numerics.arrays import Features, Floats, Indices, Inputs, PerRow, Square
from regjax.numerics.cores import Found, Part, in_threads, one_blas_thread

Blocks = Callable[[], Iterable[Features]]  # each call starts a pass over the rows

MANY_VALUES = 2**21  # from which threads pay, and a copy of them all does not
_WIDE = 24  # columns
_ALIGNMENT = 64  # bytes
BLOCK_VALUES = 2**20  # 8 MB of float64, which a cache holds
FEWEST_ROWS = 512  # with fewer, the calls cost more than the arithmetic
MOST_ROWS = (
    8192  # the error-free sums in exact/linear/squares.py have 13 bits to spare for the rows
)
# Cholesky is several times faster than QR, and as good while the columns are far from dependent:
# while no eigenvalue of the Gram matrix, scaled to a diagonal of ones, is under this.
FAR_FROM_DEPENDENT = 1e-3


def slices(rows: int, terms: int) -> list[slice]:
    """The rows of each block."""
    size = min(max(BLOCK_VALUES // terms, FEWEST_ROWS), MOST_ROWS)
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def each_of(function: Callable[[Part], Found], parts: Sequence[Part], values: int) -> list[Found]:
    """In their order, and in threads if they hold many values.

    There, write a small product as `a.dot(b)`: `a @ b` keeps the other threads waiting.
    """
    return in_threads(function, parts) if values >= MANY_VALUES else list(map(function, parts))


def passes_over(values: int) -> AbstractContextManager[None]:
    """For work that goes over so many values several times, by `each_of`."""
    return one_blas_thread if values >= MANY_VALUES else nullcontext()


def each_block(function: Callable[[slice], Found], rows: int, terms: int) -> list[Found]:
    return each_of(function, slices(rows, terms), rows * terms)


def summed(function: Callable[[slice], Floats], rows: int, terms: int) -> Floats:
    return reduce(np.add, each_block(function, rows, terms))


class Extremes(NamedTuple):
    """Of each column. A NaN counts as both."""

    low: Floats
    high: Floats
    rows: Indices  # that hold them


def extremes(x: Inputs) -> Extremes:
    def of_block(rows: slice) -> Floats:
        block = x[rows].T if x.shape[1] >= _WIDE else np.ascontiguousarray(x[rows].T)
        return np.array([block.min(axis=1), block.max(axis=1)])

    lows, highs = np.swapaxes(each_block(of_block, *x.shape), 0, 1)
    parts, found = slices(*x.shape), []
    for of_blocks, pick in [(lows, np.argmin), (highs, np.argmax)]:
        for column, block in enumerate(pick(of_blocks, axis=0)):
            found.append(parts[block].start + pick(x[parts[block], column]))
    return Extremes(lows.min(axis=0), highs.max(axis=0), np.array(found))


def shifted_block(x: Inputs, terms: int, first: int, shifts: Floats, factors: Floats) -> Features:
    """A block that begins with ones, and from its `first` term on has (x - shifts) × factors.

    Wide rows stay side by side in memory, since turning them would cost more than all else.
    """
    is_by_row = x.strides[1] == x.itemsize and x.shape[1] >= _WIDE
    block = np.empty((terms, len(x)), order="F" if is_by_row else "C")
    block[:first] = 1
    own = np.subtract(x.T, shifts, out=block[first : first + x.shape[1]])
    own *= factors
    return block


def mean_square(values: PerRow, weights: PerRow | None = None) -> float:
    if weights is None:
        return float(values @ values / len(values))
    return float((weights * values) @ values / weights.sum())


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = float) -> np.ndarray:
    """JAX takes such an array without a copy."""
    size, itemsize = math.prod(shape), np.dtype(dtype).itemsize
    room = np.empty(size + _ALIGNMENT // itemsize, dtype)
    first = -room.ctypes.data % _ALIGNMENT // itemsize
    return room[first : first + size].reshape(shape)


def triangle(blocks: Blocks) -> Square:
    """The upper triangular R with RᵀR = Σ block blockᵀ, and no negative value on its diagonal."""
    gram: Square = reduce(np.add, (block @ block.T for block in blocks()))
    return triangle_from_gram(gram, blocks)


def triangle_from_gram(gram: Square, blocks: Blocks) -> Square:
    """`triangle`, given gram = Σ block blockᵀ. Only nearly dependent columns need the blocks."""
    if _is_far_from_dependent(gram):
        return np.asarray(np.linalg.cholesky(gram)).T
    r = np.zeros_like(gram)
    for block in blocks():
        stacked = np.hstack([r.T, block]).T
        r = np.asarray(np.linalg.qr(stacked, mode="r"))
    signs = np.where(np.diag(r) < 0, -1.0, 1.0)
    return r * signs[:, None]


def matrix_root(square: Square) -> Square:
    """A matrix L with L Lᵀ = square, which may be singular."""
    values, vectors = np.linalg.eigh(square)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]


def _is_far_from_dependent(gram: Square) -> bool:
    norms = np.sqrt(np.diag(gram))
    if not norms.all():
        return False
    cosines = gram / np.outer(norms, norms)
    return bool(np.linalg.eigvalsh(cosines)[0] > FAR_FROM_DEPENDENT)
