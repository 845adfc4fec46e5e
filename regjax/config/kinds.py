"""Defines the kinds of value that options take, each with its check and its description."""

import ast
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from numbers import Integral, Real
from typing import NamedTuple, SupportsFloat, SupportsInt, TypeGuard, cast


class ValueKind(NamedTuple):
    """The values that an option allows.

    `convert` gives a value's plain Python form, or raises ValueError or TypeError.
    """

    says: str  # completes "KEY must be ..."
    convert: Callable[[object], object]
    is_list: bool = False  # a list is one value, so only a list of lists is swept
    is_text: bool = False  # a path, name or date, which Hydra's grammar would reject or misread


class _HashableDict(dict[object, object]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def is_list(value: object) -> TypeGuard[Iterable[object]]:
    """Whether the value is a sequence of values, and not text, a dict or a 0-d array."""
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        return False
    return getattr(value, "ndim", 1) > 0


def hashable(value: object) -> object:
    """Converts lists and dicts to hashable forms, since a run's settings are keys of caches."""
    if isinstance(value, list):
        return tuple(map(hashable, value))
    if type(value) is dict:
        return _HashableDict({key: hashable(item) for key, item in value.items()})
    return value


def _require(holds: object) -> None:
    if not holds:
        raise ValueError


def _finite(value: object) -> float:
    if isinstance(value, bool | str) or not isinstance(value, SupportsFloat):
        raise TypeError
    _require(math.isfinite(value))
    return float(value)


def number(says: str, allowed: Callable[[float], bool]) -> ValueKind:
    """Makes the kind of the finite numbers that pass `allowed`."""

    def convert(value: object) -> float:
        found = _finite(value)
        _require(allowed(found))
        return found

    return ValueKind(says, convert)


def whole(low: int, high: int) -> ValueKind:
    """Makes the kind of the whole numbers from `low` to `high`, inclusive."""

    def convert(value: object) -> int:
        found = _finite(value)
        _require(found.is_integer() and low <= found <= high)
        return int(found)

    return ValueKind(f"a whole number from {low} to {high:,}", convert)


def one_of(*words: object, is_text: bool = False) -> ValueKind:
    typed = [str(word).lower() if isinstance(word, bool) else repr(word) for word in words]
    return ValueKind(" or ".join(typed), lambda value: words[words.index(value)], is_text=is_text)


def member_of(enum: type[StrEnum]) -> ValueKind:
    says = " or ".join(repr(member.value) for member in enum)
    return ValueKind(says, lambda value: enum(str(value)))


def optional(kind: ValueKind) -> ValueKind:
    return kind._replace(convert=lambda value: None if value is None else kind.convert(value))


def or_auto(kind: ValueKind) -> ValueKind:
    def convert(value: object) -> object:
        is_auto = isinstance(value, str) and value == "auto"
        return value if is_auto else kind.convert(value)

    return kind._replace(says=f"{kind.says}, or auto", convert=convert)


def _items(value: object) -> Iterable[object]:
    if value is None:
        return ()
    return value if is_list(value) else [value]


def many(kind: ValueKind) -> ValueKind:
    """Makes a kind that takes one value or a list, and gives a tuple. Null gives an empty one."""

    def convert(value: object) -> tuple[object, ...]:
        return tuple(map(kind.convert, _items(value)))

    return ValueKind(f"{kind.says}, or a list of them", convert, is_list=True, is_text=kind.is_text)


def _text(value: object) -> str:
    _require(isinstance(value, str | Integral | os.PathLike) and value != "")
    return str(value)


def _name(value: object) -> str | int:
    """Converts a column's name or position."""
    return int(value) if isinstance(value, Integral) else _text(value)


def _formula(value: object) -> str | int:
    """Converts a formula, a column or a number. A float becomes text, as a constant formula."""
    is_decimal = isinstance(value, Real) and not isinstance(value, Integral)
    return repr(_finite(value)) if is_decimal else _name(value)


def _function(value: object) -> object:
    _require(callable(value) or (isinstance(value, str) and "." in value))
    return value


def _parse_dict_text(value: object) -> object:
    """Parses text such as {a:1} as a dict. Any other value is returned as it is.

    A dict comes from the command line as text if Hydra's grammar does not allow its keys.
    """
    if not (isinstance(value, str) and value.startswith("{")):
        return value
    with_quotes = re.sub(r"(?<=[{,])([^{},:]+):", lambda key: f"{key[1].strip()!r}:", value)
    try:
        return ast.literal_eval(re.sub(r"\bnull\b", "None", with_quotes))
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError from None


def _by_name(value: object, kind: ValueKind) -> tuple[object, ...]:
    """Converts a dict to (name, value) pairs, where a value may be a tuple of several."""
    if not isinstance(value, Mapping):
        raise TypeError
    return tuple(
        (str(name), (many(kind) if is_list(item) else kind).convert(item))
        for name, item in value.items()
    )


def _coefficients(value: object) -> object:
    """Converts `init`: a list of starting values, or a dict of them. Null is an unknown one."""
    value, start = _parse_dict_text(value), optional(NUMBER)
    return _by_name(value, start) if isinstance(value, Mapping) else many(start).convert(value)


def _named_values(value: object) -> object:
    return () if value is None else _by_name(_parse_dict_text(value), NUMBER)


def _limits(pair: object) -> tuple[float | None, ...]:
    """Converts a [low, high] pair, with None for a side that is null or infinite."""
    low, high = (None, None) if pair is None else _items(pair)
    sides = ((low, -math.inf), (high, math.inf))
    return tuple(None if limit in (None, open_end) else _finite(limit) for limit, open_end in sides)


def _bounds(value: object) -> object:
    """Converts `bounds` to (name, limits) pairs. A list's entries are named p[0], p[1], ..."""
    value = _parse_dict_text(value)
    if isinstance(value, Mapping):
        return tuple((str(name), _limits(pair)) for name, pair in value.items())
    # For two parameters, SciPy's tuple (lows, highs) would pass for their pairs.
    _require(not (isinstance(value, tuple) and len(value) == 2))
    return tuple((f"p[{index}]", _limits(pair)) for index, pair in enumerate(_items(value)))


def _point(value: object) -> object:
    """Converts a point to predict at: a number, a date or label as text, or a list of those."""
    if is_list(value):
        return tuple(map(_point, value))
    return _finite(value) if isinstance(value, Real) else str(value)


def _line_range(value: object) -> str:
    text = ":".join(map(str, value)) if is_list(value) else str(value)
    _require(re.fullmatch(r"([1-9][0-9]*)?:([1-9][0-9]*)?", text))
    first, last = text.split(":")
    if first and last:
        _require(int(first) <= int(last))
    return text


def _decimal_marks(value: object) -> tuple[object, ...]:
    if isinstance(value, Mapping):
        value = [f"{column}:{mark}" for column, mark in value.items()]
    marks = tuple(_items(value))
    for mark in marks:
        _require(isinstance(mark, str) and re.fullmatch(r"(.+:)?[.,]", mark))
    return marks


def _whole_if_possible(value: object) -> float:
    found = _finite(value)
    return int(cast(SupportsInt, value)) if found.is_integer() else found


NUMBER = ValueKind("a finite number", _finite)
NUMBERS = many(NUMBER)
POSITIVE = number("a number above 0", lambda value: value > 0)
NOT_NEGATIVE = number("a number, 0 or more", lambda value: value >= 0)
BELOW_ONE = number("a number from 0 to under 1", lambda value: 0 <= value < 1)
FRACTION = number("a number between 0 and 1", lambda value: 0 < value < 1)
PERCENT = number("a number from 0 to 100", lambda value: 0 <= value <= 100)
FLAG = one_of(True, False)
TEXT = ValueKind("text", _text, is_text=True)
NAME = ValueKind("a name or a position", _name, is_text=True)
FORMULA = ValueKind("a column, a formula of columns, or a number", _formula, is_text=True)
MARKER = ValueKind("a marker", str, is_text=True)
POINT = ValueKind("a number, a date or a label", _point, is_text=True)
LINE_RANGE = ValueKind("FROM:TO", _line_range, is_text=True)
DECIMAL_MARKS = ValueKind("'.', ',' or COLUMN:MARK", _decimal_marks, is_text=True)
COEFFICIENTS = ValueKind("a list of finite numbers, or a dict of them", _coefficients, is_list=True)
NAMED_VALUES = ValueKind("a dict of finite numbers, such as {c:0}", _named_values)
BOUNDS = ValueKind(
    "a dict or a list of [low,high] pairs, such as {k:[0,null]}", _bounds, is_list=True
)
FUNCTION = ValueKind("a function, as module.name", _function)
# These two are checked where they are chosen, against the files of their group.
MEMBER = ValueKind("a member of its config group", lambda value: value, is_text=True)
MEMBERS = ValueKind("members of a config group", lambda value: value, is_list=True, is_text=True)


def kind_like(default: object) -> ValueKind:
    """Infers the kind of an undeclared setting from its default in its file."""
    if isinstance(default, bool):
        return FLAG
    if isinstance(default, float):
        return NUMBER
    if isinstance(default, int):
        return NUMBER._replace(convert=_whole_if_possible)
    return ValueKind("anything", hashable, is_list=isinstance(default, tuple))
