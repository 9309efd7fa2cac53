"""Writes docs/api/ from the docstrings: `uv run python docs/api_reference.py`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, get_args

import marketmix
from marketmix._analysis.mixability import Pairing
from marketmix._contracts.python_rule import Feedback, PythonRound

FOLDER = Path(__file__).parent / "api"
COMMAND = "uv run python docs/api_reference.py"
RETURNED = "Returned objects"
_INTRODUCTION = f"""\
`{COMMAND}` writes these pages from the docstrings, whose
examples run as tests. An example takes for granted `math`, NumPy as `np`, and the marketmix names
that it uses."""
# Users are handed these too, though no public function is annotated as returning one.
_HANDED_OVER = (Feedback, Pairing, PythonRound)
_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\S.*)\n((?: +.*\n?)+)", re.MULTILINE)


def is_ours(thing: Any) -> bool:
    """Whether marketmix defines this class or function."""
    return getattr(thing, "__module__", "").split(".")[0] == "marketmix"


def members(owner: Any) -> dict[str, Any]:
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


def parameters(thing: Any) -> list[inspect.Parameter]:
    """What a caller passes to a class, function or method."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception | float)):
        return []
    is_built_by_init = inspect.isclass(thing) and inspect.isfunction(thing.__init__)
    signature = inspect.signature(thing.__init__ if is_built_by_init else thing)
    return [each for name, each in signature.parameters.items() if not re.match("self$|_", name)]


def sections(thing: Any) -> dict[str, str]:
    """A docstring's sections by heading. The text before the first has the heading ""."""
    text = (thing.__doc__ if inspect.isclass(thing) else inspect.getdoc(thing)) or ""
    parts = ["", *_HEADING.split(inspect.cleandoc(text))]
    return {heading: body.rstrip() for heading, body in zip(parts[::2], parts[1::2], strict=True)}


def entries(section: str) -> Iterator[tuple[list[str], str]]:
    """The names and the description of each entry under Parameters or Attributes."""
    for names, description in _ENTRY.findall(section):
        yield names.split(", "), " ".join(description.split())


@cache
def public() -> dict[str, dict[str, Any]]:
    """What each public module exports, by name, and the other classes that users are handed."""
    modules = [marketmix, *filter(inspect.ismodule, _exports(marketmix).values())]
    pages = {
        module.__name__: {
            name: thing for name, thing in _exports(module).items() if not inspect.ismodule(thing)
        }
        for module in modules
    }
    exported = [thing for page in pages.values() for thing in page.values()]
    found = [*exported, *_HANDED_OVER]
    for thing in filter(is_ours, found):  # the list grows as classes are found
        for each in [thing, *members(thing).values()]:
            function = getattr(each, "fget", getattr(each, "func", each))
            for kind in _classes_in(getattr(function, "__annotations__", {}).get("return")):
                found += [kind] * (kind not in found)
    pages[RETURNED] = dict(sorted({each.__name__: each for each in found[len(exported) :]}.items()))
    return pages


def _exports(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}


def _classes_in(annotation: Any) -> Iterator[type]:
    if inspect.isclass(annotation) and is_ours(annotation):
        yield annotation
    for inner in get_args(annotation):
        yield from _classes_in(inner)


def _signature(name: str, thing: Any) -> str:
    # Annotations are left out, since they print differently with each version of NumPy.
    bare = [each.replace(annotation=each.empty) for each in parameters(thing)]
    text = f"{name}{inspect.Signature(bare)}"
    return text if len(text) <= 88 else textwrap.fill(text, 88, subsequent_indent="    ")


def _markdown(thing: Any) -> Iterator[str]:
    for heading, body in sections(thing).items():
        if heading in ("Parameters", "Attributes"):
            rows = [
                "| `{}` | {} |".format("`, `".join(names), text.replace("|", r"\|"))
                for names, text in entries(body)
            ]
            yield "\n".join([f"| {heading.removesuffix('s')} | Meaning |", "|---|---|", *rows])
        else:
            yield from [f"**{heading}**"] * bool(heading)
            yield re.sub(r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", body, flags=re.MULTILINE)


def _describe(name: str, thing: Any, is_returned: bool) -> Iterator[str]:
    yield f"## {name}"
    if get_args(thing):
        kind = get_args(thing)[1]
        yield f"In a kernel, a contiguous {kind.ndim}-dimensional `{kind.dtype}` array."
        return
    if thing is marketmix.hookimpl:  # pluggy's object, which can have no docstring of ours
        yield "Marks a [hook](../plugin-reference.md#loading) that offers a package's plugins."
        return
    if not is_returned:
        yield f"```python\n{_signature(name, thing)}\n```"
    yield from _markdown(thing)
    exported = [
        each for title, page in public().items() if title != RETURNED for each in page.values()
    ]
    bases = [base for base in getattr(thing, "__mro__", ())[1:] if base in exported]
    if bases:
        yield f"It has the methods of `{bases[0].__name__}`."
    for label, member in members(thing).items():
        if not (bases and hasattr(bases[0], label)) or _is_redocumented(thing, label):
            yield f"### {name}.{label}"
            if callable(member):
                yield f"```python\n{_signature(label, member)}\n```"
            yield from _markdown(member)


def _is_redocumented(owner: type, name: str) -> bool:
    return name in vars(owner) and bool(vars(owner)[name].__doc__)


def pages() -> dict[str, str]:
    """The text of each page, by file name."""
    written, index = {}, ["# API reference", _INTRODUCTION]
    for title, things in public().items():
        file = "returned.md" if title == RETURNED else f"{title.rpartition('.')[2]}.md"
        parts = [f"# {title}", f"<!-- Do not edit: `{COMMAND}` writes this page. -->"]
        for name, thing in things.items():
            parts += _describe(name, thing, title == RETURNED)
        written[file] = "\n\n".join(parts) + "\n"
        links = [f"[`{name}`]({file}#{name.lower()})" for name in things]
        index += [f"## [{title}]({file})", ",\n".join(links)]
    return written | {"README.md": "\n\n".join(index) + "\n"}


if __name__ == "__main__":
    texts = pages()
    for page in FOLDER.glob("*.md"):
        page.unlink()
    for file, text in texts.items():
        (FOLDER / file).write_text(text, encoding="utf-8")
