"""Digests, by which a stream knows that a round has been revised, or that a name is an old one."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b

import numpy as np

from marketmix._arrays import Array, Floats, Ids, Integers, Vector
from marketmix._compiled import kernel, unchecked
from marketmix._compiled.intrinsics import bits_of
from marketmix._data.rows import Rows, offsets_of

RoundRows = tuple[Ids, Floats, Floats]  # the experts present, their forecasts and their confidence

# Forecasts are compared to 32 bits, so that saving a file again does not count as revising it.
_IGNORED_BITS = 20
_WORD_BYTES = 4
# Their content is larger than the forecasts themselves, so only this much of it is held.
_ROUNDS_AT_ONCE = 4096


def digests(rows: Rows, rounds: Integers) -> Array:
    """A digest of each of these rounds' forecasts, or 0 if it has none."""
    found = np.zeros(len(rounds), np.uint32)  # each is compared with one other, so this is enough
    for start in range(0, len(rounds), _ROUNDS_AT_ONCE):
        some = slice(start, start + _ROUNDS_AT_ONCE)
        found[some] = _hashed(_contents(rows, rounds[some]))
    return found * (rows.sizes[rounds] > 0)


def name_digests(labels: Mapping[str, Array], key: Iterable[str]) -> Array:
    """A digest of each round's labels."""
    texts = map("\0".join, zip(*(map(str, labels[name].tolist()) for name in key), strict=True))
    return _hashed(text.encode(errors="surrogatepass") for text in texts)


def _contents(rows: Rows, rounds: Integers) -> Iterator[bytes]:
    sizes, lengths = (each[rounds + 1] - each[rounds] for each in (rows.offsets, rows.starts))
    bounds = offsets_of(3 * sizes + 2 * lengths)
    words = np.empty(bounds[-1], np.uint32)
    trust = np.empty(0) if rows.confidence is None else rows.confidence
    unchecked(_pack)(rows.offsets, rows.starts, rows.experts, rows.numbers, trust, rounds, words)
    content = words.astype("<u4", copy=False).tobytes()
    for first, last in itertools.pairwise((_WORD_BYTES * bounds).tolist()):
        yield content[first:last]


def _hashed(pieces: Iterable[bytes]) -> Array:
    blank, found = blake2b(digest_size=8), []
    for piece in pieces:
        (hashed := blank.copy()).update(piece)  # quicker than starting afresh
        found.append(hashed.digest())
    return np.frombuffer(b"".join(found), ">u8").astype(np.uint64)


def digest(round: RoundRows) -> np.uint32:
    """The digest of a round that is in no table."""
    ids, forecasts, confidence = map(np.ascontiguousarray, round)
    rows = Rows(np.array([0, len(ids)]), forecasts.ravel(), forecasts.shape[1], 0, ids, confidence)
    return np.uint32(digests(rows, np.zeros(1, np.int64))[0])


@kernel
def _pack(
    offsets: Integers,
    starts: Integers,
    experts: Ids,
    numbers: Vector,
    confidence: Vector,
    rounds: Integers,
    words: Ids,
) -> None:
    """Write each round's experts, and the leading bits of its forecasts and of their confidence."""
    at = 0
    for index in range(len(rounds)):
        round = rounds[index]
        for row in range(offsets[round], offsets[round + 1]):
            words[at] = experts[row]
            at += 1
        for cell in range(starts[round], starts[round + 1]):
            at = _pack_number(numbers[cell], words, at)
        for row in range(offsets[round], offsets[round + 1]):
            at = _pack_number(confidence[row] if len(confidence) else 1.0, words, at)


@kernel(inline=True)
def _pack_number(number: float, words: Ids, at: int) -> int:
    rounded = bits_of(number + 0.0) + (1 << (_IGNORED_BITS - 1))  # adding 0 makes −0 positive
    leading = np.uint64(rounded) >> np.uint64(_IGNORED_BITS)
    words[at], words[at + 1] = leading, leading >> np.uint64(32)
    return at + 2
