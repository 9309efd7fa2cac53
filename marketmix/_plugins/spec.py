"""Builds a plugin from its spec, such as `gaa(entropy=tsallis(alpha=0.5))`. Nothing is run."""

import ast
import reprlib
import warnings
from itertools import accumulate
from typing import Any

import attrs

from marketmix._contracts.plugin import Plugin, parameters
from marketmix._errors import MarketmixError, unknown
from marketmix._plugins.registry import REGISTRY

LONGEST_SPEC = 250_000
DEEPEST_SPEC = 16

_CONSTANTS = {"true": True, "false": False, "none": None}
_NESTING = {"(": 1, "[": 1, ")": -1, "]": -1}
_EXAMPLE = "Write a name, or name(parameter=value), as in gaa(entropy=tsallis(alpha=0.5))."


def resolve(spec: object, *families: str) -> Any:
    """The plugin that a spec, a plugin object or a plugin class stands for.

    >>> resolve("gaa(entropy=tsallis(0.9), greedy=true)", "rule")
    gaa(entropy=tsallis(alpha=0.9), greedy=True)
    """
    if isinstance(spec, type) and issubclass(spec, Plugin):
        spec = _construct(spec, {})
    if isinstance(spec, str):
        return _build(_parse(spec), families)
    if isinstance(spec, Plugin) and spec.family in families:
        return spec
    raise MarketmixError(
        f"Expected a spec or a plugin for the {families[0]}, not {reprlib.repr(spec)}."
    )


def _parse(spec: str) -> ast.expr:
    shown = reprlib.repr(spec) if len(spec) > 80 else repr(spec)
    if len(spec) > LONGEST_SPEC:
        raise MarketmixError(f"The spec {shown} is longer than {LONGEST_SPEC:,} characters.")
    if max(accumulate(_NESTING.get(letter, 0) for letter in spec), default=0) > DEEPEST_SPEC:
        raise MarketmixError(f"The spec {shown} is nested more than {DEEPEST_SPEC} deep.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(spec.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise MarketmixError(f"Cannot read the spec {shown}. {_EXAMPLE}") from None


def _build(node: ast.expr, families: tuple[str, ...]) -> Plugin:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    if not isinstance(call.func, ast.Name):
        raise MarketmixError(f"A {families[0]} spec must start with a name. {_EXAMPLE}")
    plugin = REGISTRY.get(call.func.id, *families)
    fields = {field.alias: field for field in parameters(plugin)}
    if len(call.args) > len(fields):
        raise MarketmixError(
            f"{plugin.name} has too many arguments. Its parameters: {', '.join(fields) or 'none'}."
        )
    given = dict(zip(fields, call.args, strict=False))
    for keyword in call.keywords:
        if keyword.arg not in fields:
            raise unknown(f"{plugin.name} parameter", keyword.arg, fields)
        if keyword.arg in given:
            raise MarketmixError(f"{plugin.name}: {keyword.arg} is given twice.")
        given[keyword.arg] = keyword.value
    return _construct(
        plugin, {name: _argument(plugin, fields[name], value) for name, value in given.items()}
    )


def _argument(plugin: type[Plugin], field: "attrs.Attribute[Any]", node: ast.expr) -> Any:
    """One parameter's value, checked against its annotation."""
    family = getattr(field.type, "family", None)
    if family and not isinstance(node, ast.Constant):
        return _build(node, (family,))
    place = f"{plugin.name}: {field.alias}"
    value = _literal(node, place)
    expected = getattr(field.type, "__name__", field.type)
    if expected in ("float", "int", "bool") and not (value is None and field.default is None):
        allowed = {"float": (float, int), "int": (int,), "bool": (bool,)}[expected]
        if type(value) not in allowed:
            word = {"float": "a number", "int": "a whole number", "bool": "True or False"}[expected]
            raise MarketmixError(f"{place} must be {word}, not {value!r}.")
    return resolve(value, family) if family else value


def _literal(node: ast.expr, place: str) -> Any:
    match node:
        case ast.Name(id=word):
            return _CONSTANTS.get(word.lower(), word)
        case ast.Constant(value=str() | bool() | None as value):
            return value
        case ast.Constant(value=int() | float() as value) if value < 1e308:
            return value
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant(int() | float()) as size):
            return _literal(size, place) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.List(items) | ast.Tuple(items):
            return tuple(_literal(item, place) for item in items)
    raise MarketmixError(f"{place} must be a finite number, a word, or a list of them.")


def _construct(plugin: type[Plugin], arguments: dict[str, Any]) -> Plugin:
    for field in parameters(plugin):
        if field.default is attrs.NOTHING and field.alias not in arguments:
            raise MarketmixError(
                f"{plugin.name} needs a value for {field.alias}: write "
                f"{plugin.name}({field.alias}=...)."
            )
    try:
        return plugin(**arguments)
    except MarketmixError:
        raise
    except (TypeError, ValueError) as error:
        raise MarketmixError(f"{plugin.name}: {error.args[0] if error.args else error}") from error
