import dataclasses
import json
import math
import sys

import attrs
import numpy as np
import pytest

import marketmix as mm
from marketmix._plugins import REGISTRY, resolve

SOUND = """
import attrs, marketmix as mm

@attrs.frozen
class Cubic(mm.Entropy):
    name = "cubic"
    scale: float = 1.0
    def value(self, weights):
        return self.scale * (weights**3).sum(-1)
"""
OTHER = SOUND.replace("cubic", "other")


def hook(body, name="marketmix_entropies", arguments=""):
    return f"\n@mm.hookimpl\ndef {name}({arguments}):\n    {body}\n"


BROKEN = {
    "syntax": ("def (:", "SyntaxError"),
    "exception": ("\n1 / 0", "ZeroDivisionError: division by zero (broken.py, line 2)"),
    "missing import": ("import no_such_module", "No module named 'no_such_module'"),
    "exit": ("raise SystemExit(3)", "SystemExit: 3"),
    "base exception": ("raise GeneratorExit", "GeneratorExit"),
    "null byte": ("\0", "null bytes"),
    "empty": ("print('hello')", "no marketmix hook"),
    "hook name": (
        OTHER + hook("return [Cubic]", "marketmix_entropys"),
        "Did you mean 'marketmix_entropies'?",
    ),
    "hook argument": (OTHER + hook("return [Cubic]", arguments="register"), "register"),
    "hook raises": (OTHER + hook("raise KeyError('oops')"), "KeyError: 'oops'"),
    "hook returns nothing": (OTHER + hook("pass"), "must return a list of classes, not None"),
    "hook returns a class": (OTHER + hook("return Cubic"), "must return a list of classes"),
    "hook returns text": (OTHER + hook("return 'other'"), "must return a list of classes"),
    "hook returns an object": (OTHER + hook("return [Cubic()]"), "pass the class itself"),
    "hook returns a contract": (OTHER + hook("return [mm.Entropy]"), "not a plugin class"),
    "unspeakable name": (SOUND.replace("cubic", "my-cubic"), "cannot be written in a spec"),
    "keyword name": (SOUND.replace("cubic", "lambda"), "cannot be written in a spec"),
    "name in use": (SOUND.replace("cubic", "shannon"), "'shannon' is already in use (built in)"),
}


@pytest.fixture
def write(tmp_path):
    def run(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return run


@pytest.fixture
def install(tmp_path, write, monkeypatch):
    """Lays out a package as an installer would."""
    modules = []

    def run(package, text):
        module = package.replace("-", "_")
        write(f"{module}.py", text)
        (tmp_path / f"{module}-1.dist-info").mkdir()
        write(f"{module}-1.dist-info/METADATA", f"Name: {package}\nVersion: 1\n")
        write(f"{module}-1.dist-info/entry_points.txt", f"[marketmix]\nplugin = {module}\n")
        monkeypatch.syspath_prepend(tmp_path)
        modules.append(module)

    yield run
    for module in modules:
        sys.modules.pop(module, None)


def listing(cli, *words):
    result = cli("plugins", "--json", *words)
    assert result.exit_code == 0
    found = json.loads(result.stdout)
    return {each["name"]: each["source"] for each in found["entropies"]}, found["failures"]


@pytest.mark.parametrize("is_installed", [False, True], ids=["file", "package"])
@pytest.mark.parametrize(("text", "reason"), BROKEN.values(), ids=BROKEN)
def test_a_broken_plugin_is_shown_and_stops_nothing(
    cli, write, install, text, reason, is_installed
):
    install("sound", SOUND)
    if is_installed:
        install("broken", text)
    words = [] if is_installed else ["--plugin", write("broken.py", text)]
    sources, (failure,) = listing(cli, *words)
    assert "broken" in failure["source"]
    assert reason in failure["reason"]
    assert (sources["cubic"], sources["shannon"]) == ("sound", "built in")


NAMED, OFFER = b"Name: old\nVersion: 1\n", b"[marketmix]\nold = removed_module\n"
DAMAGED = {
    "no module": (NAMED, OFFER, "No module named 'removed_module'"),
    "no metadata": (None, OFFER, "it offers removed_module, but gives no package name"),
    "no name": (b"Version: 1\n", OFFER, "gives no package name"),
    "undecodable metadata": (b"\xff\xfe", OFFER, "UnicodeDecodeError"),
    "undecodable entry points": (NAMED, b"\xff\xfe", "UnicodeDecodeError"),
    "truncated entry points": (NAMED, b"[marketmix]\nold", "old-1.dist-info"),
    "no module's name": (NAMED, b"[marketmix]\nold = !\n", "must name a module, not '!'"),
    "no such attribute": (NAMED, b"[marketmix]\nold = json:absent\n", "absent"),
}


@pytest.mark.parametrize(("metadata", "points", "reason"), DAMAGED.values(), ids=DAMAGED)
def test_a_damaged_package_is_shown_and_stops_nothing(
    cli, install, tmp_path, metadata, points, reason
):
    install("sound", SOUND)
    folder = tmp_path / "old-1.dist-info"
    folder.mkdir()
    (folder / "entry_points.txt").write_bytes(points)
    if metadata:
        (folder / "METADATA").write_bytes(metadata)
    sources, (failure,) = listing(cli)
    assert (sources["cubic"], failure["source"]) == ("sound", "old")
    assert reason in failure["reason"]


@pytest.fixture
def old_copy(tmp_path):
    """The metadata folder of an earlier `sound`, in a folder that is not yet on the path."""
    folder = tmp_path / "other/sound-0.dist-info"
    folder.mkdir(parents=True)
    (folder / "entry_points.txt").write_bytes(OFFER)
    return folder


def test_a_half_removed_copy_does_not_hide_a_package(cli, install, old_copy, monkeypatch):
    install("sound", SOUND)
    monkeypatch.syspath_prepend(old_copy.parent)
    sources, failures = listing(cli)
    assert (sources["cubic"], len(failures)) == ("sound", 1)


def test_a_copy_later_on_the_path_is_passed_over(cli, install, old_copy, monkeypatch):
    (old_copy / "METADATA").write_text("Name: sound\n")
    monkeypatch.syspath_prepend(old_copy.parent)
    install("sound", SOUND)
    sources, failures = listing(cli)
    assert (sources["cubic"], failures) == ("sound", [])


def test_a_failure_is_in_the_printed_listing_and_a_warning_elsewhere(cli, write):
    file = write("broken.py", "1 / 0")
    assert "ZeroDivisionError" in cli("plugins", "--plugin", file).stdout
    result = cli("check", "average", "--plugin", file)
    assert result.exit_code == 0
    assert "ZeroDivisionError" in result.stderr


def test_one_bad_hook_or_class_does_not_stop_the_others_in_its_module(cli, write):
    text = SOUND + hook("return [3, Cubic]") + hook("1 / 0", "marketmix_losses")
    sources, failures = listing(cli, "--plugin", write("mixed.py", text))
    assert "cubic" in sources
    assert len(failures) == 2


def test_ctrl_c_during_an_import_is_heard(write):
    with pytest.raises(KeyboardInterrupt):
        REGISTRY.load_file(write("slow.py", "raise KeyboardInterrupt"))


def test_an_unknown_name_mentions_that_a_plugin_failed(install):
    install("broken", "1 / 0")
    with pytest.raises(mm.MarketmixError, match="A plugin failed to load"):
        mm.Market(2, "cubic")


def test_the_second_package_to_take_a_name_is_refused(cli, install):
    install("second", SOUND)
    install("first", SOUND)
    sources, (failure,) = listing(cli)
    assert (sources["cubic"], failure["source"]) == ("first", "second")
    assert "already in use (first)" in failure["reason"]


@pytest.mark.parametrize("is_package_first", [False, True])
def test_a_file_takes_a_name_from_a_package_in_either_order(cli, write, install, is_package_first):
    install("released", SOUND)
    if is_package_first:
        listing(cli)
    file = write("draft.py", SOUND)
    sources, (failure,) = listing(cli, "--plugin", file)
    assert (sources["cubic"], failure["source"]) == (str(file), "released")


@pytest.mark.parametrize(
    ("allowed", "loaded"),
    [("", set()), ("My_Sound", {"cubic"}), ("my-other, my-sound", {"cubic", "other"})],
)
def test_the_allow_list_keeps_other_packages_from_being_imported(
    cli, install, monkeypatch, allowed, loaded
):
    for package, text in {"my-sound": SOUND, "my-other": OTHER, "broken": "1 / 0"}.items():
        install(package, text)
    monkeypatch.setenv("MARKETMIX_PLUGINS", allowed)
    sources, failures = listing(cli)
    assert {name for name in sources if sources[name] != "built in"} == loaded
    assert failures == []


def test_a_file_is_read_afresh_after_a_quick_edit(write):
    for scale in (2, 3):
        text = SOUND.replace("1.0", f"{scale}.0").replace("@attrs", "@mm.register\n@attrs")
        assert REGISTRY.load_file(write("draft.py", text)) == []
        assert resolve("cubic", "entropy").scale == scale


def test_running_a_cell_again_replaces_its_class():
    for scale in (2, 3):
        cell = SOUND.replace("1.0", f"{scale}.0") + "mm.register(Cubic)"
        exec(cell, {"__name__": "__main__"})
        assert mm.Market(2, "cubic", 1).worst_case_loss == pytest.approx(0.75 * scale)


def test_registering_a_name_in_use_changes_nothing():
    class Shannon(mm.Entropy):
        pass

    with pytest.raises(mm.MarketmixError, match="already in use"):
        mm.register(Shannon)
    assert type(resolve("shannon", "entropy")) is mm.entropies.Shannon


class Power(mm.Entropy):
    def term(self, weights):
        return weights ** getattr(self, "exponent", 2)


class Plain(Power):
    def __init__(self, exponent: float = 2.0):
        self.exponent = exponent


@dataclasses.dataclass(frozen=True)
class Data(Power):
    exponent: float = 2.0


@pytest.mark.parametrize("kind", [Plain, Data])
def test_a_class_without_attrs_or_a_name_keeps_its_parameters_in_its_spec(kind):
    mm.register(kind)
    spec = f"{kind.__name__.lower()}(exponent=3)"
    assert repr(kind(3.0)) == spec
    assert mm.Market(2, spec, 1).worst_case_loss == pytest.approx(0.75)
    with pytest.raises(mm.MarketmixError, match="exponent must be a number"):
        resolve(spec.replace("3", "three"), "entropy")


def test_a_forgotten_decorator_is_pointed_out():
    @mm.register
    class Bare(Power):
        exponent: float = 2.0

    assert mm.Market(2, "bare", 1).worst_case_loss == pytest.approx(0.5)
    with pytest.raises(mm.MarketmixError, match=r"put @attrs\.frozen on its class"):
        resolve("bare(exponent=3)", "entropy")


def test_a_subclass_does_not_pass_for_its_parent():
    class Tweaked(mm.entropies.Tsallis):
        pass

    assert repr(Tweaked(0.3)) == "tweaked(alpha=0.3)"


def test_quoted_optional_and_infinite_parameters_round_trip():
    @mm.register
    @attrs.frozen
    class Nested(Power):
        inner: "mm.Entropy"
        cap: float = math.inf
        rate: "float | None" = None
        scales: object = attrs.field(default=(), converter=np.array, eq=False)

    spec = "nested(inner=tsallis(alpha=0.25), scales=[1, 2.5])"
    assert repr(resolve(spec, "entropy")) == spec
    with pytest.raises(mm.MarketmixError, match="rate must be a number or None"):
        resolve("nested(shannon, rate=fast)", "entropy")


def test_a_file_that_a_plugin_leaves_open_is_written_when_a_command_ends(
    python, tmp_path, monkeypatch
):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "mine.py").write_text(
        "class Logged:\n    log = open('log.txt', 'w')\nLogged.log.write('kept')"
    )
    for _ in ("compiling", "compiled"):
        python("-m", "marketmix", "compare", "--demo", "--rule=average", "--plugin=mine.py")
        assert (tmp_path / "log.txt").read_text() == "kept"
