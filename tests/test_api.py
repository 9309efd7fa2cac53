"""Every public name has a docstring that teaches, and a place in the API reference."""

import inspect
import pkgutil
import re
from functools import cached_property
from pathlib import Path
from typing import get_args

import attrs
import pytest

import marketmix as mm
from marketmix._analysis.mixability import Pairing
from marketmix._contracts.python_rule import Feedback, PythonRound
from marketmix.kernels import Struct

PAGES = Path(__file__).parent.parent / "docs" / "api"
# Users are handed these too, though no public function is annotated as returning one.
HANDED_OVER = (Feedback, Pairing, PythonRound)
HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
ENTRY = re.compile(r"^(\S.*)\n +\S", re.MULTILINE)
DIRECTIVE = re.compile(r"^\.\. (\w+):: ([\w.]+)", re.MULTILINE)


def is_ours(thing):
    """Whether marketmix defines this class or function."""
    return getattr(thing, "__module__", "").split(".")[0] == "marketmix"


def members(owner):
    """A class's public methods and properties, with those that it inherits from marketmix."""
    kinds = (property, cached_property, classmethod, staticmethod)
    names = {
        name
        for base in filter(is_ours, getattr(owner, "__mro__", ()))
        for name, value in vars(base).items()
        if name[0] != "_" and (isinstance(value, kinds) or callable(value))
        if not inspect.isclass(value)
    }
    return {name: getattr(owner, name) for name in sorted(names)}


def parameters(thing):
    """What a caller passes to a class, function or method."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception | float)):
        return []
    is_built_by_init = inspect.isclass(thing) and inspect.isfunction(thing.__init__)
    signature = inspect.signature(thing.__init__ if is_built_by_init else thing)
    return [each for name, each in signature.parameters.items() if not re.match("self$|_", name)]


def sections(thing):
    """A docstring's sections by heading. The text before the first has the heading ""."""
    text = (thing.__doc__ if inspect.isclass(thing) else inspect.getdoc(thing)) or ""
    parts = ["", *HEADING.split(inspect.cleandoc(text))]
    return {heading: body.rstrip() for heading, body in zip(parts[::2], parts[1::2], strict=True)}


def exports(module):
    """What a module exports, by full name, with what the modules among those export."""
    found = {}
    for name in module.__all__:
        thing = getattr(module, name)
        found |= exports(thing) if inspect.ismodule(thing) else {f"{module.__name__}.{name}": thing}
    return found


def classes_in(annotation):
    if inspect.isclass(annotation) and is_ours(annotation):
        yield annotation
    for inner in get_args(annotation):
        yield from classes_in(inner)


def returned_classes(exported):
    """The classes that users are handed and that no module exports, by full name."""
    found = [*exported, *HANDED_OVER]
    for thing in filter(is_ours, found):  # the list grows as classes are found
        for each in [thing, *members(thing).values()]:
            function = getattr(each, "fget", getattr(each, "func", each))
            for kind in classes_in(getattr(function, "__annotations__", {}).get("return")):
                if kind not in found:
                    found.append(kind)
    return {f"{kind.__module__}.{kind.__name__}": kind for kind in found[len(exported) :]}


EXPORTED = exports(mm)
RETURNED = returned_classes(EXPORTED.values())
PUBLIC = [
    pytest.param(thing, id=name) for name, thing in (EXPORTED | RETURNED).items() if is_ours(thing)
]


def faults_of(thing):
    """What a docstring or a signature lacks. A class may describe a parameter as an attribute."""
    texts = sections(thing)
    listed = [texts.get(heading, "") for heading in ("Parameters", "Attributes")]
    entries = ENTRY.findall("\n".join(listed))
    described = {name.lstrip("*") for entry in entries for name in entry.split(", ")}
    needed = [each.name for each in parameters(thing) if each.kind is not each.VAR_KEYWORD]
    if thing in RETURNED.values():  # users read these, and never build them
        fields = attrs.fields_dict(thing) if attrs.has(thing) else getattr(thing, "_fields", ())
        needed = [name for name in fields if name[0] != "_"]
    faults = [f"does not describe {name}" for name in needed if name not in described]
    if not (inspect.isclass(thing) and issubclass(thing, Struct)):
        catch_alls = [each for each in parameters(thing) if each.kind is each.VAR_KEYWORD]
        faults += [f"hides its keywords in **{each.name}" for each in catch_alls]
    return faults if texts[""] else ["has no docstring"]


@pytest.mark.parametrize("thing", PUBLIC)
def test_a_public_name_is_documented(thing):
    faults = faults_of(thing)
    if ">>> " not in sections(thing).get("Examples", ""):
        faults.append("has no Examples section")
    for name, member in members(thing).items():
        faults += [f"{name} {fault}" for fault in faults_of(member)]
    assert not faults, "\n".join(faults)


def test_a_planted_fault_is_named():
    def vague(size, count, **options):
        """Does something.

        Parameters
        ----------
        size
            Not the count.
        """

    assert faults_of(vague) == ["does not describe count", "hides its keywords in **options"]


@pytest.mark.parametrize("function", [mm.simulate, mm.Scenario.replace])
def test_every_scenario_key_is_a_keyword(function):
    assert attrs.fields_dict(mm.Scenario).keys() <= inspect.signature(function).parameters.keys()


def names_on(page):
    """The full names that a page's directives document."""
    module = None
    for directive, name in DIRECTIVE.findall(page.read_text(encoding="utf-8")):
        if directive == "currentmodule":
            module = name
        elif directive == "automodule":
            module = name
            yield from exports(pkgutil.resolve_name(name))
        else:
            yield name if "." in name else f"{module}.{name}"


def test_the_api_pages_list_every_public_name_once_and_nothing_else():
    listed = [name for page in PAGES.glob("*.md") for name in names_on(page)]
    assert sorted(listed) == sorted(EXPORTED | RETURNED), "Correct the lists in docs/api."
