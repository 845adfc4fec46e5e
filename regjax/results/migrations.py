"""Brings the JSON of an older release up to the present format, a format at a time."""

from collections.abc import Callable
from typing import Any

FORMAT = 2


def _from_format_1(saved: dict[str, Any]) -> None:
    """A fit must go on reading new rows as it read those that it was trained on."""
    if "model" in saved:
        for variable in saved["model"]["inputs"]:
            variable["as_in_format_1"] = True


# Each turns the format that is its key into the next one, in place.
_MIGRATIONS: dict[int, Callable[[dict[str, Any]], None]] = {1: _from_format_1}


def migrate(saved: dict[str, Any]) -> None:
    while saved["format"] < FORMAT:
        _MIGRATIONS[saved["format"]](saved)
        saved["format"] += 1
