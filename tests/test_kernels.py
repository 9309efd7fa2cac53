import importlib
import os
import pkgutil
import subprocess
import sys

import mpmath
import numpy as np
import pytest

import marketmix as mm
from marketmix._arrays import Ids, Matrix
from marketmix._compiled.definition import Definition
from marketmix._compiled.stamps import UNKNOWN, stamp_of
from marketmix._convex.vectors import exponential
from marketmix.kernels import Struct, Vector, kernel, slot


class Shape(Struct):
    sides: Vector

    @slot
    def area(self, scale: float) -> float:
        return scale * self.sides.prod()

    @kernel(deferred=True)
    def perimeter(self) -> float:
        return 2 * (self.sides[0] + self.sides[1])


class Triangle(Shape):
    @kernel
    def area(self, scale: float) -> float:
        if scale < 0:
            raise ValueError("negative")
        return scale * self.sides[0] * self.sides[1] / 2


@kernel
def measure(shape: Shape, scale: float) -> tuple[float, float]:
    return shape.area(scale), shape.perimeter()


def test_one_kernel_calls_python_compiled_and_deferred_methods():
    sides = np.array([3.0, 4.0])
    assert measure(Shape(sides=sides), 1.0) == (12, 14)
    assert measure(Triangle(sides=sides), 1.0) == (6, 14)
    with pytest.raises(ValueError, match="negative"):
        measure(Triangle(sides=sides), -1.0)


@pytest.mark.parametrize("sides", [[3.0, 4.0], np.array([3, 4]), np.ones(4)[::2], np.ones((2, 1))])
def test_memory_that_a_kernel_would_misread_is_refused(sides):
    with pytest.raises(TypeError, match="C-contiguous 1-D float64"):
        Shape(sides=sides)


def test_an_override_with_other_annotations_is_refused():
    class Wrong(Shape):
        @kernel
        def area(self, scale: int) -> float:
            return 0.0

    with pytest.raises(TypeError, match=r"annotations of Shape\.area"):
        Wrong()


def test_decay_is_exp_to_the_last_place():
    for exponent in -np.exp(np.random.default_rng(0).uniform(-30, 6.56, 2000)):
        exact = float(mpmath.exp(exponent))
        assert abs(exponential(exponent) - exact) <= np.spacing(exact)
    assert [exponential(0.0), exponential(-800.0), exponential(-np.inf)] == [1, 0, 0]


def test_the_disk_cache_is_used_until_a_callee_in_another_file_changes(tmp_path):
    head = "from marketmix.kernels import kernel\n"
    (tmp_path / "caller.py").write_text(
        head + "from callee import inner\n@kernel\ndef outer() -> int:\n    return inner()\n"
    )
    script = "import logging, caller; logging.basicConfig(level='INFO'); print(caller.outer())"

    def run(value):
        callee = f"{head}@kernel\ndef inner() -> int:\n    return {value}\n"
        (tmp_path / "callee.py").write_text(callee)
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", script]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.stdout.strip(), "Compiling" in done.stderr

    assert [run(1), run(1), run(2)] == [("1", True), ("1", False), ("2", True)]


@pytest.fixture(scope="module")
def kernels():
    modules = [each.name for each in pkgutil.walk_packages(mm.__path__, "marketmix.")]
    # One runs the command line, and the other needs an optional package.
    modules = [name for name in modules if "__main__" not in name and "estimators" not in name]
    found = [vars(importlib.import_module(name)) for name in modules]
    things = [thing for names in found for thing in names.values()]
    things += [each for thing in things if isinstance(thing, type) for each in vars(thing).values()]
    kernels = {thing for thing in things if isinstance(thing, Definition)}
    assert len(kernels) > 400
    return kernels


def test_every_built_in_kernel_can_be_cached(kernels):
    assert [each.function.__qualname__ for each in kernels if stamp_of(each) == UNKNOWN] == []


def test_every_built_in_kernel_compiles(kernels):
    """Some are compiled only when a rare path first needs them."""
    assert all(each._numba_type_ for each in kernels)


def test_a_built_in_kernel_indexes_and_compares_as_python_does():
    def probe(table: Matrix, flags: Ids, row: int, other: float) -> tuple[float, float, int]:
        table[row, -1] = table[flags[0]][row] + len(table[row])
        flags[-1] = int(max(table[row, 0], 1))
        return max(table[0, 1], other), min(other, table[0, 1]), min(row, len(flags))

    probe.__module__ = "marketmix.probe"
    for row, other in [(0, 9.0), (-2, -9.0), (2, np.nan)]:
        ours, pythons = ((np.arange(12.0).reshape(3, 4), np.ones(2, np.uint32)) for _ in range(2))
        np.testing.assert_equal(
            (kernel(probe)(*ours, row, other), *ours), (probe(*pythons, row, other), *pythons)
        )
