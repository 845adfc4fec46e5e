"""How a column becomes model inputs, in the same way for training and for prediction."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regjax.config.options import MAX_LEVELS
from regjax.config.settings import Source
from regjax.data.cells import Values, parse
from regjax.data.numerals import numeral
from regjax.data.table import Column, fold
from regjax.errors import InputError, listed

_UNITS = {"days": 86_400e6, "hours": 3_600e6, "seconds": 1e6}  # in microseconds


@dataclass(frozen=True)
class Variable:
    name: str
    kind: str = "number"
    log: bool = False
    start: float = 0.0  # dates and times: the microsecond that is 0, and the unit they count in
    unit: str = "days"
    levels: tuple[str, ...] = ()  # labels: the values seen in training
    baseline: bool = True  # labels: whether the first level goes without an indicator
    written_unit: str = ""  # numbers: the unit that the training cells were written with
    as_in_format_1: bool = False  # whether 3% is 3, and labels that are equal as numbers are one

    @property
    def names(self) -> list[str]:
        """The names of the model inputs that this column gives."""
        if self.kind == "label":
            return [f"{self.name}[{level}]" for level in self.levels[self.baseline :]]
        return [f"log({self.name})" if self.log else self.name]

    @property
    def meaning(self) -> str | None:
        if self.kind == "label" and self.baseline:
            return f"The indicators of {self.name} are measured from '{self.levels[0]}'."
        if self.kind == "date":
            moment = (
                str(np.datetime64(int(self.start), "us"))
                .removesuffix(".000000")
                .removesuffix("T00:00:00")
            )
            return f"{self.name} is in {self.unit} since {moment.replace('T', ' ')}."
        return f"{self.name} is in {self.unit} since 00:00:00." if self.kind == "time" else None

    @property
    def doubts(self) -> list[str]:
        """Levels that may be one, typed in two ways. They are not merged, since AA, Aa and aa are not one."""
        alike = defaultdict(list)
        for level in self.levels:
            alike[fold(level).strip(" .,;:")].append(level)
        return [
            f"{listed(map(repr, levels))} are separate levels of {self.name}. If they are one, spell them alike."
            for levels in alike.values()
            if len(levels) > 1
        ]

    def read(self, column: Column, source: Source) -> np.ndarray:
        """The (inputs, rows) values of a new column."""
        # A two-digit year is taken for one from ten years before the training data on.
        first_year = np.datetime64(int(self.start), "us").astype(object).year - 10
        found = parse(column, source, self.kind, not self.as_in_format_1, first_year)
        if found.unit and self.written_unit and found.unit != self.written_unit:
            raise InputError(
                f"'{column.name}' is in {found.unit}, but the training data were in {self.written_unit}."
            )
        return self.encode(found, column)

    def _level(self, name: str) -> int:
        """Its position, or -1."""
        spellings: list[Callable[[str], object]] = [
            str,
            fold,
            *([lambda text: numeral(text) or text] if self.as_in_format_1 else []),
        ]
        for spelled in spellings:
            if spelled(name) in (levels := list(map(spelled, self.levels))):
                return levels.index(spelled(name))
        return -1

    def encode(self, found: Values, column: Column) -> np.ndarray:
        """(inputs, rows), with NaN where a cell is missing or has no logarithm."""
        values = found.values
        if self.kind == "label":
            known = np.array([*map(self._level, found.levels), np.nan])
            codes = known[np.nan_to_num(values, nan=-1).astype(int)]
            if (codes < 0).any():
                row = int(np.argmax(codes < 0))
                raise column.error(
                    row,
                    found.levels[int(values[row])],
                    f"was not in the training data: {listed(self.levels)}.",
                )
            return np.where(
                np.isnan(codes),
                np.nan,
                codes == np.arange(self.baseline, len(self.levels))[:, None],
            )
        if self.kind != "number":
            values = (values - self.start) / _UNITS[self.unit]
        return (np.log(np.where(values > 0, values, np.nan)) if self.log else values)[None]

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Back in the column's own units."""
        if self.kind == "date":
            return np.round(values * _UNITS[self.unit] + self.start).astype("datetime64[us]")
        with np.errstate(over="ignore"):
            return np.exp(values) if self.log else values


def make_variable(name: str, found: Values, log: bool, baseline: bool) -> Variable:
    """The variable for these values, none of which is missing."""
    if log and found.kind != "number":
        raise InputError(f"data.log needs numbers, and '{name}' holds {found.kind}s.")
    if found.kind == "label":
        levels = tuple(found.levels[int(code)] for code in np.unique(found.values))
        if not 1 < len(levels) <= MAX_LEVELS:
            raise InputError(
                f"'{name}' is text with {len(levels)} different values, such as '{levels[0]}'. "
                f"A text column needs from 2 to {MAX_LEVELS}."
            )
        return Variable(name, "label", levels=levels, baseline=baseline)
    if found.kind == "number":
        return Variable(name, log=log, written_unit=found.unit)
    unit = next(
        (unit for unit, size in _UNITS.items() if np.ptp(found.values) >= 2 * size), "seconds"
    )
    return Variable(
        name, found.kind, start=float(found.values.min()) * (found.kind == "date"), unit=unit
    )
