"""Cuts long compiled work into short stretches, since Python handles Ctrl-C only between them."""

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
        growth = _SECONDS_PER_STRETCH / max(time.perf_counter() - started, 1e-9)
        stretch = max(int(stretch * min(growth, _MOST_GROWTH)), 1)
