"""Shows names as they are written: never as markup, and in a font that has their script."""

from collections.abc import Iterable
from functools import lru_cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.text import Text

NOTE = "No installed font has some characters of these names. Install one, such as a Noto font."
_TEX_MARKUP = frozenset("$\\_^%&#~{}<>|")


def _lacking(path: str, characters: frozenset[str]) -> frozenset[str]:
    font = font_manager.get_font(path)
    return frozenset(
        character for character in characters if not font.get_char_index(ord(character))
    )


@lru_cache(maxsize=64)
def _fallbacks(characters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """The installed font families that hold these characters, and the characters that none has."""
    # Matplotlib's list is cached on disk, so it lacks the fonts that were installed since.
    known = {entry.fname for entry in fontManager.ttflist}
    families = []
    for path in sorted(known | set(font_manager.findSystemFonts())):
        try:
            family = font_manager.get_font(path).family_name
            # Last Resort has a placeholder for every character.
            if (
                family.replace(" ", "").startswith("LastResort")
                or _lacking(path, characters) == characters
            ):
                continue
            if path not in known:
                fontManager.addfont(path)
            # The family's regular face is what gets drawn, and it may lack what this one has.
            regular = font_manager.findfont(
                FontProperties(family=[family]), fallback_to_default=False
            )
            left = _lacking(regular, characters)
        except (OSError, RuntimeError, ValueError):  # a font that matplotlib cannot use
            continue
        if left != characters:
            families.append(family)
            characters = left
        if not characters:
            break
    return families, characters


def show_as_written(figure: Figure, texts: Iterable[Text]) -> None:
    """Give each text the fonts that it needs. If there are none, say so on the figure.

    Markup is turned off only where it would be misread, so a label that is set later may use it.
    """
    uncovered = False
    for text in texts:
        written = text.get_text()
        if "$" in written:
            text.set_parse_math(False)
        if not (written.isascii() and _TEX_MARKUP.isdisjoint(written)):
            text.set_usetex(False)
        unusual = frozenset(c for c in written if not c.isascii() and c.isprintable())
        if not unusual:
            continue
        missing = _lacking(font_manager.findfont(text.get_fontproperties()), unusual)
        if missing:
            families, left = _fallbacks(missing)
            text.set_fontfamily([*text.get_fontfamily(), *families])
            uncovered = uncovered or bool(left)
    if uncovered:
        figure.text(0.995, 0.995, NOTE, ha="right", va="top", size=7)
