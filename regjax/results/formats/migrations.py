"""Brings the files of an older release up to the present format, one format at a time.

No other module knows what older formats were like. Where an old result must keep behaving as it
did, its migration sets a field that names the behaviour. A new field needs no migration if its
default is right for old files.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regjax.inference.uncertainty import ErrorKind
from regjax.records.groups import unfitted
from regjax.status import Cause

Arrays = dict[str, NDArray[Any]]

# The format that this release writes. regjax 0.1.0 wrote format 1, and 0.2.0 wrote format 2.
FORMAT = 3

# The columns of a ranking that 0.1.0 did not measure.
_RANKING_COLUMNS_SINCE_FORMAT_2 = (
    "evaluations_min",
    "evaluations_max",
    "spread",
    "miss",
    "leaves_again",
    "tied_with",
    "same_as",
)


def _full_key(name: str, settings: dict[str, Any]) -> str:
    """Find the option that a swept name stands for. Each swept option has a list as its setting."""
    swept = [key for key, value in settings.items() if isinstance(value, list)]
    return name if name in swept else next((key for key in swept if key.endswith(f".{name}")), name)


def _from_format_1(saved: dict[str, Any]) -> None:
    if "runs" in saved:  # a comparison, whose scores keep the meaning that they had
        saved["is_held_to_the_end"] = True
    if "facts" in saved:  # a sweep
        saved["keys"] = [_full_key(name, saved["settings"]) for name in saved["swept"]]
    if "model" in saved:  # a fit, which must go on reading new rows as it read its training rows
        for variable in saved["model"]["inputs"]:
            variable["as_in_format_1"] = True
        if (exact := saved["exact"])["stderr"]:
            exact |= {"level": 0.95, "errors": "hc3" if exact["uneven"] else "classical"}


def _from_format_2(saved: dict[str, Any]) -> None:
    # A file of format 2 may hold a result of format 1 that 0.2.0 loaded and saved again.
    if saved.get("is_held_to_the_end"):
        saved["unmeasured"] = list(_RANKING_COLUMNS_SINCE_FORMAT_2)
    if "model" in saved:  # a fit or groups, which must go on predicting as they did
        saved["model"]["has_classical_predictions"] = True
        for variable in saved["model"]["inputs"]:
            is_from_format_1 = variable.pop("as_in_format_1", False)
            variable["ignores_percent_sign"] = is_from_format_1
            variable["matches_labels_as_numbers"] = is_from_format_1
            variable["takes_first_matching_level"] = True
            variable["cuts_to_microseconds"] = True


# Each turns the format that is its key into the next one, in place.
_MIGRATIONS: dict[int, Callable[[dict[str, Any]], None]] = {1: _from_format_1, 2: _from_format_2}


def migrate(saved: dict[str, Any]) -> None:
    """Bring a result's JSON up to date, in place. Its `format` stays that of the file."""
    for version in range(saved["format"], FORMAT):
        _MIGRATIONS[version](saved)


def migrate_arrays(arrays: Arrays, saved: dict[str, Any]) -> Arrays:
    """Return the arrays of groups.npz in the present format, given the groups' JSON.

    An array that format 2 lacks gets the values that `unfitted` gives it. All groups of that
    format had the one kind of errors that was asked for, and no tests of their residuals.
    Their bases were powers of (x - centre) / scale: Newton polynomials whose nodes are all alike.
    """
    if saved["format"] > 2:
        return arrays
    is_robust = saved["settings"]["errors"] == ErrorKind.HC3
    kind = ErrorKind.HC3 if is_robust else ErrorKind.CLASSICAL
    parameters, columns = arrays["weights"].shape[1], arrays["low"].shape[1]
    blank = unfitted(arrays["rows"], parameters, columns, Cause.FEW_ROWS)
    errors = np.where(np.isnan(arrays["sigma"]), "", kind.value)
    basis = saved["model"]["curve"]["basis"]
    degree = max(map(len, basis["terms"])) if basis else 0
    nodes, scales = (np.repeat(arrays[key][..., None], degree, 2) for key in ("centres", "scales"))
    return blank._replace(errors=errors)._asdict() | arrays | {"nodes": nodes, "scales": scales}


def is_checksummed_whole(saved: dict[str, Any]) -> bool:
    """Say whether the file's checksum covers all its JSON, and not only its `model`.

    Before format 3, a result without a model had the checksum of null, which guarded nothing.
    """
    return "model" not in saved and saved["format"] > 2
