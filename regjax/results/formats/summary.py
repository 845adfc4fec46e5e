"""The layout of describe.json, whose `table` has a flat row of statistics for each column."""

from regjax.config.groups import plain
from regjax.records.studies import SummaryRecord
from regjax.results.formats.conversion import Layout, from_json, to_json
from regjax.results.formats.json_file import Json

_SUMMARY = Layout(moved={"table": "columns"})


def summary_to_json(record: SummaryRecord) -> Json:
    table = [{"column": column.name, **column.statistics()} for column in record.columns]
    return to_json(record, _SUMMARY, table=plain(table))


def summary_from_json(saved: Json) -> SummaryRecord:
    return from_json(saved, SummaryRecord, columns=[_column_fields(row) for row in saved["table"]])


def _column_fields(row: Json) -> Json:
    """Arrange a row of the table as the fields of a `ColumnSummary`."""
    return row | {
        "name": row["column"],
        "percentiles": {key: value for key, value in row.items() if key.startswith("p")},
        "ranks": {key: value for key, value in row.items() if key.startswith("rank_of_")},
    }
