"""`Groups`, the result of one fit for each group of rows."""

import warnings
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from regjax.data.groups import Grouped
from regjax.data.labels import NO_GROUP
from regjax.data.split import Split
from regjax.errors import InputError
from regjax.exact.losses import ExactLoss
from regjax.models.names import distinct
from regjax.records.groups import GroupsRecord
from regjax.report.groups_text import cause_text, groups_blocks, remarks
from regjax.report.layout import Block
from regjax.results.answers import Answer, Asking, new_weights
from regjax.results.base import Plots, Result, frame
from regjax.results.fit import Fit, TrainingRows
from regjax.results.formats.csv_file import Cells, NamedCells, write_csv
from regjax.results.formats.groups import ARRAYS_FILE, groups_to_json, write_fits
from regjax.results.formats.json_file import Json
from regjax.results.group_fit import group_record
from regjax.results.group_labels import find_groups, given_labels, without_labels
from regjax.results.group_prediction import predicted_by_group, predicted_for_all, values_at
from regjax.results.history import no_history
from regjax.results.points import encode, match_columns, named_table, row_labels
from regjax.results.prediction import interval_kind

if TYPE_CHECKING:
    import pandas as pd

    from regjax.report.figures.style import Drawings


class Groups(Result):
    """A fit and a verdict for each group. `groups[name]` is a `Fit`."""

    file = "groups.json"
    title = "regjax groups"
    typed: GroupsRecord

    def __init__(
        self, record: GroupsRecord, grouped: Grouped | None = None, loss: ExactLoss | None = None
    ) -> None:
        """The rows and the loss serve figures and diagnostics, and are never saved."""
        self.typed = record
        self._grouped = grouped
        self._loss = loss

    def __len__(self) -> int:
        return len(self.typed.names)

    def __iter__(self) -> Iterator[object]:
        """Yield the groups' names: labels, or tuples of them if there are several columns."""
        return map(self.typed.names.key, range(len(self)))

    def __contains__(self, name: object) -> bool:
        return self.typed.names.position(name) != NO_GROUP

    def __getitem__(self, name: object) -> Fit:
        group = self.typed.names.position(name)
        if group == NO_GROUP:
            raise self.typed.names.unknown(name)
        record, training = group_record(self.typed, group), None
        if self._grouped:
            data = self._grouped.dataset(group)
            rows = np.arange(len(data.y))
            training = TrainingRows(data, Split(rows, rows[:0], rows[:0]), self._loss)
        return Fit(record, no_history(len(record.terms)), training)

    @property
    def terms(self) -> list[str]:
        return list(self.typed.terms)

    @property
    def counts(self) -> dict[str, int]:
        """How many groups have each status."""
        return dict(self.record["statuses"])

    @property
    def is_trusted(self) -> bool:
        return bool(self.typed.is_checked.all())

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each group, in the order of their first rows."""
        return frame(dict(self._columns()))

    @property
    def predictions(self) -> "pd.DataFrame | None":
        """The predictions that `at` asked for."""
        return next((frame(dict(each.columns)) for each in self._answers), None)

    def predict(
        self,
        x: object,
        by: object = None,
        interval: bool | str = False,
        level: float | None = None,
        weights: object = None,
        sigma: object = None,
    ) -> "np.ndarray | pd.DataFrame":
        """Predict as `Fit.predict` does, by the fit of each point's group.

        `by` is one group's name, or a label for each point. A table may hold the labels itself.
        With no labels at all, the result is a DataFrame of every group at every point.
        """
        record, inputs = self.typed, self.typed.model.inputs
        asking = self._asking(interval, level, weights, sigma)
        unlabelled = without_labels(x, record.names)
        columns = match_columns(inputs, unlabelled)
        asking = asking.for_table(record, named_table(inputs, unlabelled), columns, self._reading)
        points, labels = encode(inputs, columns, self._reading), given_labels(x, by, record.names)
        if labels is None:
            shown = [(column.name, column.cells) for column in columns]
            answer = predicted_for_all(record, points, asking, shown)
        else:
            groups = find_groups(record, labels, self._reading)
            if len(groups) not in (1, len(points)):
                raise InputError(f"There are {len(points):,} points, but {len(groups):,} labels.")
            answer = predicted_by_group(
                record, points, np.broadcast_to(groups, len(points)), asking
            )
        for sentence in answer.warnings:
            warnings.warn(sentence, stacklevel=2)
        if labels is not None and asking.kind is None:
            return np.asarray(dict(answer.columns)["prediction"], float)
        table, index = frame(dict(answer.columns)), row_labels(inputs, x)
        return table.infer_objects() if labels is None or index is None else table.set_axis(index)

    def _asking(self, interval: object, level: object, weights: object, sigma: object) -> Asking:
        given = new_weights(self.typed, weights, sigma)
        return Asking(interval_kind(interval), self.typed.level_or(level), given)

    @cached_property
    def _answers(self) -> list[Answer]:
        """The predictions that the option `at` asked for."""
        record = self.typed
        if not (record.settings["at"] and record.model.curve.can_predict):
            return []
        columns = match_columns(record.model.inputs, record.settings["at"])
        points = encode(record.model.inputs, columns, self._reading)
        asking = self._asking(
            record.is_least_squares and record.settings["interval"], None, None, None
        )
        return [predicted_for_all(record, points, asking, [(c.name, c.cells) for c in columns])]

    def _columns(self) -> list[NamedCells]:
        """Make the columns of `table` and of groups.csv."""
        record, fits = self.typed, self.typed.fits
        columns: list[NamedCells] = [
            ("status", fits.status),
            ("rows", fits.rows),
            ("loss", fits.loss),
        ]
        has_other_kinds = record.is_robust.any()
        for index, term in enumerate(record.terms):
            columns.append((term, record.coefficients[:, index]))
            columns.append((f"{term}_stderr", record.stderr[:, index]))
            if has_other_kinds:
                columns.append((f"{term}_classical_stderr", record.classical_stderr[:, index]))
        if has_other_kinds:
            columns.append(("errors", [kind or None for kind in fits.errors.tolist()]))
        columns.append(("r2", fits.r2))
        if record.has_known_noise and record.is_least_squares:
            columns.append(
                ("reduced_chi2", record.chi_squares / np.where(record.dof, record.dof, np.nan))
            )
        causes, notes = np.full((2, len(self)), None, object)
        for group in np.flatnonzero(~record.has_converged).tolist():
            causes[group] = cause_text(record, group)
        for group in np.flatnonzero(record.has_remarks).tolist():
            notes[group] = "; ".join(remarks(record, group))
        columns += [("gap", fits.gap), ("steps", fits.steps), ("cause", causes), ("note", notes)]
        labels: list[Cells] = list(record.names.labels)
        # The table's own names keep their spelling, and a namesake gets a number.
        names = distinct([*(name for name, _ in columns), *record.names.columns])
        own, of_labels = names[: len(columns)], names[len(columns) :]
        return [*zip(of_labels, labels), *zip(own, (cells for _, cells in columns))]

    def _to_json(self) -> Json:
        return groups_to_json(self.typed)

    def _blocks(self, full: bool) -> list[Block]:
        answered = [block for answer in self._answers for block in answer.blocks]
        return groups_blocks(self.typed, full) + answered

    def _drawings(self) -> "Drawings":
        from regjax.report.figures.groups import group_drawings

        curves = partial(values_at, self.typed, self.typed.fits.weights)
        return group_drawings(self.typed, self._grouped, curves)

    def _write_tables(self, folder: Path, plots: Plots) -> None:
        write_fits(folder / ARRAYS_FILE, self.typed.fits, self.typed.stamp)
        write_csv(folder / "groups.csv", self._columns())
        for answer in self._answers:
            write_csv(folder / answer.file, answer.columns)
