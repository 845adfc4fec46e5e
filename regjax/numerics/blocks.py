"""Does linear algebra on tall matrices, one cache-sized block of rows at a time.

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

# From this many values on, threads are worth starting, and a copy of the data is worth avoiding.
MANY_VALUES = 2**21
_WIDE = 24  # from this many columns on, a row-major block is not worth transposing
_ALIGNMENT = 64  # the boundary, in bytes, on which JAX needs an array to start to share it
BLOCK_VALUES = 2**20  # the values in a block: 8 MB of float64, which a cache holds
FEWEST_ROWS = 512  # in a block; with fewer, the calls cost more than the arithmetic
# A block has at most 2¹³ rows, since the error-free sums in exact/linear/squares.py have 13 bits to
# spare for them.
MOST_ROWS = 8192
# Cholesky is several times faster than QR, and as good while the columns are far from dependent:
# while no eigenvalue of the Gram matrix, scaled to a diagonal of ones, is under this.
FAR_FROM_DEPENDENT = 1e-3


def slices(rows: int, terms: int) -> list[slice]:
    """Cuts the rows into blocks, and returns a slice for each."""
    size = min(max(BLOCK_VALUES // terms, FEWEST_ROWS), MOST_ROWS)
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def each_of(function: Callable[[Part], Found], parts: Sequence[Part], values: int) -> list[Found]:
    """Maps a function over the parts in order, using threads if they hold many `values` in all.

    In the function, write a small product as `a.dot(b)`, since `a @ b` blocks the other threads.
    """
    return in_threads(function, parts) if values >= MANY_VALUES else list(map(function, parts))


def passes_over(values: int) -> AbstractContextManager[None]:
    """Returns a context for work that calls `each_of` several times on this many values.

    If those calls will use threads, it holds BLAS to one thread throughout.
    """
    return one_blas_thread if values >= MANY_VALUES else nullcontext()


def each_block(function: Callable[[slice], Found], rows: int, terms: int) -> list[Found]:
    """Calls a function on the slice of each block of rows, and returns the results in order."""
    return each_of(function, slices(rows, terms), rows * terms)


def summed(function: Callable[[slice], Floats], rows: int, terms: int) -> Floats:
    """Sums a function's results over the blocks of rows."""
    return reduce(np.add, each_block(function, rows, terms))


class Extremes(NamedTuple):
    """The minimum and the maximum of each column. Both are NaN if the column holds a NaN."""

    low: Floats
    high: Floats
    rows: Indices  # the row of each column's minimum, and then the row of each one's maximum


def extremes(x: Inputs) -> Extremes:
    """Finds each column's minimum and maximum, and the rows that hold them."""

    def of_block(rows: slice) -> Floats:
        block = x[rows].T if x.shape[1] >= _WIDE else np.ascontiguousarray(x[rows].T)
        return np.array([block.min(axis=1), block.max(axis=1)])

    lows, highs = np.swapaxes(each_block(of_block, *x.shape), 0, 1)
    parts = slices(*x.shape)
    found = []
    for of_blocks, pick in [(lows, np.argmin), (highs, np.argmax)]:
        for column, block in enumerate(pick(of_blocks, axis=0)):
            found.append(parts[block].start + pick(x[parts[block], column]))
    return Extremes(lows.min(axis=0), highs.max(axis=0), np.array(found))


def shifted_block(x: Inputs, terms: int, first: int, shifts: Floats, factors: Floats) -> Features:
    """Makes a (terms, rows) block of `first` terms of ones, and then (x - shifts) × factors.

    Any further terms are left for the caller to fill. A wide, row-major x keeps its layout in
    memory, since transposing it would cost more than all the rest.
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
    """Returns an uninitialized array that is aligned so that JAX can take it without a copy."""
    size, itemsize = math.prod(shape), np.dtype(dtype).itemsize
    room = np.empty(size + _ALIGNMENT // itemsize, dtype)
    first = -room.ctypes.data % _ALIGNMENT // itemsize
    return room[first : first + size].reshape(shape)


def triangle(blocks: Blocks) -> Square:
    """Returns the upper triangular R with RᵀR = Σ block blockᵀ and no negative on its diagonal.

    This is the R of a QR factorization of the (rows, terms) matrix that the blocks make up.
    """
    gram: Square = reduce(np.add, (block @ block.T for block in blocks()))
    return triangle_from_gram(gram, blocks)


def triangle_from_gram(gram: Square, blocks: Blocks) -> Square:
    """Returns `triangle(blocks)`, given the Gram matrix Σ block blockᵀ.

    It uses Cholesky, unless the columns are nearly dependent. Only then does it read the blocks,
    for a QR factorization.
    """
    if _is_far_from_dependent(gram):
        return np.asarray(np.linalg.cholesky(gram)).T
    r = np.zeros_like(gram)
    for block in blocks():
        stacked = np.hstack([r.T, block]).T
        r = np.asarray(np.linalg.qr(stacked, mode="r"))
    signs = np.where(np.diag(r) < 0, -1.0, 1.0)
    return r * signs[:, None]


def matrix_root(square: Square) -> Square:
    """Returns an L with L Lᵀ = square, for a positive semidefinite matrix or a stack of them."""
    values, vectors = np.linalg.eigh(square)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]


def _is_far_from_dependent(gram: Square) -> bool:
    norms = np.sqrt(np.diag(gram))
    if not norms.all():
        return False
    cosines = gram / np.outer(norms, norms)
    return bool(np.linalg.eigvalsh(cosines)[0] > FAR_FROM_DEPENDENT)
