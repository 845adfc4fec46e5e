"""Linear algebra on tall matrices, a cache-sized block of rows at a time.

Throughout regjax a block of features has shape (terms, rows), so each feature is contiguous.
"""

import math
from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np
from numpy.typing import DTypeLike

from regjax.arrays import Features, Square

Blocks = Callable[[], Iterable[Features]]  # each call starts a pass over the rows

_ALIGNMENT = 64  # bytes
BLOCK_VALUES = 2**20  # 8 MB of float64, which a cache holds
FEWEST_ROWS = 512  # with fewer, the calls cost more than the arithmetic
MOST_ROWS = 8192  # the error-free sums in exact/squares.py have 13 bits to spare for the rows
# Cholesky is several times faster than QR, and as good while the columns are far from dependent:
# while no eigenvalue of the Gram matrix, scaled to a diagonal of ones, is under this.
FAR_FROM_DEPENDENT = 1e-3


def slices(rows: int, terms: int) -> list[slice]:
    """The rows of each block."""
    size = min(max(BLOCK_VALUES // terms, FEWEST_ROWS), MOST_ROWS)
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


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
