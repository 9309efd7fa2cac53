"""Builds a plugin from its spec, such as `gaa(entropy=tsallis(alpha=0.5))`. Nothing is run."""

import ast
import inspect
import reprlib
import warnings
from itertools import accumulate
from types import NoneType
from typing import Any

import attrs

from marketmix._contracts.entropy import Entropy
from marketmix._contracts.plugin import Plugin, parameters
from marketmix._errors import MarketmixError, unknown
from marketmix._plugins.annotations import admitted_types
from marketmix._plugins.registry import FAMILIES, REGISTRY

LONGEST_SPEC = 250_000
DEEPEST_SPEC = 16

_CONSTANTS = {"true": True, "false": False, "none": None}
_NESTING = {"(": 1, "[": 1, ")": -1, "]": -1}
# For each annotation that is checked: the literals that it admits, and what they are called.
_ADMITTED: dict[type, tuple[tuple[type, ...], str]] = {
    float: ((float, int), "a number"),
    int: ((int,), "a whole number"),
    bool: ((bool,), "True or False"),
    str: ((str,), "a word"),
    NoneType: ((NoneType,), "None"),
}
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
    wanted = f" for the {families[0]}" if len(families) < len(FAMILIES) else ""
    raise MarketmixError(f"Expected a spec or a plugin{wanted}, not {reprlib.repr(spec)}.")


def meanings(spec: object) -> list[Plugin]:
    """Every plugin that a spec stands for, whatever its family.

    >>> [plugin.family for plugin in meanings("spherical")]
    ['entropy', 'loss']
    """
    if not isinstance(spec, str):
        return [resolve(spec, *FAMILIES)]
    call, name = _as_call(_parse(spec))
    REGISTRY.get(name, *FAMILIES)
    found, errors = [], []
    for family in (family for family in FAMILIES if name in REGISTRY.spellings(family)):
        try:
            found.append(_build(call, (family,)))
        except MarketmixError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return found


def as_entropy(spec: str | Entropy) -> Entropy:
    """An attrs converter for a plugin's `entropy` parameter."""
    entropy: Entropy = resolve(spec, "entropy")
    return entropy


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


def _as_call(node: ast.expr) -> tuple[ast.Call, str]:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    if not isinstance(call.func, ast.Name):
        raise MarketmixError(f"A spec must start with a name. {_EXAMPLE}")
    return call, call.func.id


def _build(node: ast.expr, families: tuple[str, ...]) -> Plugin:
    call, name = _as_call(node)
    plugin = REGISTRY.get(name, *families)
    fields = {field.alias: field for field in parameters(plugin)}
    if len(call.args) > len(fields):
        raise MarketmixError(
            f"{plugin.name} has too many arguments. Its parameters: {', '.join(fields) or 'none'}."
        )
    given = dict(zip(fields, call.args, strict=False))
    for keyword in call.keywords:
        if keyword.arg not in fields:
            if not fields and keyword.arg in inspect.get_annotations(plugin):
                raise MarketmixError(
                    f"{name}: to make {keyword.arg} a parameter, put @attrs.frozen on its class."
                )
            raise unknown(f"{plugin.name} parameter", keyword.arg, fields)
        if keyword.arg in given:
            raise MarketmixError(f"{plugin.name}: {keyword.arg} is given twice.")
        given[keyword.arg] = keyword.value
    return _construct(
        plugin, {name: _argument(plugin, fields[name], value) for name, value in given.items()}
    )


def _argument(plugin: type[Plugin], field: "attrs.Attribute[Any]", node: ast.expr) -> Any:
    """One parameter's value, checked against its annotation."""
    kinds = admitted_types(plugin, field)
    families = tuple(kind.family for kind in kinds if hasattr(kind, "family"))
    is_word = isinstance(node, ast.Name) and node.id.lower() not in _CONSTANTS
    if families and (is_word or isinstance(node, ast.Call)):
        return _build(node, families)
    place = f"{plugin.name}: {field.alias}"
    value = _literal(node, place)
    if value is None and field.default is None:
        return None
    if families and isinstance(value, str):
        return resolve(value, *families)
    admitted = [_ADMITTED[kind] for kind in kinds if isinstance(kind, type) and kind in _ADMITTED]
    is_checked = len(admitted) + len(families) == len(kinds)
    if is_checked and not any(type(value) in types for types, _ in admitted):
        needed = [f"a spec for the {family}" for family in families]
        needed += [word for _, word in admitted]
        raise MarketmixError(f"{place} must be {' or '.join(needed)}, not {reprlib.repr(value)}.")
    return value


def _literal(node: ast.expr, place: str) -> Any:
    match node:
        case ast.Name(id=word):
            return _CONSTANTS.get(word.lower(), word)
        case ast.Constant(value=str() | bool() | None as value):
            return value
        case ast.Constant(value=int() | float() as value) if value < 1e308:
            return value
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant(value=value) as size) if (
            type(value) in (int, float)
        ):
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
    except Exception as error:  # whatever the plugin's own validation raises
        raise MarketmixError(f"{plugin.name}: {error.args[0] if error.args else error}") from error
