"""Numbers and users' labels as text."""

import math
import unicodedata
from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """A count with its noun.

    >>> counted(1, "round"), counted(1200, "expert")
    ('1 round', '1,200 experts')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[object]) -> str:
    """Names joined as in a sentence.

    >>> listed(["aa", "bayes", "gaa"])
    'aa, bayes and gaa'
    """
    *most, last = map(str, names)
    return f"{', '.join(most)} and {last}" if most else last


def figure(number: float | None, digits: int = 4) -> str:
    """A number for a table: `digits` decimals, fewer as it grows, and a dash if there is none.

    >>> figure(0.57264), figure(5775.8468), figure(4285485.9), figure(2e-9), figure(None)
    ('0.5726', '5,775.85', '4,285,486', '2.000e-09', '-')
    """
    if number is None or math.isnan(number):
        return "-"
    size = abs(number)
    if size and not 10.0 ** (1 - digits) <= size < 1e10:
        return f"{number:.{max(digits - 1, 0)}e}"
    whole = len(str(int(size)))
    return f"{number + 0.0:,.{max(min(digits, digits + 2 - whole), 0)}f}"


def printable(text: str) -> str:
    """Text with its control characters spelt out, so that a label cannot drive a terminal."""
    return "".join(ascii(letter)[1:-1] if _is_control(letter) else letter for letter in text)


def _is_control(letter: str) -> bool:
    reorders = unicodedata.bidirectional(letter) in ("LRO", "RLO", "LRE", "RLE", "LRI", "RLI")
    return reorders or unicodedata.category(letter) in ("Cc", "Cs")
