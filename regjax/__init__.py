"""Regression by gradient descent, with every run judged against the exact answer."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from regjax.api import check_gradient, fit, fit_groups, load, rank_optimizers, summarize, sweep
    from regjax.errors import InputError, RowsLeftOut
    from regjax.results import Fit, Groups, Ranking, Suite, Summary, Sweep

__all__ = [
    "Fit",
    "Groups",
    "InputError",
    "Ranking",
    "RowsLeftOut",
    "Suite",
    "Summary",
    "Sweep",
    "check_gradient",
    "fit",
    "fit_groups",
    "load",
    "rank_optimizers",
    "summarize",
    "sweep",
]


def __getattr__(name: str) -> object:
    """Import on first use, so that `--help` does not wait for NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'regjax' has no attribute {name!r}")
    return getattr(import_module("regjax.api"), name)


def __dir__() -> list[str]:
    return __all__
