"""What a command prints, and how it ends. This must stay quick to import, for --help."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from regjax.errors import InputError

# The exit codes of a command that does not simply succeed.
UNTRUSTED = 1  # a check failed, or a single run diverged
BAD_INPUT = 2
INTERRUPTED = 130  # what shells give for Ctrl-C


def show(result: object) -> None:
    try:
        print(result, flush=True)
    except BrokenPipeError:  # `| head` has seen enough, but the files must still be written
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def exit_codes() -> Iterator[None]:
    """Turn bad input or Ctrl-C into one message and an exit code, with no traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt as error:
        print(f"Interrupted. {error}".strip(), file=sys.stderr)
        sys.exit(INTERRUPTED)


class _WithoutFailureLine:
    """A stream that leaves out the line which Hydra adds to the error of a job."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return len(text) if text.startswith("Error executing job") else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def quiet_failure() -> Iterator[None]:
    """Let a job's error pass through Hydra, which tells the callbacks, without Hydra's own line."""
    try:
        yield
    except Exception:
        sys.stderr = _WithoutFailureLine(sys.stderr)
        raise
