"""Opens saved results. Loading runs no code and imports no JAX."""

import os
from collections.abc import Callable
from pathlib import Path

from regjax.config.groups import import_function
from regjax.errors import InputError
from regjax.records.fit import History
from regjax.results import files
from regjax.results.fit import Fit
from regjax.results.formats.fit import fit_from_json
from regjax.results.formats.groups import groups_from_json
from regjax.results.formats.json_file import read_record
from regjax.results.formats.studies import ranking_from_json, suite_from_json, sweep_from_json
from regjax.results.formats.summary import summary_from_json
from regjax.results.groups import Groups
from regjax.results.history import no_history, read_histories, read_history
from regjax.results.studies import Ranking, Suite, Sweep
from regjax.results.summary import Summary

Saved = Fit | Groups | Sweep | Ranking | Suite | Summary


def load(
    path: str | os.PathLike[str],
    function: str | Callable[..., object] | None = None,
    with_history: bool = True,
) -> Saved:
    """Open the result in a folder, or beside a JSON file. `function` is a custom fit's model."""
    file = _find_file(path)
    model = None if function is None else import_function(function)
    try:
        result = _open(file, model, with_history)
        repr(result)  # types do not cover the settings or an array's shape, so use them now
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise files.damaged(file, error) from None
    if model and isinstance(result, Fit | Groups):
        curve = result.typed.model.curve
        if (curve.basis and not curve.source) or curve.formula:
            kind = "built in" if curve.basis else "a formula"
            raise InputError(f"The model in {path} is {kind}, so it takes no model.function.")
    result.folder = file.parent
    result.is_loaded = True
    return result


def _find_file(path: str | os.PathLike[str]) -> Path:
    """Return the JSON file of the result at `path`. Its name says what kind of result it is."""
    folder = Path(path).expanduser()
    if folder.suffix == ".json" and folder.is_file():
        folder = folder.parent
    for name in (Fit.file, Groups.file, Sweep.file, Ranking.file, Suite.file, Summary.file):
        if (folder / name).is_file():
            return folder / name
    raise InputError(
        f"{path} holds no saved result. "
        "Give the folder that a command printed, which has a result.json."
    )


def _open(file: Path, function: Callable[..., object] | None, with_history: bool) -> Saved:
    saved = read_record(file)
    if file.name == Summary.file:
        return Summary(summary_from_json(saved))
    if file.name == Suite.file:
        return Suite(suite_from_json(saved))
    if file.name == Groups.file:
        return Groups(groups_from_json(saved, file.parent, function))
    if file.name == Fit.file:
        record = fit_from_json(saved, function)
        return Fit(record, _history(file.parent, len(record.terms), with_history))
    best = load(file.parent / "best", function, with_history)
    if not isinstance(best, Fit):
        raise ValueError("its best run is not a fit")
    if file.name == Sweep.file:
        sweep, curves = sweep_from_json(saved), file.with_name("histories.csv")
        has_curves = with_history and curves.exists()
        return Sweep(sweep, best, read_histories(curves, len(sweep.swept)) if has_curves else {})
    return Ranking(ranking_from_json(saved), best, histories={}, paths={})


def _history(folder: Path, terms: int, is_wanted: bool) -> History:
    """Read a fit's history. It has no steps if it is not wanted, or if its file is gone."""
    path = folder / "history.csv"
    return read_history(path, terms) if is_wanted and path.exists() else no_history(terms)
