import inspect
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from marketmix._cli import main

# Seeded, and with no deadline because the first example may wait for the compiler.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of outside data and reference results, which the project does not ship."""
    folder = os.environ.get("MARKETMIX_REFERENCE_DIR")
    if not folder:
        pytest.skip("MARKETMIX_REFERENCE_DIR is not set")
    return Path(folder).resolve()


@pytest.fixture
def cli():
    """Runs the command line in this process: `cli("compare", "--demo").stdout`."""
    # Before version 8.2, Click mixes the two streams unless it is told not to.
    is_old = "mix_stderr" in inspect.signature(CliRunner).parameters
    runner = CliRunner(mix_stderr=False) if is_old else CliRunner()
    return lambda *words: runner.invoke(main, list(map(str, words)), catch_exceptions=False)
