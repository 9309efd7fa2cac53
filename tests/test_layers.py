"""Imports run one way, as docs/architecture.md lays them out."""

import ast
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def imports_in(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("marketmix"):
            for name in node.names:
                yield f"{node.module}.{name.name}".split(".")[1]


def test_no_package_imports_from_a_layer_above_it():
    table = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("\n\n")[2]
    rows = [re.findall(r"`(\w+)`", row.split("|")[2]) for row in table.splitlines()[2:]]
    depth = {package: layer for layer, row in enumerate(rows) for package in row}
    packages = {path.parent.name for path in ROOT.glob("marketmix/*/__init__.py")}
    assert packages == set(depth)
    upward = [
        (str(path.relative_to(ROOT)), imported)
        for package in packages
        for path in (ROOT / "marketmix" / package).rglob("*.py")
        for imported in imports_in(path)
        if depth.get(imported, len(rows)) < depth[package]
    ]
    assert upward == []


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "marketmix", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "compare" in finished.stdout
    assert not re.search(r"\| +(numpy|numba|polars|scipy|rich)$", finished.stderr, re.MULTILINE)


def test_every_public_name_can_be_imported():
    import marketmix

    assert all(getattr(marketmix, name) is not None for name in marketmix.__all__)
