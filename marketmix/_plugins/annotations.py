"""The types that a plugin's parameter admits, whether its annotation is an object or text.

`typing.get_type_hints` gives up on a whole class if one name is missing, as a name is when it was
imported under `TYPE_CHECKING` or inside a function. So text is read here, one name at a time.
"""

import ast
import builtins
import inspect
import sys
import typing
from collections import ChainMap
from collections.abc import Iterator, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, ForwardRef, Optional, Union, get_args, get_origin

import attrs

import marketmix
from marketmix._contracts.plugin import Plugin

_UNRESOLVED = object()


def admitted_types(plugin: type[Plugin], field: "attrs.Attribute[Any]") -> list[Any]:
    """The alternatives of a parameter's annotation, with `Any` for one that cannot be resolved.

    If the default is a plugin, an unresolved alternative is taken to be a plugin of that family.
    """
    fallback = type(field.default) if isinstance(field.default, Plugin) else Any
    annotation = Any if field.type is None else field.type
    alternatives = _alternatives(annotation, _namespace(plugin, field.name))
    try:
        return [fallback if each is _UNRESOLVED else each for each in alternatives]
    except RecursionError:  # an alias that names itself
        return [fallback]


def _namespace(plugin: type, field: str) -> Mapping[str, Any]:
    """The globals of the class that declares a field, and then those of the other bases."""
    bases = sorted(plugin.__mro__, key=lambda base: field not in inspect.get_annotations(base))
    modules = [sys.modules[base.__module__] for base in bases if base.__module__ in sys.modules]
    return ChainMap(*map(vars, modules), vars(builtins))


def _alternatives(annotation: Any, namespace: Mapping[str, Any]) -> Iterator[Any]:
    if isinstance(annotation, ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        try:
            node = ast.parse(annotation.strip(), mode="eval").body
        except (SyntaxError, ValueError):
            yield _UNRESOLVED
        else:
            yield from _written_alternatives(node, namespace)
    elif get_origin(annotation) in (Union, UnionType):
        for argument in get_args(annotation):
            yield from _alternatives(argument, namespace)
    elif get_origin(annotation) is Annotated:
        yield from _alternatives(get_args(annotation)[0], namespace)
    else:
        yield NoneType if annotation is None else annotation


def _written_alternatives(node: ast.expr, namespace: Mapping[str, Any]) -> Iterator[Any]:
    match node:
        case ast.Constant(value=value):
            yield from _alternatives(value, namespace)
        case ast.BinOp(left, ast.BitOr(), right):
            yield from _written_alternatives(left, namespace)
            yield from _written_alternatives(right, namespace)
        case ast.Subscript(value=generic, slice=inside):
            form = _look_up(generic, namespace)
            arguments = inside.elts if isinstance(inside, ast.Tuple) else [inside]
            if form is Union or form is Optional:
                for argument in arguments:
                    yield from _written_alternatives(argument, namespace)
                if form is Optional:
                    yield NoneType
            elif form is Annotated:
                yield from _written_alternatives(arguments[0], namespace)
            else:
                yield Any  # a container, whose items are not checked
        case _:
            yield from _alternatives(_look_up(node, namespace), namespace)


def _look_up(node: ast.expr, namespace: Mapping[str, Any]) -> Any:
    """What a name stands for, with or without dots."""
    match node:
        case ast.Name(id=name):
            return namespace[name] if name in namespace else _out_of_scope(name)
        case ast.Attribute(value=owner, attr=name):
            found = getattr(_look_up(owner, namespace), name, _UNRESOLVED)
            return _out_of_scope(name) if found is _UNRESOLVED else found
    return _UNRESOLVED


def _out_of_scope(name: str) -> Any:
    """What a name that the module lacks must mean: part of `typing` or marketmix, or a plugin."""
    if name in ("Annotated", "Optional", "Union"):
        return getattr(typing, name)
    if name in dir(marketmix):  # such as `Trader`, whose module may not have been imported yet
        return getattr(marketmix, name)
    classes = [each for each in _subclasses(Plugin) if each.__name__ == name]
    # Two families may share a name, as the entropy and the loss `Spherical` do.
    families = {getattr(each, "family", None) for each in classes}
    return classes[0] if len(families) == 1 else _UNRESOLVED


def _subclasses(base: type[Plugin]) -> Iterator[type[Plugin]]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
