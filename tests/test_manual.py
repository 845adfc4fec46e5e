"""Keeps the option table complete. `.ci/run` runs the examples of every page."""

from pathlib import Path

from regjax.config.options import OPTIONS

ROOT = Path(__file__).parents[1]


def test_every_option_is_documented():
    page = (ROOT / "docs/options.md").read_text(encoding="utf-8")
    assert [key for key in OPTIONS if f"`{key}`" not in page] == []
