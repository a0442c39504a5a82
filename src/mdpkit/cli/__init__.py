"""The command line. Modules here import the library inside functions, so that `--help` does not wait for NumPy."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Sequence

from mdpkit.cli import interrupts


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    try:
        if arguments is None:  # the process is ours
            interrupts.watch()
            # Most of a short command's objects come from imports. Searching them for garbage takes a fifth of its time.
            gc.set_threshold(100_000)
            atexit.register(gc.freeze)
        from mdpkit.cli.app import run

        return run(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        return interrupts.INTERRUPTED
