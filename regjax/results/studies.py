"""The results of many runs: a sweep, a ranking of optimizers, and a suite of rankings."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from regjax.errors import InputError
from regjax.numerics import arrays
from regjax.records.fit import History
from regjax.records.runs import MOST_HISTORIES
from regjax.records.studies import RankingRecord, SuiteRecord, SweepRecord
from regjax.records.tuning import Tuning, read_table
from regjax.report.layout import Block
from regjax.report.ranking_text import command_blocks, problem_blocks, ranking_blocks, suite_blocks
from regjax.report.study_text import sweep_blocks
from regjax.results import files
from regjax.results.base import Plots, Result, frame
from regjax.results.fit import Fit
from regjax.results.formats.csv_file import NamedCells, write_csv, write_rows
from regjax.results.formats.json_file import Json
from regjax.results.formats.studies import (
    entry_to_json,
    ranking_to_json,
    suite_to_json,
    sweep_to_json,
)
from regjax.results.history import histories_columns
from regjax.results.table import tuning_rows

if TYPE_CHECKING:
    import pandas as pd

    from regjax.report.figures.style import Drawings


class Sweep(Result):
    """A grid of runs. `best` is the chosen one, and `notes` say how it was chosen."""

    file = "sweep.json"
    title = "regjax sweep"
    typed: SweepRecord

    def __init__(
        self,
        record: SweepRecord,
        best: Fit,
        histories: Mapping[int, History],
        tuning: Tuning | None = None,
    ) -> None:
        """`histories` are by the runs' positions in the table."""
        self.typed = record
        self.best = best
        self._histories = histories
        rates = [facts.lr for facts in record.facts]
        self._tuning = tuning or read_table(record.table.rows, record.swept, rates)

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each run."""
        return frame(self.record["table"])

    @property
    def tuning(self) -> "pd.DataFrame":
        """The best rate and the range that works, for each combination of the other keys."""
        return frame(tuning_rows(self._tuning, self.typed.table.columns))

    @property
    def histories(self) -> "pd.DataFrame":
        """Every run's curves, with a row for each kept step. `run` is its row in `table`."""
        if not self._histories:
            raise InputError(
                f"This sweep has no histories. One of up to {MOST_HISTORIES:,} runs keeps them, "
                "in histories.csv."
            )
        return frame(dict(self._histories_columns())).infer_objects()

    def _histories_columns(self) -> list[NamedCells]:
        return histories_columns(self._histories, [row.label for row in self.typed.table.rows])

    @property
    def notes(self) -> list[str]:
        return list(self.typed.notes)

    @property
    def is_trusted(self) -> bool:
        return not any(row.failed_checks for row in self.typed.table.rows)

    def _to_json(self) -> Json:
        return sweep_to_json(self.typed)

    def _blocks(self, full: bool) -> list[Block]:
        return sweep_blocks(self.typed, self._tuning, self.best.typed)

    def _drawings(self) -> "Drawings":
        from regjax.report.figures.sweep import sweep_drawings

        return sweep_drawings(self.typed, self._tuning, self._histories, self.best._landscape())

    def _write_tables(self, folder: Path, plots: Plots) -> None:
        write_rows(folder / "results.csv", self.record["table"])
        write_rows(folder / "tuning.csv", tuning_rows(self._tuning, self.typed.table.columns))
        if self._histories:
            write_csv(folder / "histories.csv", self._histories_columns())
        self.best.write(files.make_folder(folder / "best"), plots)


class Ranking(Result):
    """Optimizers, each at its best settings. `best` is a run of the winner."""

    file = "compare.json"
    title = "regjax comparison"
    typed: RankingRecord

    def __init__(
        self,
        record: RankingRecord,
        best: Fit,
        histories: Mapping[str, History],
        paths: Mapping[str, arrays.Path],
    ) -> None:
        """`histories` and `paths` are by optimizer, and only the figures use them."""
        self._paths = paths
        self.typed = record
        self.best = best
        self._histories = histories

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each optimizer, best first."""
        return frame(self.record["table"])

    @property
    def runs(self) -> "pd.DataFrame":
        """A row for each trial, with its median run."""
        return frame(self.record["runs"])

    @property
    def is_trusted(self) -> bool:
        return not (self.best.failed_checks or any(r.failed_checks for r in self.typed.runs.rows))

    def _to_json(self) -> Json:
        return ranking_to_json(self.typed)

    def _blocks(self, full: bool) -> list[Block]:
        return ranking_blocks(self.typed, self.best.typed, full)

    def _appendix(self, full: bool) -> list[Block]:
        return command_blocks(self.typed)

    def _drawings(self) -> "Drawings":
        from regjax.report.figures.ranking import ranking_drawings

        return ranking_drawings(self.typed, self._histories, self._paths, self.best._landscape())

    def _write_tables(self, folder: Path, plots: Plots) -> None:
        write_rows(folder / "ranking.csv", self.record["table"])
        write_rows(folder / "results.csv", self.record["runs"])
        self.best.write(files.make_folder(folder / "best"), plots=False)


class Suite(Result):
    """A ranking of the same optimizers on each of several problems."""

    file = "suite.json"
    title = "regjax suite"
    typed: SuiteRecord

    def __init__(self, record: SuiteRecord) -> None:
        self.typed = record

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each problem and optimizer, with a column for each swept key."""
        return frame(self._rankings())

    @property
    def summary(self) -> "pd.DataFrame":
        """A row for each optimizer, best first."""
        return frame(self.record["lines"])

    @property
    def is_trusted(self) -> bool:
        return not any(problem.failed_checks for problem in self.typed.problems)

    def _rankings(self) -> list[Json]:
        """Make the rows of `table` and of ranking.csv."""
        rows = []
        for problem in self.typed.problems:
            # A swept budget must not be taken for the steps that an optimizer needed.
            label = {"budget" if key == "steps" else key: v for key, v in problem.label.items()}
            label["condition_number"] = problem.condition
            rows += [label | entry_to_json(entry) for entry in problem.entries]
        columns = dict.fromkeys(key for row in rows for key in row)
        return [columns | row for row in rows]

    def _to_json(self) -> Json:
        return suite_to_json(self.typed)

    def _blocks(self, full: bool) -> list[Block]:
        return suite_blocks(self.typed)

    def _appendix(self, full: bool) -> list[Block]:
        return problem_blocks(self.typed) if full else []

    def _drawings(self) -> "Drawings":
        from regjax.report.figures.ranking import suite_drawings

        return suite_drawings(self.typed)

    def _write_tables(self, folder: Path, plots: Plots) -> None:
        write_rows(folder / "suite.csv", self.record["lines"])
        write_rows(folder / "ranking.csv", self._rankings())
