"""Names the mistake in a hand-written gradient, from its values beside the true ones."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from regjax.numerics.arrays import Flags, Floats
from regjax.records.gradient import Finding, Mistake

PerPoint = Annotated[Floats, "points"]
PointsByTerms = Annotated[Floats, "points terms"]

# An entry may be off by this share of the summed sizes of the rows' parts, which do not cancel
# where a gradient is near zero. That lets float32 and a good finite difference pass, and still
# catches a division by n - 1 among 100,000 rows.
_TOLERANCE = 2e-6
# The tolerance is eased by at most this factor, so that huge gradients at other points cannot hide
# a mistake at this one.
_MOST_EASED = 100


class GradientEvidence(NamedTuple):
    """A hand-written gradient beside the true one, at several points."""

    points: PointsByTerms
    given: PointsByTerms
    expected: PointsByTerms
    of_penalty: PointsByTerms  # the penalty's part of the expected gradient
    sizes: PointsByTerms  # the sum of the sizes of the rows' parts

    @property
    def tolerance(self) -> PointsByTerms:
        """The difference that is allowed in each entry.

        Near a perfect fit the rows' parts are tiny but their rounding is not, so it is eased there.
        """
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
    """Find a factor, other than 0, that turns all the true values into the given ones."""
    if not np.any(np.abs(true) > tolerance):
        return None
    weights = 1 / np.where(tolerance > 0, tolerance, np.inf)
    factor = float((given * weights) @ (true * weights) / np.sum((true * weights) ** 2))
    fits = np.abs(given - factor * true) <= abs(factor) * tolerance
    return factor if factor and fits.all() else None


def _finding(
    evidence: GradientEvidence, index: int, terms: Sequence[str], tolerances: Floats
) -> Finding:
    """Name the mistake in one term's gradient. The first explanation that fits is taken."""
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
    """Return a finding for each term, which may be that its gradient is right."""
    tolerances = evidence.tolerance
    with np.errstate(all="ignore"):  # a wrong formula may give any number
        return tuple(_finding(evidence, index, terms, tolerances) for index in range(len(terms)))
