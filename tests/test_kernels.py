import importlib
import os
import pkgutil
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import mpmath
import numpy as np
import pytest

import marketmix as mm
from marketmix._arrays import Ids, Matrix
from marketmix._compiled.definition import Definition
from marketmix._compiled.disk_cache import fingerprint_of
from marketmix._convex.vectors import exponential
from marketmix.kernels import Struct, Vector, as_rows, kernel, slot, window

ROOT = Path(__file__).parent.parent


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


PLUGIN = """
import enum
from marketmix.kernels import kernel
class Choice(enum.IntEnum):
    BEST = 7
@kernel
def plain() -> int:
    return 7
@kernel
def opaque() -> int:
    return Choice.BEST.value
"""
COMMAND = """
import plugin
from marketmix._cli.command import command
class Answer:
    def to_json(self):
        return 7
@command
def ask():
    {}
    return Answer()
ask(["--json"])
"""
KEPT = "Compiling for this machine; later runs will start at once."
# Root ignores permissions, so a folder is made to refuse files by other means.
READ_ONLY = "import tempfile; tempfile.TemporaryFile = lambda **_: open('.', 'w')"
FULL_DISK = "import os; os.fsync = lambda _: open('.', 'w')"


@pytest.fixture
def messages(tmp_path):
    """Runs a command that calls a plugin's kernels in a new process, and returns its messages."""
    (tmp_path / "plugin.py").write_text(PLUGIN)

    def run(*lines, calls=("plain",), **variables):
        body = "; ".join([*lines, *(f"assert plugin.{name}() == 7" for name in calls)])
        usual = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
        environment = usual | {"XDG_CACHE_HOME": str(tmp_path / "home")} | variables
        command = [sys.executable, "-B", "-c", COMMAND.format(body)]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.stderr.splitlines()

    return run


def test_two_kinds_of_processor_share_a_cache(messages, tmp_path):
    processors = [{}, {"NUMBA_CPU_NAME": "generic"}]
    assert [messages(**each) for each in processors * 2] == [[KEPT], [KEPT], [], []]
    one, other = tmp_path.rglob("*.nbc")
    contents = one.read_bytes(), other.read_bytes()
    other.write_bytes(contents[0])
    one.write_bytes(contents[1])
    assert [messages(**each) for each in processors] == [[KEPT], [KEPT]]


@pytest.mark.parametrize("variables", [{}, {"NUMBA_CACHE_DIR": "cache"}], ids=["beside", "named"])
def test_a_read_only_cache_is_used_and_no_more_is_promised(messages, variables):
    (warning,) = messages(READ_ONLY, **variables)
    assert warning.startswith("Compiling on every run, because no cache folder can be written")
    assert messages(**variables) == [KEPT]
    assert messages(READ_ONLY, **variables) == []


def test_the_promise_is_taken_back_if_the_disk_is_full(messages):
    assert re.match("Compiling on every run.*cannot be written", messages(FULL_DISK)[-1])


def test_no_promise_is_made_beside_a_kernel_that_cannot_be_cached(messages):
    (warning,) = messages(calls=["opaque", "plain"])
    assert warning.startswith("Compiling on every run, because a plugin's kernel")


def test_a_disabled_compiler_is_explained(messages):
    (error,) = messages(NUMBA_DISABLE_JIT="1")
    assert "Unset NUMBA_DISABLE_JIT" in error


def test_a_plugins_kernels_check_their_indices():
    @kernel(inline=True)
    def cell(values: Vector, first: int, columns: int, row: int, column: int) -> float:
        return as_rows(window(values, first, 4), 2, columns)[row][column]

    @kernel
    def caller(values: Vector, first: int, columns: int, row: int, column: int) -> float:
        return cell(values, first, columns, row, column)

    for function in (cell, caller):
        assert function(np.arange(5.0), 1, 2, 1, 1) == 4
        for wrong in [(2, 2, 0, 0), (1, 3, 0, 0), (1, 2, 2, 0), (1, 2, 0, 2)]:
            with pytest.raises(IndexError):
                function(np.arange(5.0), *wrong)


def test_numbas_internals_are_imported_in_one_place():
    sources = {path.name: path.read_text("utf-8") for path in ROOT.glob("marketmix/_compiled/*.py")}
    assert [name for name, text in sources.items() if "numba.core" in text] == [
        "numba_internals.py"
    ]


def test_no_numba_is_allowed_beyond_the_minor_version_that_is_locked():
    project, lock = (
        tomllib.loads((ROOT / name).read_text("utf-8")) for name in ("pyproject.toml", "uv.lock")
    )
    (allowed,) = [each for each in project["project"]["dependencies"] if each.startswith("numba")]
    (locked,) = [each["version"] for each in lock["package"] if each["name"] == "numba"]
    major, minor, *_ = locked.split(".")
    assert allowed.endswith(f",<{major}.{int(minor) + 1}")


@pytest.fixture(scope="module")
def kernels():
    modules = [each.name for each in pkgutil.walk_packages(mm.__path__, "marketmix.")]
    # One runs the command line, and the others need optional packages.
    modules = [name for name in modules if not re.search("__main__|estimators|environments", name)]
    found = [vars(importlib.import_module(name)) for name in modules]
    things = [thing for names in found for thing in names.values()]
    things += [each for thing in things if isinstance(thing, type) for each in vars(thing).values()]
    kernels = {thing for thing in things if isinstance(thing, Definition)}
    assert len(kernels) > 400
    return kernels


def test_every_built_in_kernel_can_be_cached(kernels):
    assert [each.function.__qualname__ for each in kernels if not fingerprint_of(each)] == []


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
