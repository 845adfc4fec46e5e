"""The versions that a result records, and that a resumed sweep must match."""

import sys
from functools import cache
from importlib.metadata import version


@cache
def _own_version() -> str:
    return version("regjax")


def versions() -> dict[str, str]:
    """Return the versions of regjax, Python and those numerical libraries that are imported."""
    loaded: dict[str, str] = {
        name: sys.modules[name].__version__
        for name in ("jax", "optax", "numpy", "scipy", "pandas")
        if name in sys.modules
    }
    return {"regjax": _own_version(), "python": sys.version.split()[0], **loaded}
