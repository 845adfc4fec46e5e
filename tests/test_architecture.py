"""Calls go one way, as docs/architecture.md lays out."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "regjax"
BASE = {"errors", "options", "configs", "settings", "blocks"}
MAY_IMPORT = {
    "cli": {"jobs", "study", "hydra"},
    "api": {"jobs", "results", "data", "study", "report"},
    "jobs": {"results", "data", "study", "report"},
    "results": {"data", "models", "exact", "report", "pandas", "matplotlib"},
    "report": {"data", "matplotlib"},
    "study": {"data", "models", "core", "exact", "jax", "optax"},
    "data": {"pandas"},
    "models": {"jax", "core"},
    "core": {"jax", "optax"},
    "exact": set(),
    "__init__": {"api", "results"},
    **{command: {"cli"} for command in ("train", "compare", "predict", "describe")},
    **{name: set() for name in BASE},
}


@pytest.mark.parametrize("layer", sorted({path.stem for path in PACKAGE.iterdir()} - {"__pycache__"}))
def test_import_rules(layer):
    imported = set()
    for file in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported |= {(prefix + alias.name).removeprefix("regjax.").split(".")[0] for alias in node.names}
    governed = {*MAY_IMPORT, "hydra", "jax", "optax", "pandas", "matplotlib"}
    assert imported & governed <= MAY_IMPORT[layer] | BASE | {layer}
