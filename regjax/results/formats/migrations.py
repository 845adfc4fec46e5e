"""Brings the JSON of an older release up to the present format, a format at a time."""

from collections.abc import Callable
from typing import Any

FORMAT = 3


def _full_key(name: str, settings: dict[str, Any]) -> str:
    """A sweep's settings hold the list of each swept key's values."""
    swept = [key for key, value in settings.items() if isinstance(value, list)]
    return name if name in swept else next((key for key in swept if key.endswith(f".{name}")), name)


def _from_format_1(saved: dict[str, Any]) -> None:
    if "runs" in saved:  # a comparison, whose scores keep the meaning that they had
        saved["is_held_to_the_end"] = True
    if "facts" in saved:  # a sweep
        saved["keys"] = [_full_key(name, saved["settings"]) for name in saved["swept"]]
    if "model" in saved:  # a fit must go on reading new rows as it read its training rows
        for variable in saved["model"]["inputs"]:
            variable["as_in_format_1"] = True
        if (exact := saved["exact"])["stderr"]:
            exact |= {"level": 0.95, "errors": "hc3" if exact["uneven"] else "classical"}


def _from_format_2(saved: dict[str, Any]) -> None:
    if "model" in saved:  # a fit or groups, which must go on reading new rows as they did
        for variable in saved["model"]["inputs"]:
            variable["as_in_format_2"] = True
        saved["model"]["has_classical_predictions"] = True


# Each turns the format that is its key into the next one, in place.
_MIGRATIONS: dict[int, Callable[[dict[str, Any]], None]] = {1: _from_format_1, 2: _from_format_2}


def migrate(saved: dict[str, Any]) -> None:
    while saved["format"] < FORMAT:
        _MIGRATIONS[saved["format"]](saved)
        saved["format"] += 1
