"""Which round is which, among those that share a time and have no names of their own.

They are called 2024-01-02, 2024-01-02#2 and so on by their place in a table. The next piece may
list them in another order, or only some, or carry on with more, so they are known by their
forecasts.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator

from marketmix._engine.journal import Entry, Journal, Moment
from marketmix._engine.piece import Piece, digest


def recognised(piece: Piece, rounds: list[int], journal: Journal) -> list[Hashable]:
    """The key under which the journal holds each of one series' rounds, or will."""
    keys = dict(zip(rounds, piece.keys(rounds), strict=True))
    held: dict[Moment, dict[Hashable, Entry]] = defaultdict(dict)
    for key, entry in (journal.recent | journal.open).items():
        if _is_placeholder(key, entry.time):
            held[entry.time][key] = entry
    given: dict[Moment, dict[int, Hashable]] = defaultdict(dict)
    for round, key in keys.items() if held else ():
        if _is_placeholder(key, piece.times[round]):
            given[piece.times[round]][round] = key
    are_shared = max([0, *map(len, held.values()), *map(len, given.values())]) > 1
    start = min(given, default=None)
    for time in given.keys() & held.keys():
        keys |= _paired(piece, given[time], held[time], time == start, are_shared)
    return list(keys.values())


def _paired(
    piece: Piece,
    given: dict[int, Hashable],
    held: dict[Hashable, Entry],
    is_start: bool,
    are_times_shared: bool,
) -> dict[int, Hashable]:
    """The keys for one time's rounds: by their forecasts, or else by place, or else new."""
    digests, free = {round: digest(piece.advice(round)) for round in given}, dict(held)
    found: dict[int, Hashable] = {}
    for round, key in given.items():
        if key in free and digests[round] == free[key].digest:
            found[round], _ = key, free.pop(key)
    # Only where a piece starts can it have left out rounds, so that the places have shifted.
    may_have_shifted = is_start and not found
    for round in [round for round in given if round not in found and digests[round]]:
        if twins := [key for key in free if digests[round] == free[key].digest]:
            found[round], _ = twins[0], free.pop(twins[0])

    def is_revision(round: int, entry: Entry | None) -> bool:
        if entry is None or not may_have_shifted:
            return entry is not None
        if entry.is_resolved and digests[round]:
            return not are_times_shared and entry.outcome == piece.outcomes[round]
        return len(given) >= len(held) or entry.digest is None

    unused = (key for key in _placeholders(next(iter(held))) if key not in held)
    for round, key in given.items():
        if round not in found:
            found[round] = key if is_revision(round, free.get(key)) else next(unused)
    return found


def _is_placeholder(key: Hashable, time: Moment) -> bool:
    """Whether a name says no more than the round's time and its place."""
    if time is None or not isinstance(key, str):
        return time is not None and isinstance(key, tuple) and key[:-1] == (time,)
    return key.partition("#")[0] == re.sub(r"(T00:00:00)?\.0+$", "", str(time)).replace("T", " ")


def _placeholders(like: Hashable) -> Iterator[Hashable]:
    """The names for rounds at the same time as this one, after the first."""
    stem = str(like).partition("#")[0]
    for turn in itertools.count(1):
        yield (like[0], turn) if isinstance(like, tuple) else f"{stem}#{turn + 1}"
