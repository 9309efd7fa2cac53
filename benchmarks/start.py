"""How soon the command line answers, on a copy of the package laid out as an installer would."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import marketmix
from benchmarks.harness import Ratio, race

NUMPY = '`python -c "import numpy"`'


def measure():
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "marketmix")
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(marketmix.__file__).parent, package, ignore=ignored)
        compileall.compile_dir(package, quiet=1)
        environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}

        def python(*words):
            options = {"cwd": folder, "env": environment, "capture_output": True, "check": True}
            return lambda: subprocess.run([sys.executable, *words], **options)

        numpy, demo = python("-c", "import numpy"), python("-m", "marketmix", "compare", "--demo")

        def first_demo():
            for cached in package.rglob("*.nb[ci]"):
                cached.unlink()
            assert b"Compiling" in demo().stderr

        yield Ratio(
            "`marketmix --help`", NUMPY, *race(python("-m", "marketmix", "--help"), numpy), 3, True
        )
        yield Ratio(
            "the first `compare --demo`", "a later one", *race(first_demo, demo, 3), 10, True
        )
        yield Ratio("`compare --demo`", NUMPY, *race(demo, numpy), 15, True)
