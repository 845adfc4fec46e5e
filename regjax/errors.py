"""Defines the errors and warnings that users see, and helps to word them."""

import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class Undetermined(InputError):
    """The data do not determine this model. A sweep reports that in a row, and goes on."""


class RowsLeftOut(UserWarning):
    """Some lines of a file are not in the result. The commands print a note instead."""


def warn_of_rows(message: str) -> None:
    """Issues a `RowsLeftOut` warning, attributed to the line of the program that called regjax."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("regjax."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RowsLeftOut, stacklevel=level)


def first_line(error: Exception) -> str:
    """Returns the type and first line of another library's error, to quote in one of ours."""
    message, _, _ = str(error).strip().partition("\n")
    return f"{type(error).__name__}: {message}"


def listed(names: Iterable[object], most: int = 14) -> str:
    """Joins names with commas. Beyond the first `most`, it says only how many more there are."""
    shown = [str(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def unknown(what: str, name: object, known: Iterable[str], otherwise: str = "") -> InputError:
    """Makes the error for an unknown name, which suggests the nearest known one.

    It ends with `otherwise`, or by default with a list of the choices.
    """
    folded = {choice.casefold(): choice for choice in known}
    typed = str(name).casefold()
    near = get_close_matches(typed, folded, n=1) or [
        choice for choice in folded if typed and typed in choice
    ]
    guess = f" Did you mean '{folded[near[0]]}'?" if near else ""
    otherwise = otherwise or f"The choices are {listed(folded.values())}."
    return InputError(f"Unknown {what} '{name}'.{guess} {otherwise}")
