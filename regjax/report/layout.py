"""Sets blocks, which are sentences and tables, as text for a terminal or as HTML."""

import base64
import math
import re
import sys
import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from regjax.numerics.tolerances import SUM_ROUNDING


class Grid(NamedTuple):
    """A table. Its numbers are formatted when it is laid out."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    most: int = 12  # rows that a terminal shows; a page shows all
    total: int = 0  # how many rows there are, where `rows` holds only the first of them

    def remainder(self, shown: int) -> list[str]:
        """The line that counts the rows not shown, if there are any."""
        hidden = max(self.total, len(self.rows)) - min(shown, len(self.rows))
        return [f"... and {hidden:,} more"] if hidden else []


class Code(str):
    """A line to copy, so never wrapped."""


Block = str | Grid
_WHOLE_BELOW = 1e9  # smaller numbers read better written out than with an exponent
_WIDTH = 100  # of a terminal's lines
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
# Plain text spells out the symbols that cp1252 lacks, since files on Windows often have that code.
_SPELLED = {"χ²": "chi²", "≤": "<=", "≥": ">="}


def number(value: object, digits: int = 6) -> str:
    """Write a cell's text, with a dash for a number that is missing or not finite."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        is_missing = value is None or value != value
        return "-" if is_missing else str(value)
    if isinstance(value, int):
        return f"{value:,}"
    if not math.isfinite(value):
        return "-"
    text = f"{value + 0.0:.{digits}g}"  # adding zero takes the sign from -0.0
    if "e+" in text and abs(value) < _WHOLE_BELOW:
        return f"{float(text):.0f}"
    return re.sub(r"e\+?(-?)0*(?=\d)", r"e\1", text)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def digits_for(value: float, error: float, least: int) -> int:
    """Return the significant digits that show a value down to the second digit of its error."""
    if not value or not SUM_ROUNDING * abs(value) < error < math.inf:
        return least
    return max(least, math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2)


def _is_text(grid: Grid, column: int) -> bool:
    cells = (row[column] for row in grid.rows)
    return column == 0 or any(isinstance(cell, str) and cell[:1].isalpha() for cell in cells)


def _printable(text: str) -> str:
    """Spell out symbols, and escape what standard output cannot encode."""
    for symbol, spelling in _SPELLED.items():
        text = text.replace(symbol, spelling)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _grid_lines(grid: Grid) -> list[str]:
    shown = (grid.header, *grid.rows[: grid.most])
    rows = [[_printable(number(cell)) for cell in row] for row in shown]
    formats = []
    for index, column in enumerate(zip(*rows)):
        side = "<" if _is_text(grid, index) else ">"
        formats.append(f"{side}{max(map(len, column))}")
    lines = ["  ".join(map(format, row, formats)).rstrip() for row in rows]
    return lines + grid.remainder(grid.most)


def as_text(blocks: Sequence[Block]) -> str:
    wrapper = textwrap.TextWrapper(
        _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, Grid):
            if lines and lines[-1]:
                lines.append("")
            lines += [*_grid_lines(block), ""]
        elif isinstance(block, Code):
            lines.append(_printable(block))
        else:
            lines += wrapper.wrap(_printable(block))
    # A name must not steer the terminal.
    return _CONTROL_CHARACTERS.sub("?", "\n".join(lines).strip())


def _grid_html(grid: Grid) -> list[str]:
    sides = ["left" if _is_text(grid, index) else "right" for index in range(len(grid.header))]

    def row(cells: Sequence[object], tag: str) -> str:
        elements = (
            f'<{tag} style="text-align:{side}">{escape(number(cell))}</{tag}>'
            for side, cell in zip(sides, cells)
        )
        return f"<tr>{''.join(elements)}</tr>"

    body = "".join(row(cells, "td") for cells in grid.rows)
    table = f'<div class="grid"><table>{row(grid.header, "th")}{body}</table></div>'
    return [table, *(f"<p>{line}</p>" for line in grid.remainder(len(grid.rows)))]


def as_html(blocks: Sequence[Block]) -> str:
    parts: list[str] = []
    for block in blocks:
        if isinstance(block, Grid):
            parts += _grid_html(block)
        elif isinstance(block, Code):
            parts.append(f"<pre>{escape(block)}</pre>")
        else:
            tag = "p" if parts else "h3"
            parts.append(f"<{tag}>{escape(block)}</{tag}>")
    return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(parts) + "</div>"


_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff;
  max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h3 { font-size: 1.3rem } p { margin: .3rem 0 } .grid { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; border-bottom: 1px solid #ddd; white-space: nowrap }
pre { background: #f4f4f4; padding: .5rem .7rem; white-space: pre-wrap; overflow-wrap: anywhere }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(28rem, 100%), 1fr));
  gap: 1rem; align-items: start }
img { width: 100%; max-width: 46rem }
img[src^="data:image/gif"] { grid-column: 1 / -1; max-width: 60rem }
"""


def image_html(file: str, image: bytes) -> str:
    """The image itself, with its file's name as its description."""
    name, _, kind = file.rpartition(".")
    source = f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
    return f'<img alt="{escape(name.replace("_", " "))}" src="{source}">'


def as_page(
    title: str,
    blocks: Sequence[Block],
    images: Mapping[str, bytes],
    appendix: Sequence[Block],
    command: str,
    versions: Mapping[str, str],
) -> str:
    """One file that needs no network. The images are given by their files' names."""
    figures = "".join(image_html(file, image) for file, image in images.items())
    used = ", ".join(f"{name} {version}" for name, version in versions.items())
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">\n'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>\n"
        f"<h1>{escape(title)}</h1>\n{as_html(blocks)}\n"
        f'<div class="figures">{figures}</div>\n{as_html(appendix)}\n'
        f"<h2>To repeat this</h2><pre>{escape(command)}</pre><p>{escape(used)}</p></html>\n"
    )
