"""Where the fixtures are."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
INPUTS = ROOT / "tests" / "inputs"
SAVED = ROOT / "tests" / "saved"  # results that earlier releases wrote
