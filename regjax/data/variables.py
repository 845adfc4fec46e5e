"""Encodes a column as model inputs, in the same way for training and for prediction."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from regjax.config.options import MAX_LEVELS
from regjax.config.settings import Source
from regjax.data.cells import Values, parse
from regjax.data.kinds import NULLS, Kind
from regjax.data.numerals import numeral
from regjax.data.spelling import Matcher, caseless, unpadded
from regjax.data.table import Column
from regjax.errors import InputError, listed
from regjax.numerics.arrays import Floats, PerRow

Encoded = Annotated[Floats, "inputs rows"]

_MICROSECONDS = {"days": 86_400e6, "hours": 3_600e6, "seconds": 1e6}  # in each unit, longest first
# In predicting, two-digit years start this long before the training data: most new dates are later.
_YEARS_BACK = 10
_NANOSECOND_DIGITS = 3  # the decimals of a microsecond that reach down to a nanosecond
_UNKNOWN_LEVEL = -1  # the position of a label that was not in the training data


def _as_number(label: str) -> object:
    return numeral(label) or label


@dataclass(frozen=True)
class Variable:
    """How one column is encoded, as it was settled from the training data.

    A number gives one input, or its logarithm. A date or a time gives the `unit`s since `start`. A
    text column gives an indicator for each level but the baseline.
    """

    name: str
    kind: Kind = Kind.NUMBER
    log: bool = False
    start: float = 0.0  # dates and times: the microsecond that is 0
    unit: str = "days"  # dates and times: what they count in
    levels: tuple[str, ...] = ()  # labels: the values seen in training
    baseline: bool = True  # labels: whether the first level goes without an indicator
    written_unit: str = ""  # numbers: the unit that the training cells were written with
    # These are set for results that older releases saved, which read new rows as they did then.
    ignores_percent_sign: bool = False  # numbers: whether 3% is 3, and not 0.03
    matches_labels_as_numbers: bool = False  # labels: whether 3.10 finds the level 3.1
    takes_first_matching_level: bool = False  # labels: whether one that matches several is accepted
    cuts_to_microseconds: bool = False  # dates and times: whether finer digits are dropped

    @property
    def _first_indicated(self) -> int:
        return 1 if self.baseline else 0

    @property
    def _start_date(self) -> np.datetime64:
        return np.datetime64(int(self.start), "us")

    @property
    def names(self) -> list[str]:
        """The names of the model inputs that this column gives."""
        if self.kind == Kind.LABEL:
            return [f"{self.name}[{level}]" for level in self.levels[self._first_indicated :]]
        return [f"log({self.name})" if self.log else self.name]

    @property
    def meaning(self) -> str | None:
        """A sentence on what the inputs are measured from, or None if they need none."""
        if self.kind == Kind.LABEL and self.baseline:
            return f"The indicators of {self.name} are measured from '{self.levels[0]}'."
        if self.kind == Kind.DATE:
            moment = str(self._start_date).removesuffix(".000000").removesuffix("T00:00:00")
            return f"{self.name} is in {self.unit} since {moment.replace('T', ' ')}."
        if self.kind == Kind.TIME:
            return f"{self.name} is in {self.unit} since 00:00:00."
        return None

    @property
    def doubts(self) -> list[str]:
        """Notes on levels that may be one level typed in two ways.

        Such levels are not merged, since some must stay apart, as the genotypes AA, Aa and aa do.
        """
        alike = defaultdict(list)
        for level in self.levels:
            alike[caseless(level).strip(" .,;:")].append(level)
        return [
            f"{listed(map(repr, levels))} are separate levels of {self.name}. "
            "If they are one, spell them alike."
            for levels in alike.values()
            if len(levels) > 1
        ]

    def whole_microseconds(self, values: Floats) -> Floats:
        """Round values of a date down to the microsecond, where a date can start to count."""
        per_unit = _MICROSECONDS[self.unit]
        microseconds = values * per_unit
        return np.floor(microseconds + 2 * np.spacing(microseconds)) / per_unit

    def starting_at(self, value: float) -> "Variable":
        """Returns this variable with its zero moved to `value`, which is in its own unit."""
        return replace(self, start=float(np.round(self.start + value * _MICROSECONDS[self.unit])))

    def read(self, column: Column, source: Source) -> Encoded:
        """Parses and encodes a new column as the training column was."""
        first_year = self._start_date.astype(object).year - _YEARS_BACK
        hundredths = not self.ignores_percent_sign
        found = parse(column, source, self.kind, hundredths, first_year)
        if found.unit and self.written_unit and found.unit != self.written_unit:
            raise InputError(
                f"'{column.name}' is in {found.unit}, "
                f"but the training data were in {self.written_unit}."
            )
        return self.encode(found, column)

    def encode(self, found: Values, column: Column) -> Encoded:
        """Turns parsed values into inputs, with NaN where a cell is missing or has no logarithm."""
        if self.kind == Kind.LABEL:
            return self._indicators(found, column)
        values = found.values
        if self.kind != Kind.NUMBER:
            if self.cuts_to_microseconds:
                values = np.floor(np.round(values, _NANOSECOND_DIGITS))
            values = (values + (found.origin - int(self.start))) / _MICROSECONDS[self.unit]
        if self.log:
            values = np.log(np.where(values > 0, values, np.nan))
        return values[np.newaxis]

    def decode(self, values: Floats) -> Floats | NDArray[np.datetime64]:
        """Turns encoded values back into dates, or undoes their logarithm."""
        if self.kind == Kind.DATE:
            moments = np.round(values * _MICROSECONDS[self.unit] + self.start)
            return moments.astype("datetime64[us]")
        return self.unlogged(values)

    def unlogged(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(values) if self.log else values

    def _position(self, label: str, matcher: Matcher) -> float:
        """Returns the label's position among the levels, or `_UNKNOWN_LEVEL`.

        `null` is missing and gives NaN, unless it is one of the levels.
        """
        if label in NULLS and label not in self.levels:
            return np.nan
        found = matcher.matches(label)
        is_settled = len(found) == 1 or (found and self.takes_first_matching_level)
        return found[0] if is_settled else _UNKNOWN_LEVEL

    def _indicators(self, found: Values, column: Column) -> Encoded:
        """Encodes labels as a 0/1 input for each level, and refuses one that training lacked."""
        spellings = [unpadded, caseless, *([_as_number] if self.matches_labels_as_numbers else [])]
        matcher = Matcher(zip(self.levels), spellings)
        codes = np.nan_to_num(found.values, nan=-1).astype(int)
        known = [self._position(label, matcher) for label in found.levels]
        by_code = np.array([*known, np.nan])  # the last is for -1
        positions = by_code[codes]
        unknown = positions == _UNKNOWN_LEVEL
        if unknown.any():
            row = int(unknown.argmax())
            problem = f"was not in the training data: {listed(self.levels)}."
            raise column.error(row, found.levels[codes[row]], problem)
        indicated = np.arange(self._first_indicated, len(self.levels))
        return np.where(np.isnan(positions), np.nan, positions == indicated[:, np.newaxis])


def _time_unit(moments: PerRow) -> str:
    """Returns the longest unit of which the moments span at least two, or else seconds."""
    span = np.ptp(moments)
    return next((unit for unit, size in _MICROSECONDS.items() if span >= 2 * size), "seconds")


def make_variable(name: str, found: Values, log: bool, baseline: bool) -> Variable:
    """Settles how to encode a column from its training values, none of which may be missing."""
    if found.kind is Kind.NUMBER:
        return Variable(name, log=log, written_unit=found.unit)
    if log:
        raise InputError(f"data.log needs numbers, and '{name}' holds {found.kind}s.")
    if found.kind is Kind.LABEL:
        levels = tuple(found.levels[int(code)] for code in np.unique(found.values))
        if not 1 < len(levels) <= MAX_LEVELS:
            raise InputError(
                f"'{name}' is text with {len(levels)} different values, such as '{levels[0]}'. "
                f"A text column needs from 2 to {MAX_LEVELS}."
            )
        return Variable(name, Kind.LABEL, levels=levels, baseline=baseline)
    start = float(found.origin + np.floor(found.values.min())) if found.kind is Kind.DATE else 0.0
    return Variable(name, found.kind, start=start, unit=_time_unit(found.values))
