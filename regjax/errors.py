"""The errors and warnings that users see."""

import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class Undetermined(InputError):
    """The data do not determine this model. In a sweep that is a row, not the end."""


class RowsLeftOut(UserWarning):
    """Some lines of a file are not in the result. The commands print a note instead."""


def warn_of_rows(message: str) -> None:
    """Raise a `RowsLeftOut` warning, at the line of the program that called regjax."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("regjax."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RowsLeftOut, stacklevel=level)


def first_line(error: Exception) -> str:
    """Of somebody else's error, to quote in one of ours."""
    message, _, _ = str(error).strip().partition("\n")
    return f"{type(error).__name__}: {message}"


def listed(names: Iterable[object], most: int = 14) -> str:
    shown = [str(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def unknown(what: str, name: object, known: Iterable[str], otherwise: str = "") -> InputError:
    """An error that suggests the nearest known name."""
    folded = {choice.casefold(): choice for choice in known}
    typed = str(name).casefold()
    near = get_close_matches(typed, folded, n=1) or [
        choice for choice in folded if typed and typed in choice
    ]
    guess = f" Did you mean '{folded[near[0]]}'?" if near else ""
    otherwise = otherwise or f"The choices are {listed(folded.values())}."
    return InputError(f"Unknown {what} '{name}'.{guess} {otherwise}")
