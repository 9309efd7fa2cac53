"""Compiled functions, and objects with compiled virtual methods, on top of Numba.

One cached loop can call any plugin because it calls through a pointer. Numba is imported
when the first kernel is needed, so declaring kernels costs nothing.

`kernel`, `struct` and `intrinsics` are what code is written with. `definition` and `layout`
describe it to `compiler`, which works through `lowering`, `disk_cache` and `numba_internals`.
"""

from marketmix._compiled.intrinsics import as_rows, as_vector, window
from marketmix._compiled.kernel import Kernel, kernel, unchecked, without_gil
from marketmix._compiled.struct import Struct, set_without_copying, slot

__all__ = [
    "Kernel",
    "Struct",
    "as_rows",
    "as_vector",
    "kernel",
    "set_without_copying",
    "slot",
    "unchecked",
    "window",
    "without_gil",
]
