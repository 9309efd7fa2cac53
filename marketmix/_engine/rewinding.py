"""Fresh rule states for one series after another, without paying to bind each."""

from collections.abc import Iterator

import numpy as np

from marketmix._contracts.rule import Game, Rule, RuleState
from marketmix._native import Kernel, Struct


def fresh_states(rule: Rule, game: Game) -> Iterator[RuleState]:
    """States before their first round. Taking the next one may reset the last."""
    yield rule.bind(game)  # most replays have one series, and so need no copy to rewind to
    state = rule.bind(game)
    parts = list(_parts(state, set()))
    if any(map(_may_learn_in_python, parts)):
        while True:
            yield state
            state = rule.bind(game)
    memory = [(array, array.copy()) for part in parts for array in _memory(part)]
    while True:
        yield state
        for array, opening in memory:
            array[...] = opening


def _parts(struct: Struct, seen: set[int]) -> Iterator[Struct]:
    """A struct, and every other that its kernels can reach."""
    if id(struct) not in seen:
        seen.add(id(struct))
        yield struct
        for name in struct.layout.fields:
            held = vars(struct).get(name)
            for child in held if isinstance(held, list) else [held]:
                if isinstance(child, Struct):
                    yield from _parts(child, seen)


def _memory(struct: Struct) -> list[np.ndarray]:
    arrays = (vars(struct).get(name) for name in ["_words", *struct.layout.fields])
    return [array for array in arrays if isinstance(array, np.ndarray) and array.flags.writeable]


def _may_learn_in_python(struct: Struct) -> bool:
    methods = (getattr(type(struct), name) for name in struct.layout.methods)
    return isinstance(struct, RuleState) and not all(isinstance(each, Kernel) for each in methods)
