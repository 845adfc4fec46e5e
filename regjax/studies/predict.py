"""The recipe behind `python -m regjax.predict`. A built-in model needs no JAX for it."""

from pathlib import Path

from regjax.config.groups import plain
from regjax.config.options import OUTPUT_KEYS, checked
from regjax.config.settings import source
from regjax.errors import InputError
from regjax.records.groups import AnyRecord, GroupsRecord
from regjax.report.layout import as_text
from regjax.results import Fit, Groups, Suite, Summary, files
from regjax.results.formats.csv_file import write_csv
from regjax.results.loading import load
from regjax.results.queries import query_fit, query_groups
from regjax.running.request import Request


def predict(request: Request) -> Path:
    """Answer what is asked of a saved run, and return the folder that holds the answers."""
    options = request.options
    run = checked("run", options.get("run"))
    function = checked("model.function", options.get("model.function"))
    reading = source({key: value for key, value in options.items() if key.startswith("data.")})
    outputs = {key: request.output(key) for key in OUTPUT_KEYS}
    asks = any(outputs[key] for key in ("at", "invert", "derive", "covariance"))
    if not run or (reading.path and outputs["at"]) or not (reading.path or asks):
        raise InputError(
            "Give run=FOLDER, and either data.path=FILE or at=[...] for the points to predict; "
            "or invert, derive or covariance."
        )
    request.check()

    record = _load_run(run, function)
    if isinstance(record, GroupsRecord):
        found = [query_groups(record, reading, outputs)]
    else:
        found = query_fit(record, reading, outputs)

    request.show(as_text([block for answer in found for block in answer.blocks]))
    with files.saving(request.output("out")) as folder:
        files.write_config(folder, plain(options))
        for answer in found:
            if answer.columns:
                write_csv(folder / answer.file, answer.columns)
    return folder


def _load_run(run: str, function: str | None) -> AnyRecord:
    """Load the record to predict from. For a sweep or a ranking that is its best run's."""
    saved = load(run, function, with_history=False)
    if isinstance(saved, Summary | Suite):
        raise InputError(f"{run} holds a {type(saved).__name__.lower()}, not a trained run.")
    return saved.typed if isinstance(saved, Fit | Groups) else saved.best.typed
