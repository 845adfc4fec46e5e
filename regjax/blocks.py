"""Linear algebra on tall matrices, a cache-sized block of rows at a time.

Throughout regjax a block of features has shape (terms, rows), so each feature is contiguous.
"""

from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np


def slices(rows: int, terms: int) -> list[slice]:
    """At most 8,192 rows a block, which the exact sums in exact/ rely on, and at most about 8 MB."""
    size = min(max(2**20 // terms, 512), 8192)
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def triangle(blocks: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
    """The square R factor of the matrix made of these blocks, with a diagonal that is not negative."""
    gram: np.ndarray = reduce(np.add, (block @ block.T for block in blocks()))
    norms = np.sqrt(np.diag(gram))
    # Cholesky is several times faster than QR, and as good while the columns are far from dependent.
    if norms.all() and np.linalg.eigvalsh(gram / np.outer(norms, norms))[0] > 1e-3:
        return np.linalg.cholesky(gram).T
    r = np.zeros_like(gram)
    for block in blocks():
        r = np.asarray(np.linalg.qr(np.hstack([r.T, block]).T, mode="r"))
    return r * np.where(np.diag(r) < 0, -1.0, 1.0)[:, None]
