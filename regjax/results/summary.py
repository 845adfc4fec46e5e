"""Descriptive statistics of a table."""

from pathlib import Path
from typing import Any

import numpy as np

from regjax.errors import InputError
from regjax.report.layout import Block
from regjax.report.study_text import summary_blocks
from regjax.results import files
from regjax.results.base import Result, frame


class Summary(Result):
    file, title = "describe.json", "regjax summary"

    def __init__(self, record: dict[str, Any], values: np.ndarray | None = None) -> None:
        self.record, self._values = record, values
        self._names = [row["column"] for row in record["table"]]

    @property
    def table(self) -> Any:
        """A DataFrame with a row for each numeric column."""
        return frame(self.record["table"]).set_index("column", drop=False).rename_axis(None)

    @property
    def correlations(self) -> Any:
        return (
            frame(np.array(self.record["correlations"], float))
            .set_axis(self._names)
            .set_axis(self._names, axis=1)
        )

    def _rows(self) -> list[tuple[str, np.ndarray]]:
        if self._values is None:
            raise InputError(
                "The z-scores need the data, which a loaded summary lacks. They are in its rows.csv."
            )
        columns, flagged = (
            [("row", np.arange(1, self._values.shape[1] + 1))],
            np.zeros(self._values.shape[1], bool),
        )
        for stats, values in zip(self.record["table"], self._values):
            if stats["count"]:
                outside = (values < stats["lower_fence"]) | (values > stats["upper_fence"])
                z = (values - stats["mean"]) / (stats["std"] or np.nan)
                columns += [(f"z({stats['column']})", z), (f"outlier({stats['column']})", outside)]
                flagged |= outside
        return [*columns, ("outlier", flagged)]

    @property
    def rows(self) -> Any:
        """A DataFrame of each row's z-scores and outlier flags."""
        return frame(dict(self._rows()))

    def _blocks(self, full: bool) -> list[Block]:
        return summary_blocks(self.record)

    def _drawings(self) -> Any:
        from regjax.report.figures.summary import drawings

        return {} if self._values is None else drawings(self.record["table"], self._values)

    def _write_tables(self, folder: Path, plots: bool) -> None:
        files.write_rows(folder / "summary.csv", self.record["table"])
        files.write_csv(
            folder / "correlations.csv",
            [("column", self._names), *zip(self._names, self.record["correlations"])],
        )
        if self._values is not None:
            files.write_csv(folder / "rows.csv", self._rows())
