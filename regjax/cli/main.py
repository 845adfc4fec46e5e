"""The entry point of every command.

This module answers --help and tab completion itself, and hands all else to `dispatch`. It imports
each of those only when it is needed, so that --help does not wait for Hydra, NumPy or JAX.
"""

import gc
import os
import sys
import warnings

from regjax.cli.console import UNTRUSTED, exit_codes, show
from regjax.errors import RowsLeftOut

# The garbage collector's threshold. Importing makes many objects and no garbage, so to scan them
# at the usual rate wastes time.
_OBJECTS_BETWEEN_SCANS = 200_000


def main(command: str) -> None:
    """Run `python -m regjax.COMMAND` on the arguments in `sys.argv`."""
    typed = sys.argv[1:]
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if {"-h", "--help"} & set(typed):
        from regjax.cli.help import help_text

        show(help_text(command))
        return
    if {"-sc", "--shell-completion"} & set(typed):
        from regjax.cli.completion import completion

        with exit_codes():
            show(completion(command, typed))
        return
    from regjax.config.compose import readable_errors

    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra would catch each error and exit with 1
    # JAX would take most of a GPU at once.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    gc.set_threshold(_OBJECTS_BETWEEN_SCANS)
    warnings.simplefilter("ignore", RowsLeftOut)  # the screen has a note on them
    with exit_codes(), readable_errors():
        from regjax.cli.dispatch import dispatch

        results = dispatch(command, typed)
    gc.freeze()  # spares the last scan, at exit
    if not all(result.is_trusted for result in results):
        sys.exit(UNTRUSTED)
