"""A parameter is checked against its annotation, however the class and annotation are written."""

import sys
import textwrap
from types import ModuleType

import pytest

import marketmix as mm
from marketmix._plugins import resolve

FIELDS = """
class Scaled(mm.Entropy):
    inner: {annotation} = {default}
    steep: bool = False
    other: NoSuchType = 0
"""
CLASSES = {
    "attrs": "@attrs.frozen" + FIELDS,
    "dataclass": "@dataclasses.dataclass(frozen=True)" + FIELDS,
    "plain": """
class Scaled(mm.Entropy):
    def __init__(self, inner: {annotation} = {default}, steep: bool = False, other: NoSuchType = 0):
        self.inner, self.steep, self.other = inner, steep, other
""",
}
IMPORTS = """
import attrs, dataclasses, marketmix as mm
from typing import Annotated, Optional, Union
from marketmix.entropies import Tsallis
"""


@pytest.fixture
def run_module(monkeypatch):
    def run(name, text):
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
        exec("from __future__ import annotations\n" + text, vars(sys.modules[name]))

    return run


@pytest.fixture(params=["module", "function"])
def place(request):
    return request.param


@pytest.fixture(params=CLASSES)
def define(request, place, run_module):
    """Registers `scaled`, whose parameter `inner` has the given annotation."""

    def run(annotation, default="0"):
        body = CLASSES[request.param].format(annotation=annotation, default=default)
        text = f"{IMPORTS}{body}mm.register(Scaled)\n"
        if place == "function":
            text = f"def define():{textwrap.indent(text, '    ')}define()"
        run_module("postponed", text)

    return run


def inner(text):
    return resolve(f"scaled(inner={text})", "entropy").inner


@pytest.mark.parametrize(
    "annotation", ["mm.Entropy", "'mm.Entropy'", "Tsallis", "Annotated[mm.Entropy, []]"]
)
def test_a_nested_spec_is_built(define, annotation):
    define(annotation)
    assert inner("tsallis(0.25)") == inner("'tsallis(0.25)'") == mm.entropies.Tsallis(0.25)
    with pytest.raises(mm.MarketmixError, match="inner must be a spec for the entropy, not None"):
        inner("none")


@pytest.mark.parametrize(
    "annotation", ["mm.Entropy | None", "Optional['mm.Entropy']", "Union[None, mm.Entropy]"]
)
@pytest.mark.parametrize("default", ["None", "Tsallis()"])
def test_an_optional_plugin_may_be_none(define, annotation, default):
    define(annotation, default)
    assert (inner("quadratic"), inner("none")) == (mm.entropies.Quadratic(), None)


def test_a_union_admits_each_alternative_and_nothing_else(define):
    define("mm.Loss | float | None")
    assert (inner("brier"), inner("-2.5"), inner("none")) == (mm.losses.Brier(), -2.5, None)
    with pytest.raises(mm.MarketmixError, match="a spec for the loss or a number or None, not T"):
        inner("true")


@pytest.mark.parametrize("annotation", ["Missing", "mm.no.such", "'not Python!'", "int | Missing"])
def test_an_unresolved_annotation_leaves_only_its_own_parameter_unchecked(define, annotation):
    define(annotation)
    assert inner("word") == "word"
    with pytest.raises(mm.MarketmixError, match="steep must be True or False, not 'no'"):
        resolve("scaled(steep=no)", "entropy")


def test_an_unresolved_annotation_takes_its_family_from_the_default(define):
    define("Missing", "Tsallis()")
    assert inner("quadratic") == mm.entropies.Quadratic()


@pytest.mark.parametrize("decorator", ["@attrs.frozen", "@dataclasses.dataclass(frozen=True)"])
def test_an_inherited_annotation_is_read_in_its_own_module(run_module, decorator):
    base = f"Rate = float | None\n{decorator}\nclass Base(mm.Entropy):\n    inner: Rate = 1.0"
    run_module("base", IMPORTS + base)
    child = f"import base\n@mm.register\n{decorator}\nclass Scaled(base.Base):\n    size: int = 1"
    run_module("child", IMPORTS + child)
    with pytest.raises(mm.MarketmixError, match="inner must be a number or None"):
        inner("fast")
