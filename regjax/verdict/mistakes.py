"""Names the mistake in a hand-written gradient, from its values beside the true ones."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from regjax.numerics.arrays import Flags, Floats
from regjax.records.gradient import Finding, Mistake

PerPoint = Annotated[Floats, "points"]
PointsByTerms = Annotated[Floats, "points terms"]

# As a share of the summed sizes of the rows' parts, which do not cancel where a gradient is near
# zero. It lets float32 and a good finite difference pass, and catches n - 1 among 100,000 rows.
_TOLERANCE = 2e-6
_MOST_EASED = 100  # so that huge gradients at other points cannot hide a mistake at this one


class GradientEvidence(NamedTuple):
    points: PointsByTerms
    given: PointsByTerms
    expected: PointsByTerms
    of_penalty: PointsByTerms  # its part of what is expected
    sizes: PointsByTerms  # the sum of the sizes of the rows' parts

    @property
    def tolerance(self) -> PointsByTerms:
        """Near a perfect fit the parts are tiny but their rounding is not, so it is eased there."""
        usual = np.median(self.sizes, axis=0)
        return _TOLERANCE * np.clip(usual, self.sizes, _MOST_EASED * self.sizes)

    @property
    def is_right(self) -> Flags:
        return np.abs(self.given - self.expected) <= self.tolerance

    @property
    def clearest(self) -> int:
        """The point with most wrong terms, and among those the one where least cancels."""
        clarity = np.min(np.abs(self.expected) / np.where(self.sizes > 0, self.sizes, 1), axis=1)
        return int(np.lexsort([-clarity, self.is_right.sum(axis=1)])[0])


def _multiple(given: PerPoint, true: PerPoint, tolerance: PerPoint) -> float | None:
    """The factor, other than 0, that turns the true values into the given ones at every point."""
    if not np.any(np.abs(true) > tolerance):
        return None
    weights = 1 / np.where(tolerance > 0, tolerance, np.inf)
    factor = float((given * weights) @ (true * weights) / np.sum((true * weights) ** 2))
    fits = np.abs(given - factor * true) <= abs(factor) * tolerance
    return factor if factor and fits.all() else None


def _finding(
    evidence: GradientEvidence, index: int, terms: Sequence[str], tolerances: Floats
) -> Finding:
    term, given = terms[index], evidence.given[:, index]
    expected, tolerance = evidence.expected[:, index], tolerances[:, index]
    is_right = np.abs(given - expected) <= tolerance
    if is_right.all():
        return Finding(term, Mistake.NONE, 1.0)
    if not np.isfinite(given).all():
        return Finding(term, Mistake.NOT_FINITE)
    if not given.any():
        return Finding(term, Mistake.ZERO, 0.0)
    if factor := _multiple(given, expected, tolerance):
        return Finding(term, Mistake.FACTOR, factor)
    if np.all(np.abs(given + evidence.of_penalty[:, index] - expected) <= tolerance):
        return Finding(term, Mistake.NO_PENALTY)
    for other, true, allowed in zip(terms, evidence.expected.T, tolerances.T):
        if factor := _multiple(given, true, allowed):
            return Finding(term, Mistake.OTHER_TERM, factor, other)
    factor = _multiple(given - evidence.points[:, index], expected, tolerance)
    if factor and factor < 0:
        return Finding(term, Mistake.UPDATE, factor)
    if np.all(given == given[0]):
        return Finding(term, Mistake.UNCHANGING)
    return Finding(term, Mistake.FORMULA, right_at=int(is_right.sum()))


def find_mistakes(evidence: GradientEvidence, terms: Sequence[str]) -> tuple[Finding, ...]:
    tolerances = evidence.tolerance
    with np.errstate(all="ignore"):  # a wrong formula may give any number
        return tuple(_finding(evidence, index, terms, tolerances) for index in range(len(terms)))
