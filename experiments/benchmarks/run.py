"""Time regjax beside its floors and its peers, and print the tables of docs/performance.md.

uv run --group bench --extra parquet python experiments/benchmarks/run.py [SECTION ...]

The sections are train, sweep, compare, files, large, kinked, measured, custom and groups; and
features, for docs/timings.md. By default, all. `measured` needs REGJAX_REFERENCE_DATA.
"""

import os
import sys

for slowing in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # before NumPy reads them
    os.environ.pop(slowing, None)

import commands  # noqa: E402
import fits  # noqa: E402
from features import features  # noqa: E402
from groups import groups  # noqa: E402
from measure import row  # noqa: E402

_OF_COMMANDS = (commands.train, commands.sweep, commands.compare, commands.files)
_OF_FITS = (fits.large, fits.kinked, fits.measured, fits.custom)
SECTIONS = {section.__name__: section for section in (*_OF_COMMANDS, *_OF_FITS, groups, features)}

if __name__ == "__main__":
    names = sys.argv[1:] or list(SECTIONS)
    if not set(names) <= set(SECTIONS):
        sys.exit(__doc__)
    if names != ["features"]:
        row("case", "regjax", "beside", "ratio", "target", "met", header=True)
    for name in names:
        SECTIONS[name]()
