"""Cuts long compiled work, which cannot be interrupted, into stretches so that Ctrl-C is heard."""

import time
from collections.abc import Iterator

_SECONDS_PER_STRETCH = 0.1
# Later steps may take longer, so a stretch is at most this many times the one before.
_MOST_GROWTH = 16


def stretches(steps: int) -> Iterator[tuple[int, int]]:
    """Ranges (first, last) that cover `steps`, each sized by how long the one before took."""
    done, stretch = 0, _MOST_GROWTH
    while done < steps:
        started, stretch = time.perf_counter(), min(stretch, steps - done)
        yield done, done + stretch
        done += stretch
        pace = _SECONDS_PER_STRETCH / max(time.perf_counter() - started, 1e-9)
        stretch = max(int(stretch * min(pace, _MOST_GROWTH)), 1)
