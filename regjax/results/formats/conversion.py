"""Turns any record into JSON values and back, by the record's own fields and their types.

Each field is saved under its name, so a new field needs no code here. Where a file's documented
keys differ from the fields, a `Layout` lists the differences. On the way back msgspec builds the
record and checks every type.

Strict JSON has no NaN and no infinity. They are saved as null, which comes back as NaN.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from math import nan
from typing import Any, TypeVar, get_origin

import msgspec
import numpy as np
from msgspec import inspect

from regjax.config.groups import plain
from regjax.results.formats.json_file import Json

Record = TypeVar("Record")

_type_info = cache(inspect.type_info)
_CONTAINERS = (list, dict)


@dataclass(frozen=True)
class Layout:
    """How the keys of a JSON object differ from the fields of its record."""

    # A field that holds a record, whose own fields stand directly among the keys.
    inlined: str | None = None
    # The place in the record that each key stands for, such as "held_out.loo.mean". The key is
    # left out if a record on the way there is None.
    moved: Mapping[str, str] = field(default_factory=dict)
    # The keys that are left out where they do not apply, each with the value that says so.
    optional: Mapping[str, object] = field(default_factory=dict)
    # The keys that a file must have, although their fields have defaults.
    required: tuple[str, ...] = ()
    # The fields that get no key of their own, because the caller saves them in another form.
    skipped: tuple[str, ...] = ()

    def keys_of(self, record: Any) -> Json:
        """Return the record's values by their keys in the file."""
        saved: Json = {}
        for name, value in _fields_of(record).items():
            paths = {key: path for key, path in self.moved.items() if path.split(".")[0] == name}
            for key, path in paths.items():
                saved |= _follow(record, path, key)
            if name == self.inlined:
                saved |= _fields_of(value)
            elif not paths and name not in self.skipped:
                saved[name] = value
        return {
            key: value
            for key, value in saved.items()
            if key not in self.optional or value != self.optional[key]
        }

    def fields_from(self, saved: Json) -> Json:
        """Return the file's values by the record's fields. This is the reverse of `keys_of`."""
        for key in self.required:
            if key not in saved:
                raise KeyError(key)
        # An optional None is left out of the file, so a null under such a key was a number.
        saved = saved | {key: nan for key in self.optional if key in saved and saved[key] is None}
        found = {key: value for key, value in saved.items() if key not in self.moved}
        for key in self.moved.keys() & saved.keys():
            *parents, name = self.moved[key].split(".")
            parent = found
            for each in parents:
                parent = parent.setdefault(each, {})
            parent[name] = saved[key]
        return found | {self.inlined: found} if self.inlined else found


_BY_NAME = Layout()


def _fields_of(record: Any) -> Json:
    return {each.name: getattr(record, each.name) for each in fields(record)}


def _follow(value: Any, path: str, key: str) -> Json:
    """Return the value at a dotted path under `key`, or nothing if the path leads through None."""
    for name in path.split("."):
        if value is None:
            return {}
        value = getattr(value, name)
    return {key: value}


def to_json(record: Any, layout: Layout = _BY_NAME, /, **ready: object) -> Json:
    """Return a dataclass as a JSON object. `ready` holds keys that the caller has converted."""
    saved = layout.keys_of(record)
    return {key: None if key in ready else plain(value) for key, value in saved.items()} | ready


def from_json(
    saved: Json, kind: type[Record], layout: Layout = _BY_NAME, /, **ready: object
) -> Record:
    """Build a record from a JSON object. `ready` holds fields that the caller has arranged.

    Keys that the record does not have are ignored, and a missing key takes its field's default.
    """
    return convert(layout.fields_from(saved) | ready, kind)


def convert(saved: object, kind: Any) -> Any:
    """Build a value of the type `kind` from JSON values. A wrong type raises ValueError."""
    try:
        return msgspec.convert(_with_nan(saved, _type_info(kind)), kind, dec_hook=_decode_array)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def _decode_array(kind: Any, saved: object) -> object:
    """Turn nested lists into an array of floats. msgspec asks for each type that it lacks."""
    if (get_origin(kind) or kind) is not np.ndarray or isinstance(saved, np.ndarray):
        return saved  # an option's value, or a field that the caller has built
    if not isinstance(saved, list):
        raise TypeError(f"Expected `array`, got `{type(saved).__name__}`")
    return np.array(saved, float)


def _with_nan(saved: object, kind: inspect.Type) -> object:
    """Put NaN for each null that stands where the type is a float and cannot be None.

    msgspec has no hook for this, nor for a named tuple that was saved as an object, which is put
    in the order of its fields here. Whatever does not fit its type is left for msgspec to refuse.
    """
    if saved is None:
        return nan if isinstance(kind, inspect.FloatType) else None
    if isinstance(kind, inspect.UnionType):  # a record's unions are all `X | None`
        kind = kind.types[0]
    if isinstance(saved, list) and isinstance(kind, inspect.CollectionType):
        if isinstance(kind.item_type, inspect.FloatType):  # long lists, so without a call for each
            return [nan if item is None else item for item in saved]
        return [
            _with_nan(item, kind.item_type) if isinstance(item, _CONTAINERS) else item
            for item in saved
        ]
    if not isinstance(saved, dict):
        return saved
    if isinstance(kind, inspect.DictType):
        return {key: _with_nan(value, kind.value_type) for key, value in saved.items()}
    if isinstance(kind, inspect.NamedTupleType):
        return [_with_nan(saved[each.name], each.type) for each in kind.fields]
    if isinstance(kind, inspect.DataclassType):
        # msgspec leaves a missing field's default on the class, where `vars` does not find it.
        return {
            each.name: _with_nan(saved.get(each.name, each.default), each.type)
            for each in kind.fields
            if each.name in saved or each.default is not msgspec.NODEFAULT
        }
    return saved
