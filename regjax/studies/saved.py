"""Saved results: loading them, and predicting from them. Loading runs no code and imports no JAX."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from regjax.config.groups import import_function, plain
from regjax.config.options import checked
from regjax.config.settings import source
from regjax.data.load import load_table
from regjax.errors import InputError
from regjax.report.layout import as_text
from regjax.results import Fit, Ranking, Summary, Sweep, files
from regjax.results.prediction import beside_inputs, encode, find_columns, match_columns
from regjax.studies import Request


def load(
    path: str | os.PathLike[str],
    function: str | Callable[..., Any] | None = None,
    with_history: bool = True,
) -> Any:
    folder = Path(path).expanduser()
    folder = folder.parent if folder.suffix == ".json" and folder.is_file() else folder
    kind = next(
        (kind for kind in (Fit, Sweep, Ranking, Summary) if (folder / kind.file).is_file()), None
    )
    if not kind:
        raise InputError(
            f"{path} holds no saved result. Give the folder that a command printed, which has a result.json."
        )
    model = None if function is None else import_function(function)
    try:
        if kind is Fit:
            result: Any = Fit.load(folder, model, with_history)
            if model and result.predictor.curve.basis:
                raise InputError(f"The model in {path} is built in, so it takes no model.function.")
        elif kind is Summary:
            result = Summary(files.read_record(folder / kind.file))
        else:
            result = kind(
                files.read_record(folder / kind.file), load(folder / "best", model, with_history)
            )
        repr(result)  # reads every part of the record
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise files.damaged(folder / kind.file, error) from None
    result.folder = folder
    return result


def _as_array(cells: Any) -> np.ndarray:
    return (
        cells.to_numpy()
        if cells.dtype == np.float64
        else cells.astype(object).to_numpy(na_value=None)
    )


def predict(request: Request) -> Path:
    """Predict from a saved run at `at` or for each row of a file, and give the folder of predictions.csv."""
    options = request.options
    run, function = (checked(key, options.get(key)) for key in ("run", "model.function"))
    reading = source({key: value for key, value in options.items() if key.startswith("data.")})
    if not run or bool(reading.path) == bool(request.output("at")):
        raise InputError(
            "Give run=FOLDER, and either data.path=FILE or at=[...] for the points to predict."
        )
    request.check()
    saved = load(run, function, with_history=False)
    if isinstance(saved, Summary):
        raise InputError(f"{run} holds a summary, not a trained run.")
    predictor, notes = getattr(saved, "best", saved).predictor, []
    if reading.path:
        # The input is copied as it was typed: a code such as 01001 must not lose its zero.
        names = tuple(variable.name for variable in predictor.inputs)
        table = load_table(reading._replace(x=reading.x or names), as_text=True)
        columns, notes = find_columns(predictor.inputs, table, reading), table.notes
        copied = [(c.name, _as_array(c.in_table(c.cells))) for c in table.columns]
    else:
        columns = match_columns(predictor.inputs, request.output("at"))
        copied = [(column.name, column.cells) for column in columns]
    found = predictor.predict(encode(predictor.inputs, columns, reading))
    request.show(
        as_text(
            [*predictor.blocks([(c.name, c.in_table(c.cells)) for c in columns], found), *notes]
        )
    )
    with files.saving(request.output("out")) as folder:
        files.write_config(folder, plain(options))
        files.write_csv(folder / "predictions.csv", beside_inputs(copied, found))
    return folder
