"""What all plugins share: a name, frozen parameters and one spelling."""

import contextlib
import inspect
import math
from collections.abc import Callable
from functools import cache
from numbers import Integral, Real
from typing import Any, ClassVar

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._errors import MarketmixError


class Plugin:
    """A named, frozen attrs class. Its `repr` is its spec, such as `tsallis(alpha=0.5)`."""

    name: ClassVar[str]
    family: ClassVar[str]

    def __init_subclass__(cls) -> None:
        # An inherited name would pass a subclass off as its parent, in a saved file for one.
        if hasattr(cls, "family") and not vars(cls).keys() & {"name", "family"}:
            cls.name = cls.__name__.lower()
        cls.__attrs_init_subclass__()

    @classmethod
    def __attrs_init_subclass__(cls) -> None:
        cls.__repr__ = Plugin.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        stated = [
            f"{field.alias}={spell(value)}"
            for field in parameters(type(self))
            for value in [getattr(self, field.name, ...)]
            if not _goes_unsaid(value, field.default)
        ]
        return f"{self.name}({', '.join(stated)})" if stated else self.name


def _goes_unsaid(value: object, default: object) -> bool:
    """Finite numbers are always spelt out, so that a saved spec outlives a change of default."""
    if isinstance(value, float) and math.isinf(value):
        return value == default
    return isinstance(value, bool | None) and value is default


def is_built_in(plugin: Plugin) -> bool:
    """Whether it is one of marketmix's own, and so is any plugin among its parameters."""
    given = (getattr(plugin, field.name, None) for field in parameters(type(plugin)))
    return type(plugin).__module__.startswith("marketmix.") and all(
        is_built_in(each) for each in given if isinstance(each, Plugin)
    )


def parameters(plugin: type) -> "list[attrs.Attribute[Any]]":
    """The fields that a spec can set, in the constructor's order."""
    builder = next(base for base in plugin.__mro__ if "__init__" in vars(base))
    if builder is object:
        return []
    described: Any = builder if "__attrs_attrs__" in vars(builder) else _from_signature(builder)
    with contextlib.suppress(Exception):  # a quoted annotation may be any text at all
        attrs.resolve_types(described, getattr(inspect.getmodule(builder), "__dict__", None))
    fields = [field for field in attrs.fields(described) if field.init]
    return sorted(fields, key=lambda field: field.kw_only)


@cache
def _from_signature(plugin: type) -> type:
    """An attrs class with the parameters of a plain class or a dataclass."""
    fields = {
        name: attrs.field(
            default=attrs.NOTHING if each.default is each.empty else each.default,
            kw_only=each.kind is each.KEYWORD_ONLY,
        )
        for name, each in inspect.signature(plugin).parameters.items()
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }
    annotations = inspect.get_annotations(vars(plugin)["__init__"])
    body = {"__annotations__": {name: annotations.get(name, Any) for name in fields}}
    return attrs.make_class("Parameters", fields, class_body=body)


def spell(value: object) -> str:
    """A parameter's value as a spec writes it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(spell, value))}]"
    if isinstance(value, bool) or not isinstance(value, Real):
        return "..." if value is ... else repr(value)
    return str(int(value)) if isinstance(value, Integral) else repr(float(value)).removesuffix(".0")


def number(
    *,
    above: float = -math.inf,
    below: float = math.inf,
    at_least: float = -math.inf,
    at_most: float = math.inf,
) -> Callable[[Any, Any, Any], None]:
    """An attrs validator for a finite number in a range. None passes if it is the default."""
    limits = {"above": above, "at least": at_least, "below": below, "at most": at_most}
    needed = " and ".join(f"{word} {at:g}" for word, at in limits.items() if math.isfinite(at))

    def validate(plugin: Plugin, field: "attrs.Attribute[Any]", value: Any) -> None:
        if value is None and field.default is None:
            return
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not (is_number and above < value < below and at_least <= value <= at_most):
            raise MarketmixError(
                f"{plugin.name}: {field.alias} must be a finite number {needed}".rstrip()
                + f", not {value!r}."
            )

    return validate


class Estimate(float):
    """A constant that was found numerically, and so is not a proven one.

    It is a float in every other way. A bound that rests on one is labelled as an estimate.

    Examples
    --------
    >>> import marketmix as mm
    >>> rate = mm.entropies.Shannon().value_only().mixability(experts=2)
    >>> isinstance(rate, Estimate), round(rate, 2)
    (True, 1.0)
    """


def shaped(plugin: Plugin, method: str, result: Any, shape: tuple[int, ...]) -> Floats:
    """What a plugin's method returned, unless NumPy would broadcast it into something else."""
    if np.shape(result) != shape:
        raise MarketmixError(
            f"The {plugin.family} {plugin}: {method} returned shape {np.shape(result)}, where "
            f"{shape} was needed. Treat each row alone, working over the last axis."
        )
    return np.asarray(result, float)
