"""Time regjax beside its floors and its peers, and print the tables of docs/performance.md.

uv run --group bench --extra parquet python experiments/benchmarks/run.py [SECTION ...]

The sections are train, sweep, files, compare, reference, measured, custom and matrix; by default,
all. `measured` reads engel.csv from REGJAX_REFERENCE_DATA.
"""

import sys

import matrix
from measure import row
from targets import SECTIONS

if __name__ == "__main__":
    names = sys.argv[1:] or [*SECTIONS, "matrix"]
    if not set(names) <= {*SECTIONS, "matrix"}:
        sys.exit(__doc__)
    if sections := [SECTIONS[name] for name in names if name != "matrix"]:
        row("case", "regjax", "beside", "ratio", "target", "met", header=True)
    for section in sections:
        section()
    if "matrix" in names:
        matrix.main()
