"""`Summary`, the result of `regjax.summarize` and of `python -m regjax.describe`."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from regjax.data.statistics import Columns
from regjax.errors import InputError
from regjax.records.studies import SummaryRecord
from regjax.report.layout import Block
from regjax.report.summary_text import summary_blocks
from regjax.results.base import Plots, Result, frame
from regjax.results.formats.csv_file import NamedCells, write_csv, write_rows
from regjax.results.formats.json_file import Json
from regjax.results.formats.summary import summary_to_json

if TYPE_CHECKING:
    import pandas as pd

    from regjax.report.figures.style import Drawings


class Summary(Result):
    """Descriptive statistics of a table's numeric columns."""

    file = "describe.json"
    title = "regjax summary"
    typed: SummaryRecord

    def __init__(self, record: SummaryRecord, values: Columns | None = None) -> None:
        self.typed = record
        self._values = values
        self._names = [column.name for column in record.columns]

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each numeric column."""
        return frame(self.record["table"]).set_index("column", drop=False).rename_axis(None)

    @property
    def correlations(self) -> "pd.DataFrame":
        """The correlation of each pair of columns."""
        matrix = frame(self.typed.correlations.copy())
        return matrix.set_axis(self._names).set_axis(self._names, axis=1)

    @property
    def rows(self) -> "pd.DataFrame":
        """Each row's z-scores and outlier flags."""
        return frame(dict(self._row_columns()))

    def _row_columns(self) -> list[NamedCells]:
        if self._values is None:
            raise InputError(
                "The z-scores need the data, which a loaded summary lacks. "
                "They are in its rows.csv."
            )
        count = self._values.shape[1]
        columns: list[NamedCells] = [("row", np.arange(1, count + 1))]
        has_outlier = np.zeros(count, bool)
        for summary, values in zip(self.typed.columns, self._values):
            if not summary.count:
                continue
            is_outlier = summary.is_outlier(values)
            z_scores = (values - summary.mean) / (summary.std or np.nan)
            columns += [(f"z({summary.name})", z_scores), (f"outlier({summary.name})", is_outlier)]
            has_outlier |= is_outlier
        return [*columns, ("outlier", has_outlier)]

    def _to_json(self) -> Json:
        return summary_to_json(self.typed)

    def _blocks(self, full: bool) -> list[Block]:
        return summary_blocks(self.typed)

    def _drawings(self) -> "Drawings":
        from regjax.report.figures.summary import drawings

        return {} if self._values is None else drawings(self.typed.columns, self._values)

    def _write_tables(self, folder: Path, plots: Plots) -> None:
        write_rows(folder / "summary.csv", self.record["table"])
        correlations = zip(self._names, self.record["correlations"])
        write_csv(folder / "correlations.csv", [("column", self._names), *correlations])
        if self._values is not None:
            write_csv(folder / "rows.csv", self._row_columns())
