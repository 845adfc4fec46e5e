"""The errors that users see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class Undetermined(InputError):
    """The data do not determine this model. In a sweep that is a row, not the end."""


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
