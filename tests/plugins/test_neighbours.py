"""A plugin file imports the modules in its folder, and nothing else can tell."""

import importlib.util
import pickle
import sys

import cloudpickle
import pytest

from marketmix._plugins import REGISTRY, resolve

PLUGIN = """
import marketmix as mm
{imports}
class {name}(mm.Entropy):
    def found(self):
        {body}
"""


@pytest.fixture
def write(tmp_path):
    def run(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return run


@pytest.fixture
def found(write):
    """Loads a plugin file, and returns what its method does."""

    def run(imports, body, folder="mine"):
        text = PLUGIN.format(imports=imports, body=body, name=folder)
        assert REGISTRY.load_file(write(f"{folder}/entropy.py", text)) == []
        return resolve(folder, "entropy").found()

    return run


@pytest.mark.parametrize(
    ("imports", "body"),
    [
        ("from formulas import POWER", "return POWER"),
        ("import formulas", "return formulas.POWER"),
        ("from .formulas import *", "return POWER"),
        ("import parts.deep", "return parts.deep.POWER"),
        ("import parts.deep as deep", "return deep.POWER"),
        ("from bare import deep", "return deep.POWER"),
        ("", "from formulas import POWER; return POWER"),
    ],
)
def test_each_form_of_import_finds_a_neighbour(write, found, imports, body):
    write("mine/formulas.py", "POWER = 3")
    write("mine/parts/__init__.py", "")
    write("mine/parts/deep.py", "from formulas import POWER")
    write("mine/bare/deep.py", "from formulas import POWER")
    assert found(imports, body) == 3


def test_two_folders_keep_their_own_neighbours(write, found):
    for folder in ("first", "second"):
        write(f"{folder}/formulas.py", f"OWNER = {folder!r}")
        assert found("import formulas", "return formulas.OWNER", folder) == folder


def test_an_installed_module_keeps_its_name(write, found, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    write("mine/colorsys.py", "ONE_THIRD = 'mine'")
    imports = "import colorsys\nfrom . import colorsys as own"
    assert found(imports, "return colorsys.ONE_THIRD, own.ONE_THIRD") == (1 / 3, "mine")


def test_other_code_cannot_import_a_neighbour(write, found, monkeypatch, tmp_path):
    library = "try:\n    import formulas\nexcept ImportError:\n    formulas = None"
    monkeypatch.syspath_prepend(write("site/optional_user.py", library).parent)
    write("mine/formulas.py", "")
    path = list(sys.path)
    assert found("import formulas, optional_user", "return optional_user.formulas") is None
    del sys.modules["optional_user"]
    assert sys.path == path
    assert importlib.util.find_spec("formulas") is None
    assert not (tmp_path / "mine/__pycache__").exists()


def test_neighbours_that_import_each_other_are_pickled_whole(write, found):
    write("mine/first.py", "import second\nPOWER = 3")
    write("mine/second.py", "import first")
    module = found("import first", "return first")
    twin = pickle.loads(cloudpickle.dumps(module))
    assert twin is not module
    assert twin.second.first.POWER == 3


def test_a_broken_neighbour_is_named_and_can_be_mended(write, found):
    write("mine/formulas.py", "\nPOWER = 1 / 0")
    (failure,) = REGISTRY.load_file(write("mine/entropy.py", "import formulas"))
    assert "(formulas.py, line 2)" in failure.reason
    write("mine/formulas.py", "\nPOWER = 1 / 1")
    assert found("import formulas", "return formulas.POWER") == 1
