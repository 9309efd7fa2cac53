import os
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from marketmix._plugins import REGISTRY

PACKAGES = sorted((Path(__file__).parents[2] / "plugins").iterdir())


@pytest.fixture(autouse=True)
def fresh_registry(monkeypatch):
    """Each test starts with nothing loaded, and leaves nothing behind."""
    for name, blank in vars(type(REGISTRY)()).items():
        monkeypatch.setattr(REGISTRY, name, blank)
    monkeypatch.delenv("MARKETMIX_PLUGINS", raising=False)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A folder into which the packages under plugins/ have been built and installed."""
    folder = tmp_path_factory.mktemp("site")
    install = [find_uv_bin(), "pip", "install", "--offline", "--no-deps", "--no-cache"]
    subprocess.run(
        [*install, "--python", sys.executable, "--target", folder, *PACKAGES], check=True
    )
    return folder


@pytest.fixture
def python(site, tmp_path):
    """Runs a Python that sees the installed packages, and returns what it printed."""

    def run(*words):
        finished = subprocess.run(
            [sys.executable, *map(str, words)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(site)},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout

    return run
