"""Imports run one way, as docs/architecture.md lays them out."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def imports_under(root):
    """Each module's imports from the package, wherever in its file they stand."""
    files = {
        tuple(
            part for part in path.relative_to(root).with_suffix("").parts if part != "__init__"
        ): path
        for path in sorted(root.glob("marketmix/**/*.py"))
    }
    graph = {module: set() for module in files}
    for module, path in files.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                source = tuple(getattr(node, "module", "").split("."))
                for alias in node.names:
                    whole = tuple(filter(None, (*source, *alias.name.split("."))))
                    graph[module] |= {whole if whole in files else source} & {*files}
    return graph


def require_no_cycle(graph):
    """Among files, and at every depth among the packages that hold them."""
    for depth in range(2, max(map(len, graph)) + 1):
        coarse = defaultdict(set)
        for module, imported in graph.items():
            coarse[module[:depth]] |= {each[:depth] for each in imported} - {module[:depth]}
        graphlib.TopologicalSorter(coarse).prepare()


def test_no_import_cycle_joins_files_or_packages():
    require_no_cycle(imports_under(ROOT))


@pytest.mark.parametrize(
    "sources",
    [
        {"a/x.py": "from marketmix.a import y", "a/y.py": "def f():\n import marketmix.a.x"},
        {
            "a/x.py": "from marketmix.b.x import f",
            "a/y.py": "",
            "b/x.py": "",
            "b/y.py": "if TYPE_CHECKING:\n from marketmix.a.y import g",
        },
    ],
    ids=["between files", "between packages"],
)
def test_a_planted_cycle_is_rejected(sources, tmp_path):
    for name, text in sources.items():
        path = tmp_path / "marketmix" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    with pytest.raises(graphlib.CycleError):
        require_no_cycle(imports_under(tmp_path))


def test_no_package_imports_from_a_layer_above_it():
    table = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("\n\n")[2]
    rows = [re.findall(r"`(\w+)`", row.split("|")[2]) for row in table.splitlines()[2:]]
    depth = {package: layer for layer, row in enumerate(rows) for package in row}
    assert {path.parent.name for path in ROOT.glob("marketmix/*/__init__.py")} == set(depth)
    upward = [
        (module, imported)
        for module, imports in imports_under(ROOT).items()
        for imported in imports
        if {*module[1:2], *imported[1:2]} <= set(depth) and imported[1:]
        if depth[imported[1]] < depth[module[1]]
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
