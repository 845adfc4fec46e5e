"""Quotes paths, names and dates, which Hydra's grammar would reject or interpolate."""

import re

from hydra.core.override_parser.types import Quote, QuotedString

from regjax.config.groups import literal

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
# A quote opens an item only where an item can begin, so the one in "it's" is a plain character.
_TOKEN = re.compile(rf"(?:^|(?<=[,\[( ]))(?:{_QUOTED})|.", re.DOTALL)
_POSITION = re.compile(r"0|-?[1-9]\d*")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_TRAILING_ZERO = re.compile(r"\d+\.\d*[1-9]0+")
_LEADING_ZERO = re.compile(r"[-+]?0\d")


def split_items(text: str) -> list[str]:
    """Split text at the commas that are outside brackets and quoted items."""
    items = [""]
    depth = 0
    for token in _TOKEN.findall(text):
        if token in ("(", "[", "{"):
            depth += 1
        elif token in (")", "]", "}"):
            depth -= 1
        if token == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items]


def quoted(text: str) -> str:
    """Quote text so that Hydra takes it literally."""
    return QuotedString(literal(text), Quote.single).with_quotes()


def quoted_template(value: str) -> str:
    """Quote text, and leave its interpolations for Hydra to resolve."""
    if re.fullmatch(_QUOTED, value):
        return value
    return QuotedString(value, Quote.single).with_quotes()


def _number(value: str) -> str:
    if _TRAILING_ZERO.fullmatch(value):  # it may be a label, and 3.10 is not 3.1
        return quoted(value)
    if _LEADING_ZERO.match(value):  # Hydra would take it for text
        return repr(float(value))
    return value


def protect(value: str, keeps_numbers: bool = False) -> str:
    """Quote all text in a value. Lists, null and the positions of columns stay what they are."""
    if value.startswith("[") and value.endswith("]"):
        items = [protect(item, keeps_numbers) for item in split_items(value[1:-1]) if item]
        return f"[{','.join(items)}]"
    if value == "null" or _POSITION.fullmatch(value):
        return value
    if keeps_numbers and _NUMBER.fullmatch(value):
        return _number(value)
    if re.fullmatch(_QUOTED, value):
        quote = value[0]
        value = value[1:-1].replace("\\" + quote, quote)
    return quoted(value)
