"""A summary to JSON and back."""

from regjax.config.groups import plain
from regjax.data.statistics import STATISTICS, ColumnSummary
from regjax.records.fit import (
    SummaryRecord,
)
from regjax.results.formats.json_file import (
    Json,
    array_from_json,
    join_from_json,
    number_from_json,
    numbers_from_json,
)


def summary_to_json(record: SummaryRecord) -> Json:
    saved = {
        "rows": record.rows,
        "ddof": record.ddof,
        "table": [{"column": column.name, **column.statistics()} for column in record.columns],
        "correlations": record.correlations,
        "join": record.join,
        "notes": record.notes,
        "command": record.command,
        "versions": record.versions,
        "settings": record.settings,
    }
    return plain(saved)


def _column_summary_from_json(saved: Json) -> ColumnSummary:
    def starting_with(prefix: str) -> dict[str, float]:
        return numbers_from_json(
            {key: value for key, value in saved.items() if key.startswith(prefix)}
        )

    statistics: Json = {name: number_from_json(saved[name]) for name in STATISTICS}
    return ColumnSummary(
        name=saved["column"],
        percentiles=starting_with("p"),
        ranks=starting_with("rank_of_"),
        **statistics,
    )


def summary_from_json(saved: Json) -> SummaryRecord:
    return SummaryRecord(
        rows=saved["rows"],
        ddof=saved["ddof"],
        columns=tuple(map(_column_summary_from_json, saved["table"])),
        correlations=array_from_json(saved["correlations"]),
        join=join_from_json(saved["join"]),
        notes=tuple(saved["notes"]),
        settings=saved["settings"],
        command=saved["command"],
        versions=saved["versions"],
    )
