"""Sentences and tables, laid out for a terminal or for a page."""

import base64
import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, NamedTuple


class Grid(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    most: int = 12  # rows that a terminal shows; a page shows all
    total: int = 0  # how many rows there are, where `rows` holds only the first of them

    def remainder(self, shown: int) -> list[str]:
        """The line that counts the rows not shown, if there are any."""
        hidden = max(self.total, len(self.rows)) - min(shown, len(self.rows))
        return [f"... and {hidden:,} more"] if hidden else []


class Code(str):
    """A line to copy, so never wrapped."""


Block = str | Grid
_ROUNDING = 1e-13  # an error under this share of its value is float64's own, and earns no digits


def number(value: Any, digits: int = 6) -> str:
    if value is None or value != value:
        return "-"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if isinstance(value, int):
        return f"{value:,}"
    text = f"{value + 0.0:.{digits}g}"
    return (
        f"{float(text):.0f}"
        if "e+" in text and abs(value) < 1e9
        else re.sub(r"e\+?(-?)0*(?=\d)", r"e\1", text)
    )


def digits_for(value: float | None, error: float | None, least: int) -> int:
    """The significant digits that show a value down to the second digit of its error."""
    if not value or not error or not _ROUNDING * abs(value) < error < math.inf:
        return least
    return max(least, math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2)


def _is_text(grid: Grid, column: int) -> bool:
    return (
        any(isinstance(row[column], str) and row[column][:1].isalpha() for row in grid.rows)
        or column == 0
    )


def as_text(blocks: Sequence[Block]) -> str:
    lines: list[str] = []
    for block in blocks:
        if not isinstance(block, Grid):
            lines += (
                [block]
                if isinstance(block, Code)
                else textwrap.wrap(
                    block,
                    100,
                    subsequent_indent="  ",
                    break_long_words=False,
                    break_on_hyphens=False,
                )
            )
            continue
        cells = [
            [number(cell) for cell in row] for row in (block.header, *block.rows[: block.most])
        ]
        formats = [
            f"{'<' if _is_text(block, i) else '>'}{max(map(len, column))}"
            for i, column in enumerate(zip(*cells))
        ]
        lines += [""] * (lines[-1:] != [""]) + [
            "  ".join(map(format, row, formats)).rstrip() for row in cells
        ]
        lines += [*block.remainder(block.most), ""]
    return re.sub(
        r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", "\n".join(lines).strip()
    )  # a name must not steer the terminal


def as_html(blocks: Sequence[Block]) -> str:
    def row(grid: Grid, cells: Sequence[Any], tag: str) -> str:
        return (
            "<tr>"
            + "".join(
                f'<{tag} style="text-align:{sides[i]}">{escape(number(c))}</{tag}>'
                for i, c in enumerate(cells)
            )
            + "</tr>"
        )

    parts = []
    for block in blocks:
        if isinstance(block, Grid):
            sides = ["left" if _is_text(block, i) else "right" for i in range(len(block.header))]
            body = "".join(row(block, cells, "td") for cells in block.rows)
            parts.append(
                f'<div class="grid"><table>{row(block, block.header, "th")}{body}</table></div>'
            )
            parts += [f"<p>{line}</p>" for line in block.remainder(len(block.rows))]
        else:
            tag = "pre" if isinstance(block, Code) else "p" if parts else "h3"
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
"""


def as_page(
    title: str,
    blocks: Sequence[Block],
    images: Mapping[str, bytes],
    command: str,
    versions: Mapping[str, str],
) -> str:
    """One file that needs no network."""
    figures = "".join(
        f'<img alt="{escape(name.replace("_", " "))}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        for name, png in images.items()
    )
    used = ", ".join(f"{name} {version}" for name, version in versions.items())
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">\n'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>\n<h1>{escape(title)}</h1>\n{as_html(blocks)}\n"
        f'<div class="figures">{figures}</div>\n'
        f"<h2>To repeat this</h2><pre>{escape(command)}</pre><p>{escape(used)}</p></html>\n"
    )
