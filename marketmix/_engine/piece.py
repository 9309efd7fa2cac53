"""`Piece`: a table that is being fed to a stream, in the stream's own terms."""

import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from marketmix._arrays import Floats, Ids
from marketmix._contracts.loss import Loss
from marketmix._contracts.space import Space, plain_label
from marketmix._engine.forecasts import Forecasts
from marketmix._engine.journal import Moment, moments
from marketmix._errors import MarketmixError, unknown

Advice = tuple[Ids, Floats, Floats]  # the experts present, their forecasts and their confidence

# Forecasts are compared to 32 bits, so that saving a file again does not count as revising it.
_IGNORED_BITS = np.uint64(20)


class Piece:
    """Forecasts with their experts and outcomes renumbered to match what the stream has seen."""

    def __init__(
        self, forecasts: Forecasts, pool: tuple[Hashable, ...], space: Space, loss: Loss
    ) -> None:
        self.forecasts, self.columns = forecasts, columns_in(forecasts.space, space)
        positions = {name: position for position, name in enumerate(pool)}
        ids = np.array([positions[name] for name in forecasts.experts], np.uint32)[
            forecasts.expert_ids
        ]
        order = np.argsort(forecasts.round_ids * len(pool) + ids, kind="stable")
        values = np.zeros((len(ids), space.width))
        values[:, self.columns] = forecasts.values[order]
        self._ids, self._values = ids[order], loss.prepare(values)
        trust = forecasts.confidence
        self._confidence = np.ones(len(ids)) if trust is None else trust[order]
        self._offsets = forecasts.offsets.tolist()
        observed = forecasts.observed.copy()
        if space.outcomes:
            is_resolved = ~np.isnan(observed)
            observed[is_resolved] = self.columns[observed[is_resolved].astype(int)]
        self.outcomes: list[float] = observed.tolist()
        self.times, self.resolved = (
            [None] * len(forecasts) if times is None else moments(times)
            for times in (forecasts.time, forecasts.resolved)
        )

    def advice(self, round: int, earlier: Advice | None = None) -> Advice:
        """The round's forecasts, with the `earlier` ones of any experts whom the piece lacks."""
        rows = slice(self._offsets[round], self._offsets[round + 1])
        given = self._ids[rows], self._values[rows], self._confidence[rows]
        if earlier is None:
            return given
        pairs: Iterator[Any] = zip(given, earlier, strict=True)
        ids, values, confidence = (np.concatenate(pair) for pair in pairs)
        _, latest = np.unique(ids, return_index=True)
        return ids[latest], values[latest], confidence[latest]

    def keys(self, rounds: list[int]) -> list[Hashable]:
        """What tells one series' rounds apart between feeds: their names, or else their times."""
        if self.forecasts.has_round_names:
            keys: list[Any] = list(map(plain_label, self.forecasts.rounds[rounds]))
            if len(set(keys)) < len(keys):
                twice = Counter(keys).most_common(1)[0][0]
                raise MarketmixError(
                    f"Two rounds are named {twice!r}. A stream needs one name each."
                )
        else:
            turns: defaultdict[Moment, Iterator[int]] = defaultdict(itertools.count)
            keys = [(self.times[round], next(turns[self.times[round]])) for round in rounds]
        return keys


def digest(advice: Advice) -> str | None:
    """A fingerprint of a round's forecasts, or None if it has none."""
    ids, values, confidence = advice
    bits = (np.append(values, confidence) + 0.0).view(np.uint64)
    rounded = (bits + (np.uint64(1) << (_IGNORED_BITS - np.uint64(1)))) >> _IGNORED_BITS
    content = ids.astype("<u4").tobytes() + rounded.astype("<u8").tobytes()
    return hashlib.blake2b(content, digest_size=8).hexdigest() if len(ids) else None


def columns_in(given: Space, held: Space) -> np.ndarray[Any, np.dtype[np.intp]]:
    """Where each number of a given forecast goes in one of the stream's."""
    if given.kind != held.kind or given.levels != held.levels:
        theirs, ours = (f"{each.kind} {list(each.levels) or ''}".strip() for each in (given, held))
        raise MarketmixError(
            f"These forecasts are {theirs}, but the state is for {ours}. Read them in the same "
            "way, or start a new state."
        )
    if strangers := [name for name in given.outcomes if name not in held.outcomes]:
        raise MarketmixError(
            f"The state has other outcomes. {unknown('outcome', strangers[0], held.outcomes)} "
            "List them all when a state is started."
        )
    if not held.outcomes:
        return np.arange(held.width)
    return np.array([held.outcomes.index(name) for name in given.outcomes])
