"""Compiled functions, and objects with compiled virtual methods, on top of Numba.

One cached loop can call any plugin because it calls through a pointer. Numba is imported
when the first kernel is needed, so declaring kernels costs nothing.
"""

from marketmix._native.intrinsics import as_rows, as_vector, window
from marketmix._native.kernel import Kernel, kernel, unchecked
from marketmix._native.struct import Struct, slot

__all__ = ["Kernel", "Struct", "as_rows", "as_vector", "kernel", "slot", "unchecked", "window"]
