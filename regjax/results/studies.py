"""The results of many runs: a sweep, and a ranking of optimizers."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from regjax.records import History, RankingRecord, SweepRecord
from regjax.report.layout import Block
from regjax.report.study_text import ranking_blocks, sweep_blocks
from regjax.results import files
from regjax.results.base import Result, frame
from regjax.results.fit import Fit
from regjax.results.json_format import Json, ranking_to_json, sweep_to_json

if TYPE_CHECKING:
    import pandas as pd

    from regjax.report.figures.style import Drawings


class Sweep(Result):
    """A grid of runs. `best` is the chosen one, and `notes` say how it was chosen."""

    file = "sweep.json"
    title = "regjax sweep"
    typed: SweepRecord

    def __init__(self, record: SweepRecord, best: Fit, histories: Mapping[str, History]) -> None:
        self.typed = record
        self.best = best
        self._histories = histories

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each run."""
        return frame(self.record["table"])

    @property
    def notes(self) -> list[str]:
        return list(self.typed.notes)

    @property
    def is_trusted(self) -> bool:
        return not any(row.failed_checks for row in self.typed.table.rows)

    def _to_json(self) -> Json:
        return sweep_to_json(self.typed)

    def _blocks(self, full: bool) -> list[Block]:
        return sweep_blocks(self.typed, self.best.typed)

    def _drawings(self) -> "Drawings":
        from regjax.report.figures.sweep import sweep_drawings

        return sweep_drawings(self.typed, self._histories, str(self.best.typed.settings["loss"]))

    def _write_tables(self, folder: Path, plots: bool) -> None:
        files.write_rows(folder / "results.csv", self.record["table"])
        self.best.write(files.make_folder(folder / "best"), plots)


class Ranking(Result):
    """Optimizers, each at its best rate. `best` is a run of the winner."""

    file = "compare.json"
    title = "regjax comparison"
    typed: RankingRecord

    def __init__(self, record: RankingRecord, best: Fit, histories: Mapping[str, History]) -> None:
        self.typed = record
        self.best = best
        self._histories = histories

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each optimizer, best first."""
        return frame(self.record["table"])

    @property
    def runs(self) -> "pd.DataFrame":
        """A row for each run of every trial."""
        return frame(self.record["runs"])

    @property
    def is_trusted(self) -> bool:
        return not any(row.failed_checks for row in self.typed.runs.rows)

    def _to_json(self) -> Json:
        return ranking_to_json(self.typed)

    def _blocks(self, full: bool) -> list[Block]:
        return ranking_blocks(self.typed, self.best.typed)

    def _drawings(self) -> "Drawings":
        from regjax.report.figures.sweep import ranking_drawings

        return ranking_drawings(self.typed, self._histories, self.best._landscape())

    def _write_tables(self, folder: Path, plots: bool) -> None:
        files.write_rows(folder / "ranking.csv", self.record["table"])
        files.write_rows(folder / "results.csv", self.record["runs"])
        self.best.write(files.make_folder(folder / "best"), plots=False)
