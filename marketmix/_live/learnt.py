"""`Learnt`: what the rules of many series have learnt, in a few arrays.

A rule's snapshot is flattened into 64-bit words. Snapshots that have one structure share a `Form`,
and each series keeps only the words in which it differs from the form's base. So a series costs
nothing for the experts and units that it has never met.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from marketmix._arrays import Array, Ids, Integers
from marketmix._contracts.extension import Extension
from marketmix._contracts.rule import Learning
from marketmix._data.rows import offsets_of
from marketmix._live.columns import packed, unpacked

# Nested tuples: ("fields", (name, part), ...), ("items", part, ...), ("real", *shape),
# ("whole", *shape), or () before any round.
Structure = tuple[Any, ...]


class Form(NamedTuple):
    """`sizes` are those of the setup that its snapshots were taken under."""

    structure: Structure
    sizes: tuple[int, ...]
    base: Integers


UNPLAYED = Form((), (), np.empty(0, np.int64))


class Learnt(NamedTuple):
    """Series s differs from its form's base at `positions[offsets[s]:offsets[s + 1]]`."""

    forms: tuple[Form, ...] = (UNPLAYED,)
    form_of: Integers = np.empty(0, np.int64)
    offsets: Integers = np.zeros(1, np.int64)
    positions: Ids = np.empty(0, np.uint32)
    words: Integers = np.empty(0, np.int64)

    @classmethod
    def of(cls, states: Iterable[tuple[Any, tuple[int, ...]]]) -> Self:
        """From each series' snapshot, or None, and its sizes."""
        forms = [UNPLAYED]
        form_of, positions, words = zip(
            *(differences(forms, *each) for each in states), strict=True
        )
        offsets = offsets_of(np.array(list(map(len, words))))
        flat = np.concatenate(positions), np.concatenate(words)
        return cls(tuple(forms), np.array(form_of), offsets, *flat)

    def state(self, series: int) -> tuple[Any, tuple[int, ...]]:
        """One series' snapshot and its sizes."""
        structure, sizes, base = self.forms[self.form_of[series]]
        own, words = slice(*self.offsets[series : series + 2]), base.copy()
        words[self.positions[own]] = self.words[own]
        return _rebuilt(structure, words, 0)[0], sizes

    def one_of_each_form(self) -> list[int]:
        """The first series that has each form."""
        firsts: list[int] = np.unique(self.form_of, return_index=True)[1].tolist()
        return firsts

    def with_series(self, count: int) -> Self:
        """With unplayed series after its own, up to this many."""
        added = (0, count - len(self.form_of))
        return self._replace(
            form_of=np.pad(self.form_of, added), offsets=np.pad(self.offsets, added, "edge")
        )

    def to_record(self) -> dict[str, Any]:
        used, form_of = np.unique(np.append(0, self.form_of), return_inverse=True)
        forms = [self.forms[at] for at in used[1:]]
        return {
            "forms": [each._asdict() | {"base": packed(each.base)} for each in forms],
            "form_of": packed(form_of[1:]),
            "counts": packed(np.diff(self.offsets)),
            "positions": packed(self.positions),
            "words": packed(self.words[_by_position(self.positions)]),
        }

    @classmethod
    def from_record(cls, saved: dict[str, Any], count: int) -> Self:
        """Kernels trust the positions, so they are checked."""
        forms = [UNPLAYED]
        for each in saved["forms"]:
            base = unpacked(each["base"], np.int64)
            forms.append(Form(_as_tuples(each["structure"]), tuple(each["sizes"]), base))
            if _rebuilt(forms[-1].structure, base, 0)[1] != len(base):
                raise ValueError("a rule's state has the wrong length")
        form_of, counts = (unpacked(saved[name], np.int64, count) for name in ("form_of", "counts"))
        if min(form_of.min(), counts.min()) < 0:
            raise ValueError("a count is negative")
        offsets, lengths = offsets_of(counts), np.array([len(each.base) for each in forms])[form_of]
        positions = unpacked(saved["positions"], np.uint32, offsets[-1])
        last = np.maximum.reduceat(positions, offsets[:-1][counts > 0])
        if (last >= lengths[counts > 0]).any() or (counts > lengths).any():
            raise ValueError("a rule's state has a number out of place")
        words = np.empty(len(positions), np.int64)
        words[_by_position(positions)] = unpacked(saved["words"], np.int64, len(words))
        return cls(tuple(forms), form_of, offsets, positions, words)


def differences(forms: list[Form], state: Any, sizes: tuple[int, ...]) -> tuple[int, Ids, Integers]:
    """A snapshot's form, which is added if it is new, and how it differs from that base."""
    leaves = list[Array]()
    structure = () if state is None else _flattened(state, leaves)
    words = np.concatenate([UNPLAYED.base, *(each.reshape(-1).view(np.int64) for each in leaves)])
    at = next((at for at, x in enumerate(forms) if x[:2] == (structure, sizes)), len(forms))
    if at == len(forms):
        forms.append(Form(structure, sizes, words))
    positions = np.flatnonzero(words != forms[at].base)
    return at, positions.astype(np.uint32), words[positions]


def learnt_memory(state: Learning) -> list[Array] | None:
    """Views of the words of a state's snapshot, in order; None if Python must make that."""
    try:
        return list(_views(state))
    except NotImplementedError:
        return None


def _views(state: Learning) -> Iterator[Array]:
    kind = type(state)
    only_copies = kind.restore is Learning.restore or kind._restores_by_copying
    if isinstance(state, Extension):
        yield from _views(state.inner)
    elif kind.snapshot is not Learning.snapshot or not only_copies:
        raise NotImplementedError
    for name in state.learnt:
        held, field = getattr(state, name), state._layout.fields.get(name)
        if isinstance(held, Learning | list):
            for child in held if isinstance(held, list) else [held]:
                yield from _views(child)
        elif field is None or getattr(held, "itemsize", 8) != 8:
            raise NotImplementedError
        else:
            yield held if isinstance(held, np.ndarray) else state._words[field.offset :][:1]


def _flattened(state: Any, leaves: list[Array]) -> Structure:
    if isinstance(state, Mapping):
        return "fields", *((name, _flattened(each, leaves)) for name, each in state.items())
    if isinstance(state, list) and any(isinstance(each, Mapping | np.ndarray) for each in state):
        return "items", *(_flattened(each, leaves) for each in state)
    is_whole = np.asarray(state).dtype.kind in "biu"
    leaves.append(np.array(state, np.int64 if is_whole else float, order="C"))
    return "whole" if is_whole else "real", *leaves[-1].shape


def _rebuilt(structure: Structure, words: Integers, start: int) -> tuple[Any, int]:
    """The snapshot that starts at a word, and where it ends."""
    if not structure:
        return None, start
    kind, *parts = structure
    if kind in ("real", "whole"):
        if min(parts, default=0) < 0:
            raise ValueError("an array has a negative length")
        end = start + math.prod(parts)
        array = words[start:end].view(float if kind == "real" else np.int64).reshape(parts)
        return array if parts else array.item(), end
    found = {}
    for name, part in parts if kind == "fields" else enumerate(parts):
        found[name], start = _rebuilt(part, words, start)
    return found if kind == "fields" else list(found.values()), start


def _by_position(positions: Ids) -> Integers:
    """The order in which words are saved, since those at one position compress best together."""
    smallest = np.min_scalar_type(positions.max(initial=0))  # which NumPy sorts in linear time
    return np.argsort(positions.astype(smallest), kind="stable")


def _as_tuples(saved: Any) -> Any:
    return tuple(map(_as_tuples, saved)) if isinstance(saved, list | tuple) else saved
