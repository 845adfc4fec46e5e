"""Normalizes labels, and decides when a label in one table is the same as one in another.

Labels are text: within a column, `0101` and `101` are two. Between tables the same label is often
spelled in two ways, since a spreadsheet drops a leading zero and pandas adds `.0`. So a label that
has no exact match may match loosely.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from regjax.data.numerals import FULL_WIDTH
from regjax.data.table import fold

Spelling = Callable[[str], Hashable]  # labels match under a spelling if it makes them equal

_WHOLE_NUMBER = re.compile(r"(?P<sign>-?)0*(?P<digits>\d+)(?:[.,]0{0,2})?")


def label_of(cell: object) -> str:
    """Converts a cell to a label. Text changes only in its spacing and its Unicode form."""
    if not isinstance(cell, str):
        return str(cell).removesuffix(".0")  # a column with a gap holds its 1 as 1.0
    if cell.isascii() and cell.isidentifier():  # most are, and stay so
        return cell
    return " ".join(unicodedata.normalize("NFC", cell.translate(FULL_WIDTH)).split())


def unpadded(label: str) -> str:
    """Strips the padding zeros from a whole number, so 01001 and 1001.0 become 1001.

    A date at midnight loses its time.
    """
    text = unicodedata.normalize("NFKC", label).removesuffix(" 00:00:00")
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole["sign"] + whole["digits"] if whole else text


def caseless(label: str) -> str:
    """Strips a label of its padding zeros and its case."""
    return fold(unpadded(label))


class Matcher:
    """Finds labels among known ones, by the strictest spelling that gives a match.

    A label is a tuple of parts, since several columns may make up a group's name.
    """

    def __init__(self, known: Iterable[tuple[str, ...]], loose: Sequence[Spelling]) -> None:
        self._known = list(known)
        self._spellings = (str, *loose)
        self._positions: dict[Spelling, dict[Hashable, list[int]]] = {}

    def _index(self, spell: Spelling) -> dict[Hashable, list[int]]:
        """Maps each known label, as `spell` writes it, to its positions. The map is cached."""
        if spell not in self._positions:
            self._positions[spell] = defaultdict(list)
            for position, label in enumerate(self._known):
                self._positions[spell][tuple(map(spell, label))].append(position)
        return self._positions[spell]

    def matches(self, *label: str) -> list[int]:
        """Returns the positions of the known labels that match. Several leave it in doubt."""
        for spell in self._spellings:
            if found := self._index(spell).get(tuple(map(spell, label))):
                return found
        return []
