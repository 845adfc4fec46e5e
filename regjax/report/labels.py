"""Writes the swept values of a run as text, for tables, legends and notes."""

from collections.abc import Iterable

from regjax.records.fit import Options
from regjax.report.layout import number


def _item_text(item: object) -> str:
    return "null" if item is None else value_text(item)


def value_text(value: object) -> str:
    """Write a swept value much as it is typed."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_item_text, value))}]"
    if isinstance(value, dict):
        pairs = (f"{key}:{_item_text(item)}" for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int) else number(value, 4)


def describe(label: Options, names: Iterable[str] | None = None) -> str:
    """Write a run's values of these keys as `key=value` pairs.

    A key without a value is named only if nothing else is, as for batch_size=null.
    """
    names = list(label if names is None else names)
    given = [f"{name}={value_text(label[name])}" for name in names if label[name] is not None]
    return " ".join(given or [f"{name}=null" for name in names])
