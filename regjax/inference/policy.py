"""Chooses the kind of standard errors for least-squares fits, whether one or a stack of groups.

Every array has a first axis for the fits. Under `errors=auto` the table's order matters only if
`split=ordered` says that it does.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regjax.data.dataset import Dataset
from regjax.data.kinds import Kind
from regjax.inference.serial import (
    FEWEST_STEPS,
    Along,
    Autocorrelations,
    Series,
    autocorrelations,
    newey_west_meat,
    series_along,
)
from regjax.inference.uncertainty import ErrorKind
from regjax.numerics.arrays import Flags, GroupFeatures, GroupRows, GroupSquares, Indices, PerGroup
from regjax.numerics.blocks import matrix_root
from regjax.numerics.stacks import take

_SIGNIFICANT_IN_TIME = 0.05  # the p-value that shows serial correlation, in rows ordered by time
_SIGNIFICANT = 0.001  # the same in any other order, which needs far more evidence
_LEAST_CORRELATION = 0.1  # a weaker one changes no error by more than a tenth


class Ordering(NamedTuple):
    """What may put the rows in order, as far as the columns and the options tell."""

    along: Along | None
    column: int | None = None  # of x


def ordering_of(data: Dataset, is_ordered: bool = False) -> Ordering:
    """Order the rows by the first date among the x, or else the table's order, or else the only x.

    The table's order counts only if it `is_ordered`.
    """
    kinds = [variable.kind for variable in data.inputs for _ in variable.names]
    if Kind.DATE in kinds:
        return Ordering(Along.DATE, kinds.index(Kind.DATE))
    if is_ordered:
        return Ordering(Along.TABLE)
    return Ordering(Along.X, 0) if kinds == [Kind.NUMBER] else Ordering(None)


class ResidualEvidence(NamedTuple):
    """What the choice of errors rests on."""

    residuals: GroupRows  # times √weight, in the table's order; 0 for padding and for a perfect fit
    counts: Indices  # of rows
    x: GroupFeatures
    is_uneven: Flags  # see `uncertainty.is_uneven`
    has_known_noise: bool


class ErrorChoice(NamedTuple):
    """The kind of errors for each fit, and the test of serial correlation behind it."""

    kinds: NDArray[np.str_]  # each an ErrorKind
    serial: Autocorrelations
    along: NDArray[np.str_]  # the Along of that test, and of any Newey-West errors
    follows_table: Flags  # whether the residuals follow the table's order, which the errors ignore
    newey_west_roots: GroupSquares  # of the meat, for just the fits of that kind


def _is_correlated(serial: Autocorrelations, significant: float) -> Flags:
    return (serial.p < significant) & (serial.correlation > _LEAST_CORRELATION)


def _series(evidence: ResidualEvidence, ordering: Ordering) -> tuple[Series, Flags]:
    """Order each fit's rows, and say for which fits that gives an order worth testing."""
    counts = evidence.counts
    if ordering.column is None:
        return Series(counts), np.full(len(counts), ordering.along is Along.TABLE)
    series = series_along(evidence.x[:, ordering.column], counts)
    return series, (series.lengths == counts) | (ordering.along is Along.DATE)


def _newey_west_roots(
    scores: GroupFeatures, series: Series, counts: Indices, is_by_table: Flags, lags: Indices
) -> GroupSquares:
    """Return a root of each fit's Newey-West meat, along its series or the table's order.

    A root is an L such that L Lᵀ is the meat. `scores` are the residuals times the features.
    """
    roots = np.empty((*scores.shape[:2], scores.shape[1]))
    in_table_order = Series(counts)
    for fits, own in ((is_by_table, in_table_order), (~is_by_table, series)):
        roots[fits] = matrix_root(newey_west_meat(scores[fits], take(own, fits), lags[fits]))
    return roots


def choose_errors(
    asked: str,
    evidence: ResidualEvidence,
    ordering: Ordering,
    features: Callable[[Flags], GroupFeatures],
) -> ErrorChoice:
    """Choose each fit's kind of errors, and work out those that are Newey and West's.

    `auto` takes the classical errors for known noise; else Newey-West's if the residuals are
    correlated along the ordering; else HC3 if their spread is uneven; else the classical ones.
    Where it finds no correlation and there is no date, `newey_west` goes by the table's order.

    `features` gives the orthonormal weighted features of the fits that it is asked for.
    """
    counts, fits = evidence.counts, len(evidence.counts)
    size: PerGroup = np.abs(evidence.residuals).max(axis=1)
    residuals = evidence.residuals / np.where(size > 0, size, 1.0)[:, None]
    untested, has_dates = Autocorrelations.untested(fits), ordering.along is Along.DATE

    series, has_order = _series(evidence, ordering)
    serial = autocorrelations(residuals, series) if has_order.any() else untested
    serial = serial.where(has_order, untested)
    significant = _SIGNIFICANT if ordering.along is Along.X else _SIGNIFICANT_IN_TIME
    is_correlated = _is_correlated(serial, significant)
    by_table = untested if has_dates else autocorrelations(residuals, Series(counts))

    if asked == "auto":
        kinds = np.select(
            [np.full(fits, evidence.has_known_noise), is_correlated, evidence.is_uneven],
            [ErrorKind.CLASSICAL.value, ErrorKind.NEWEY_WEST.value, ErrorKind.HC3.value],
            ErrorKind.CLASSICAL.value,
        )
        is_by_table = np.zeros(fits, bool)
    else:
        kinds = np.full(fits, asked)
        # A few dates with many rows each are too few steps to measure any noise by.
        has_few_dates = series.lengths < np.minimum(counts, FEWEST_STEPS)
        is_by_table = has_few_dates if has_dates else ~is_correlated
        serial = by_table.where(is_by_table, serial)

    chosen = kinds == ErrorKind.NEWEY_WEST
    roots = np.zeros((0, 0, 0))
    if chosen.any():
        scores = features(chosen) * residuals[chosen, None]
        roots = size[chosen, None, None] * _newey_west_roots(
            scores, take(series, chosen), counts[chosen], is_by_table[chosen], serial.lags[chosen]
        )
    return ErrorChoice(
        kinds=kinds,
        serial=serial,
        along=np.where(is_by_table, Along.TABLE.value, str(ordering.along or Along.TABLE)),
        follows_table=_is_correlated(by_table, _SIGNIFICANT) & ~chosen & (asked == "auto"),
        newey_west_roots=roots,
    )
