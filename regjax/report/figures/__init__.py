"""Figures, in one style. Each module offers its figures by name, and draws one only on demand."""

import os
import sys
from contextlib import suppress


def _import_matplotlib() -> None:
    """Import it even if MPLBACKEND names a backend that is not installed, which stops its import.

    Notebooks export their own to every command that they run. These figures need no backend.
    """
    if "matplotlib" in sys.modules or not os.environ.get("MPLBACKEND"):
        return
    backend = os.environ.pop("MPLBACKEND")
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = backend
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = backend


_import_matplotlib()
