"""Every public name has a docstring that teaches, and the API reference shows today's."""

import inspect

import api_reference as api
import attrs
import pytest

import marketmix as mm
from marketmix.kernels import Struct

PUBLIC = [
    pytest.param(thing, id=f"{title}.{name}")
    for title, things in api.public().items()
    for name, thing in things.items()
    if api.is_ours(thing)
]


def faults_of(thing):
    """What a docstring or a signature lacks. A class may describe a parameter as an attribute."""
    sections = api.sections(thing)
    listed = [sections.get(heading, "") for heading in ("Parameters", "Attributes")]
    described = {
        name.lstrip("*") for text in listed for names, _ in api.entries(text) for name in names
    }
    needed = [each.name for each in api.parameters(thing) if each.kind is not each.VAR_KEYWORD]
    if thing in api.public()[api.RETURNED].values():  # users read these, and never build them
        fields = attrs.fields_dict(thing) if attrs.has(thing) else getattr(thing, "_fields", ())
        needed = [name for name in fields if name[0] != "_"]
    faults = [f"does not describe {name}" for name in needed if name not in described]
    if not (inspect.isclass(thing) and issubclass(thing, Struct)):
        catch_alls = [each for each in api.parameters(thing) if each.kind is each.VAR_KEYWORD]
        faults += [f"hides its keywords in **{each.name}" for each in catch_alls]
    return faults if sections[""] else ["has no docstring"]


@pytest.mark.parametrize("thing", PUBLIC)
def test_a_public_name_is_documented(thing):
    faults = faults_of(thing)
    if ">>> " not in api.sections(thing).get("Examples", ""):
        faults.append("has no Examples section")
    for name, member in api.members(thing).items():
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


def test_the_api_reference_is_up_to_date():
    committed = {page.name: page.read_text(encoding="utf-8") for page in api.FOLDER.glob("*.md")}
    stale = sorted({name for name, _ in committed.items() ^ api.pages().items()})
    assert not stale, f"Run `{api.COMMAND}` and commit the result."
