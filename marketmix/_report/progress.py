"""A progress bar that appears only on a terminal, and only once the work has proved long."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from marketmix._report.text import printable

_PATIENCE_SECONDS = 1.0
_REDRAW_SECONDS = 0.1


@contextlib.contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount of work done."""
    due, done = time.monotonic() + _PATIENCE_SECONDS, 0
    bar: Any = None

    def advance(amount: int) -> None:
        nonlocal bar, due, done
        done += amount
        if (now := time.monotonic()) < due:
            return
        due = now + _REDRAW_SECONDS
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)
        elif sys.stderr and sys.stderr.isatty():
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True)
            bar.add_task(escape(printable(description)), total=total, completed=done)
            bar.start()

    try:
        yield advance
    finally:
        if bar is not None:
            bar.stop()
