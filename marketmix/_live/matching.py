"""Which of a batch's rounds a stream has been fed before."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from marketmix._arrays import Integers
from marketmix._errors import MarketmixError
from marketmix._live.batch import Batch
from marketmix._live.digests import digest
from marketmix._live.entries import Entries

_NAME_THEM = "Name them with --round, or with rounds= in Python."


def matches(batch: Batch, rounds: Integers, held: Entries) -> dict[int, int]:
    """Where each known round of one series is in `held`: by name, or else by time and keys."""
    if not batch.is_named:
        _require_distinct(batch, rounds)
        return _by_time(batch, rounds, held) if len(held) else {}
    names = batch.names(rounds)
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise MarketmixError(f"Two rounds are named {twice!r}. A stream needs one name each.")
    places = dict(zip(held.name.tolist(), range(len(held)), strict=True))
    pairs = zip(rounds.tolist(), names, strict=True) if places else ()
    return {round: places[name] for round, name in pairs if name in places}


def _by_time(batch: Batch, rounds: Integers, held: Entries) -> dict[int, int]:
    assert batch.forecasts.time is not None
    times = batch.forecasts.time
    rounds = rounds[np.isin(times[rounds], held.time)]
    places = np.flatnonzero(np.isin(held.time, times[rounds]))
    columns = places.tolist(), held.time[places].tolist(), held.keys[places]
    candidates, at_time = list(zip(*columns, strict=True)), Counter(columns[1])
    found: dict[int, int] = {}
    indexes: dict[tuple[str, ...], _Index] = {}
    for round, time, keys in zip(
        rounds.tolist(), times[rounds].tolist(), batch.keys(rounds), strict=True
    ):
        if (names := tuple(keys)) not in indexes:
            indexes[names] = _Index(candidates, names)
        fits = indexes[names].agreeing(time, keys)
        if at_time[time] > 1 and any(held.keys[place] is None for place in fits):
            # Version 1 knew such rounds by their forecasts alone.
            fingerprint = digest(batch.rows.of_round(round))
            fits = [
                at for at in fits if held.keys[at] is not None or held.digest[at] == fingerprint
            ]
        if len(fits) > 1 or (fits and found.setdefault(fits[0], round) != round):
            raise MarketmixError(
                f"{batch.forecasts._locate(round)} shares its time with another round in the "
                f"state, and no column tells which it is. {_NAME_THEM}"
            )
    return {round: place for place, round in found.items()}


class _Index:
    """Entries' places, by their times and their values in whichever of some columns they have."""

    def __init__(self, entries: list[tuple[int, Any, Any]], columns: tuple[str, ...]) -> None:
        self.groups: dict[tuple[str, ...], dict[tuple[Any, ...], list[int]]] = defaultdict(dict)
        for place, time, keys in entries:
            shared = tuple(filter(keys.__contains__, columns)) if keys else ()
            cells = (time, *map(keys.get, shared)) if shared else (time,)
            self.groups[shared].setdefault(cells, []).append(place)

    def agreeing(self, time: Any, keys: Mapping[str, str]) -> list[int]:
        fits: list[int] = []
        for columns, group in self.groups.items():
            fits += group.get((time, *map(keys.get, columns)), ())
        return fits


def _require_distinct(batch: Batch, rounds: Integers) -> None:
    assert batch.forecasts.time is not None
    columns = [batch.forecasts.time[rounds], *(x[rounds] for x, _ in batch.key_columns.values())]
    order = np.lexsort(columns)
    is_repeat = np.all([each[order][1:] == each[order][:-1] for each in columns], axis=0)
    if is_repeat.any():
        at = np.flatnonzero(is_repeat)[order[1:][is_repeat].argmin()]
        first, round = rounds[order[at : at + 2]].tolist()
        raise MarketmixError(
            f"{batch.forecasts._locate(round)} shares its time with "
            f"r{batch.forecasts._locate(first)[1:]}, and no column tells them apart. {_NAME_THEM}"
        )
