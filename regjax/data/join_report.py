"""What a join kept. It can be an unusual subset, so each column's mean and spread are given."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Match:
    table: str
    rows: int
    matched: int


@dataclass(frozen=True)
class Moments:
    mean: float
    std: float


@dataclass(frozen=True)
class Shift:
    column: str
    before: Moments
    after: Moments


@dataclass(frozen=True)
class JoinReport:
    tables: tuple[Match, ...]
    columns: tuple[Shift, ...]
