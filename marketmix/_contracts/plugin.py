"""What all plugins share: a name, frozen parameters and one spelling."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar

import attrs

from marketmix._errors import MarketmixError


class Plugin:
    """A named, frozen attrs class. Its `repr` is its spec, such as `tsallis(alpha=0.5)`."""

    name: ClassVar[str]
    family: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if not hasattr(cls, "name") and hasattr(cls, "family") and "family" not in vars(cls):
            cls.name = _ClassName()  # type: ignore[assignment]

    @classmethod
    def __attrs_init_subclass__(cls) -> None:
        cls.__repr__ = Plugin.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        # Numbers are always spelt out, so that a saved spec outlives a change of default.
        stated = [
            f"{field.alias}={spell(value)}"
            for field in parameters(type(self))
            for value in [getattr(self, field.name)]
            if not (isinstance(value, bool | None) and value is field.default)
        ]
        return f"{self.name}({', '.join(stated)})" if stated else self.name


class _ClassName:
    """A plugin that states no name goes by its class's, in lower case."""

    def __get__(self, instance: object, owner: type) -> str:
        return owner.__name__.lower()


def parameters(plugin: type) -> "list[attrs.Attribute[Any]]":
    """The fields that a spec can set, in the constructor's order."""
    fields = [field for field in attrs.fields(plugin) if field.init] if attrs.has(plugin) else []
    return sorted(fields, key=lambda field: field.kw_only)


def spell(value: object) -> str:
    """A parameter's value as a spec writes it."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(spell, value))}]"
    if isinstance(value, bool) or not isinstance(value, Real):
        return repr(value)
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
    """A constant that was found numerically, and so is not a proven one."""
