"""The names that users give to experts, outcomes and rounds."""

import datetime
import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from marketmix._arrays import Array, Integers
from marketmix._errors import MarketmixError

MOST_LABELS = 10_000_000

Labels = Iterable[Hashable]


def plain_label(label: Any) -> Any:
    """A NumPy scalar as the Python value that it holds; any other label as it is."""
    return label.item() if isinstance(label, np.generic) else label


def labels(what: str, given: int | Iterable[Hashable]) -> tuple[Hashable, ...]:
    """Distinct labels from a list of them, or 0, 1, ... from a count."""
    if isinstance(given, Integral) and not isinstance(given, bool):
        if not 0 < int(given) <= MOST_LABELS:
            raise MarketmixError(f"The number of {what} must be 1 to {MOST_LABELS:,}, not {given}.")
        return tuple(range(given))
    if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
        raise MarketmixError(f"Give the {what} as a list of names or a count, not {given!r}.")
    names = tuple(map(plain_label, given))
    if not names or not all(isinstance(name, Hashable) for name in names):
        raise MarketmixError(f"Give the {what} as a list of one or more names.")
    if len(set(names)) < len(names):
        raise MarketmixError(f"{Counter(names).most_common(1)[0][0]!r} is listed twice in {what}.")
    return names


def is_blank(label: Any) -> bool:
    """Whether a cell says nothing."""
    # pandas' NA cannot be compared with itself, so it is known by its text.
    return label is None or str(label) in ("", "<NA>") or bool(label != label)


def numbered(column: Array, known: Labels = ()) -> tuple[Integers, tuple[Hashable, ...]]:
    """Each cell's position in a list of labels that begins with `known`. A blank is None."""
    cells = column.tolist()
    if column.dtype.kind == "f":  # one NaN does not equal another
        cells = np.where(np.isnan(column), None, column).tolist()  # type: ignore[call-overload]
    positions = {label: at for at, label in enumerate(known)}
    found = {
        cell: positions.setdefault(None if is_blank(cell) else cell, len(positions))
        for cell in dict.fromkeys(cells)
    }
    return np.fromiter(map(found.__getitem__, cells), np.int64, len(cells)), tuple(positions)


def natural_key(label: Hashable) -> tuple[str, str]:
    """A sort key that orders labels as people would.

    >>> sorted(["m10", "M9", "a"], key=natural_key)
    ['a', 'M9', 'm10']
    """
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(label).casefold()), str(label)


def horizon_key(label: Any) -> tuple[int, Any]:
    """Numbers by size, even as text, then other labels as people sort them, then a blank."""
    if isinstance(label, Real) or (isinstance(label, str) and label.removeprefix("-").isdecimal()):
        return 0, float(label)
    return (2, 0) if label is None else (1, natural_key(label))


def pack_label(label: Any) -> Any:
    """A name or key as JSON that reads back equal."""
    if isinstance(label, np.datetime64):
        return {"datetime64": str(label)}
    label = plain_label(label)
    if isinstance(label, tuple):
        return [pack_label(part) for part in label]
    if isinstance(label, datetime.date):
        return {"datetime" if isinstance(label, datetime.datetime) else "date": label.isoformat()}
    if isinstance(label, str | int | None) or (isinstance(label, float) and math.isfinite(label)):
        return label
    raise MarketmixError(
        f"Cannot save the label {label!r}: use text, finite numbers, dates or tuples of them."
    )


def pack_labels(names: Sequence[Any]) -> list[Any]:
    """`pack_label` of each."""
    return list(names if _are_plain(names) else map(pack_label, names))


def unpack_labels(packed: Sequence[Any]) -> list[Hashable]:
    """`unpack_label` of each."""
    return list(packed if _are_plain(packed) else map(unpack_label, packed))


def _are_plain(names: Sequence[Any]) -> bool:
    return set(map(type, names)) <= {str, int, type(None)}


def unpack_label(packed: Any) -> Hashable:
    """The inverse of `pack_label`."""
    if isinstance(packed, list):
        return tuple(map(unpack_label, packed))
    if isinstance(packed, dict):
        ((kind, text),) = packed.items()
        if kind == "datetime64":
            return np.datetime64(str(text))
        return {"date": datetime.date, "datetime": datetime.datetime}[kind].fromisoformat(text)
    label: Hashable = packed
    return label
