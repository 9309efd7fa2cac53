"""Plays several rules at once: on threads if the work is long and all built in, or on workers."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor

from marketmix._contracts.plugin import is_built_in
from marketmix._contracts.rule import Rule
from marketmix._engine.backtest import Backtest, Issued
from marketmix._parallel import cores, spread
from marketmix._report.progress import progress

Task = tuple[Backtest, Rule]

# With fewer numbers, threads would cost more than they save.
_LEAST_NUMBERS = 500_000


def play_all(tasks: Sequence[Task], n_jobs: int | None) -> Iterator[Issued]:
    """What each rule issues in its backtest, which is the same however the work is shared."""
    if n_jobs is None and _suit_threads(tasks) and (threads := min(cores(), len(tasks))) > 1:
        return iter(_on_threads(tasks, threads))
    return spread(Backtest.play, tasks, n_jobs)


def _suit_threads(tasks: Sequence[Task]) -> bool:
    """A third party's plugin has not promised to be safe on threads."""
    is_long = len(tasks[0][0].forecasts._rows.numbers) >= _LEAST_NUMBERS
    return is_long and all(is_built_in(rule) and is_built_in(on.game.loss) for on, rule in tasks)


def _on_threads(tasks: Sequence[Task], threads: int) -> list[Issued]:
    lock, is_over = threading.Lock(), threading.Event()
    steps = sum(backtest.steps for backtest, _ in tasks)
    with progress("rules", steps) as show, ThreadPoolExecutor(threads) as pool:

        def advance(amount: int) -> None:
            if is_over.is_set():  # only the main thread hears Ctrl-C, or of another rule's error
                raise CancelledError
            with lock:
                show(amount)

        try:
            return list(pool.map(lambda task: task[0].play_beside(task[1], advance), tasks))
        finally:
            is_over.set()
