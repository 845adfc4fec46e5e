"""The recipe for descriptive statistics, behind `regjax.describe`. It needs no JAX."""

import numpy as np

from regjax.config.groups import defaults, plain
from regjax.config.options import checked
from regjax.config.settings import source, with_table_config
from regjax.data.load import load_table
from regjax.data.numeric_columns import read_numeric_columns
from regjax.data.statistics import correlations, summarize_column
from regjax.records.studies import SummaryRecord
from regjax.results import Summary
from regjax.running.request import Request
from regjax.running.versions import versions


def describe(request: Request) -> Summary:
    """Summarize each numeric column of the table, and correlate each pair of them."""
    reading = source(request.run_options)
    options = defaults("describe") | dict(with_table_config(request.options))
    ddof = checked("ddof", options["ddof"])
    percentiles = checked("percentiles", options["percentiles"])
    rank_of = checked("rank_of", options["rank_of"])
    request.check()
    if reading.path or request.table:
        options.pop("data", None)  # the built-in data were not used

    table = request.table or load_table(reading)
    names, values, notes, join = read_numeric_columns(table, reading)
    with np.errstate(all="ignore"):
        summaries = tuple(
            summarize_column(name, each, ddof, percentiles, rank_of)
            for name, each in zip(names, values)
        )
        matrix = correlations(values)
    record = SummaryRecord(
        rows=table.rows,
        ddof=ddof,
        columns=summaries,
        correlations=matrix,
        join=join,
        notes=tuple(notes),
        settings=plain(options),
        command=request.command,
        versions=versions(),
    )
    return request.finish(Summary(record, values))
