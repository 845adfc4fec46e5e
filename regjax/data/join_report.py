"""Records what a join kept.

The matched rows can be an unusual subset, so each numeric column's mean and standard deviation are
given before and after.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Match:
    """How many rows a table has, and how many of them the join kept."""

    table: str
    rows: int
    matched: int


@dataclass(frozen=True)
class Moments:
    mean: float
    std: float


@dataclass(frozen=True)
class Shift:
    """A column's mean and standard deviation, before and after the join."""

    column: str
    before: Moments
    after: Moments


@dataclass(frozen=True)
class JoinReport:
    tables: tuple[Match, ...]
    columns: tuple[Shift, ...]
