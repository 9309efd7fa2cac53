"""`Memory`: scattered arrays as one run of words, which a kernel can save and put back."""

from collections.abc import Iterable, Iterator

import numpy as np

from marketmix._arrays import Array, Ids
from marketmix._compiled.intrinsics import window
from marketmix._compiled.kernel import kernel
from marketmix._compiled.struct import Struct, reachable


class _Piece(Struct):
    words: Ids


class Memory(Struct):
    """Views of contiguous arrays. A word here has 32 bits, which every kernel's number fills."""

    pieces: list[_Piece]
    count: int
    size: int

    def __init__(self, arrays: Iterable[Array]) -> None:
        views = [each.reshape(-1).view(np.uint32) for each in arrays if each.size]
        self.pieces = [_Piece(words=each) for each in views]
        self.count, self.size = len(views), sum(map(len, views))

    def copy(self) -> Ids:
        """The words as they stand."""
        save(self, words := np.empty(self.size, np.uint32))
        return words


def kernels_memory(struct: Struct) -> Iterator[Array]:
    """All that a struct's kernels can change. Its arrays must not be replaced afterwards."""
    for part in reachable(struct):
        # Methods are left out, since one that has been linked since should stay so.
        methods = sorted(method.offset for method in part._layout.methods.values())
        for before, after in zip([-1, *methods], [*methods, len(part._words)], strict=True):
            yield part._words[before + 1 : after]
        for held in part._held.values():
            if isinstance(held, np.ndarray) and held.flags.writeable:
                yield held


@kernel
def save(memory: Memory, words: Ids) -> None:
    start = 0
    for index in range(memory.count):
        source = memory.pieces[index].words
        target = window(words, start, len(source))
        for at in range(len(source)):
            target[at] = source[at]
        start += len(source)


@kernel
def put_back(memory: Memory, words: Ids) -> None:
    start = 0
    for index in range(memory.count):
        target = memory.pieces[index].words
        source = window(words, start, len(target))
        for at in range(len(target)):
            target[at] = source[at]
        start += len(target)
