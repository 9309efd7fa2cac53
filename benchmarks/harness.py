"""Times our code and a peer's side by side."""

import re
import time
from pathlib import Path
from typing import NamedTuple


class Ratio(NamedTuple):
    """Seconds for the same work. The target is a speed-up, or with `at_most` a slow-down."""

    work: str
    peer: str
    ours: float
    theirs: float
    target: float | None
    at_most: bool = False
    quantity: str = "time"  # or "memory", in bytes

    @property
    def value(self):
        return self.ours / self.theirs if self.at_most else self.theirs / self.ours

    @property
    def is_met(self):
        return self.value <= self.target if self.at_most else self.value >= self.target


def resident(measure):
    """This process's memory on Linux, in bytes: VmRSS as it stands, or VmHWM at its peak."""
    return 1024 * int(re.search(rf"{measure}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def race(ours, theirs, repeats=5):
    """The best time of each, run in turns after a warm-up so that both meet the same noise."""
    best = [float("inf")] * 2
    for repeat in range(repeats + 1):
        for side, work in enumerate((ours, theirs)):
            started = time.perf_counter()
            work()
            if repeat:
                best[side] = min(best[side], time.perf_counter() - started)
    return best
