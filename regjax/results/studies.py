"""The results of many runs: a sweep, and a ranking of optimizers."""

from pathlib import Path
from typing import Any

from regjax.report.layout import Block
from regjax.report.study_text import ranking_blocks, sweep_blocks
from regjax.results import files
from regjax.results.base import Result, frame
from regjax.results.fit import Fit


class Study(Result):
    def __init__(
        self, record: dict[str, Any], best: Fit, histories: dict[str, Any] | None = None
    ) -> None:
        self.record, self.best, self._histories = record, best, histories or {}

    @property
    def table(self) -> Any:
        """A DataFrame: a row for each run of a sweep, or for each optimizer of a ranking, best first."""
        return frame(self.record["table"])

    def _write_best(self, folder: Path, plots: bool) -> None:
        self.best.write(files.make_folder(folder / "best"), plots)


class Sweep(Study):
    """A grid of runs. `best` is the chosen one, and `notes` say how it was chosen."""

    file, title = "sweep.json", "regjax sweep"

    @property
    def notes(self) -> list[str]:
        return list(self.record["notes"])

    def _blocks(self, full: bool) -> list[Block]:
        return sweep_blocks(self.record, self.best.record)

    def _drawings(self) -> Any:
        from regjax.report.figures.sweep import sweep_drawings

        return sweep_drawings(self.record, self._histories, self.best.record["settings"]["loss"])

    def _write_tables(self, folder: Path, plots: bool) -> None:
        files.write_rows(folder / "results.csv", self.record["table"])
        self._write_best(folder, plots)


class Ranking(Study):
    """Optimizers, each at its best rate. `runs` holds every trial, and `best` a run of the winner."""

    file, title = "compare.json", "regjax comparison"

    @property
    def runs(self) -> Any:
        return frame(self.record["runs"])

    def _blocks(self, full: bool) -> list[Block]:
        return ranking_blocks(self.record, self.best.record)

    def _drawings(self) -> Any:
        from regjax.report.figures.sweep import ranking_drawings

        return ranking_drawings(self.record, self._histories, self.best._landscape())

    def _write_tables(self, folder: Path, plots: bool) -> None:
        files.write_rows(folder / "ranking.csv", self.record["table"])
        files.write_rows(folder / "results.csv", self.record["runs"])
        self._write_best(folder, False)
