"""Keeps the option table complete, and runs the extension page. `.ci/run` runs every page."""

import subprocess
import sys
from pathlib import Path

from regjax.config.options import OPTIONS

ROOT = Path(__file__).parents[1]


def test_every_option_is_documented():
    page = (ROOT / "docs/options.md").read_text(encoding="utf-8")
    assert [key for key in OPTIONS if f"`{key}`" not in page] == []


def test_the_examples_of_adding_a_model_run():
    done = subprocess.run(
        [sys.executable, ROOT / ".ci/manual.py", ROOT / "docs/extending.md"], capture_output=True
    )
    assert done.returncode == 0 and not done.stdout.startswith(b"Ran 0"), done.stderr
