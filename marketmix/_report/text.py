"""Numbers and users' labels as text."""

import locale
import math
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence

_LONGEST = 1e10  # a number with more digits than this is written with an exponent
# ASCII for the symbols that marketmix's own sentences and tables use.
_SYMBOLS = str.maketrans(
    {"×": "x", "±": "+/-", "−": "-", "≤": "<=", "≥": ">=", "⟨": "<", "⟩": ">", "∇": "grad "}
)
_GREEK_NAMES = {
    "Φ": "Phi",
    "Σ": "sum",
    "α": "alpha",
    "η": "eta",
    "θ": "theta",
    "μ": "mu",
    "ℓ": "loss",
}
# A letter that stands alone is a symbol. One within a word is part of a label.
_GREEK_SYMBOL = re.compile(rf"\b[{''.join(_GREEK_NAMES)}](?=\b|_)")


def counted(count: int, noun: str) -> str:
    """A count with its noun.

    >>> counted(1, "round"), counted(1200, "expert"), counted(2, "series")
    ('1 round', '1,200 experts', '2 series')
    """
    return f"{count:,} {noun}{'' if count == 1 or noun == 'series' else 's'}"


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
    if size and not 10.0 ** (1 - digits) <= size < _LONGEST:
        return f"{number:.{max(digits - 1, 0)}e}"
    return f"{number + 0.0:,.{_decimals(size, digits)}f}"


def figures(
    numbers: Sequence[float | None], digits: int = 4, may_vanish: bool = False
) -> list[str]:
    """A column of numbers in one format, which keeps two digits of the smallest.

    With `may_vanish`, as for differences, those far below the rest may round to 0.

    >>> figures([999.5, 1200.25, None]), figures([2e-9, 0.5])
    (['999.50', '1,200.25', '-'], ['2.000e-09', '5.000e-01'])
    >>> figures([2e-9, 0.5, -12], may_vanish=True)
    ['0.0000', '0.5000', '-12.0000']
    """
    sizes = sorted(abs(each) for each in numbers if each and math.isfinite(each)) or [1.0]
    least = sizes[len(sizes) // 2] if may_vanish else sizes[0]
    decimals = max(_decimals(sizes[-1], digits), 1 - math.floor(math.log10(least)))
    is_plain = decimals <= digits and sizes[-1] * 10**decimals < _LONGEST
    form = f"z,.{decimals}f" if is_plain else f"z.{digits - 1}e"
    return ["-" if each is None or math.isnan(each) else format(each, form) for each in numbers]


def changes(ratios: Sequence[float], decimals: int = 2) -> list[str]:
    """A column of ratios as percentage changes, or all as multiples if one is over tenfold.

    >>> changes([0.95, 1.1, math.nan]), changes([0.95, 30])
    (['-5.00%', '+10.00%', ''], ['0.950×', '30.000×'])
    """
    if all(abs(each) <= 10 for each in ratios if math.isfinite(each)):
        cells = [f"{each - 1:+z.{decimals}%}" for each in ratios]
    else:
        cells = [f"{each}×" for each in figures(ratios, 3, may_vanish=True)]
    return [cell if math.isfinite(each) else "" for each, cell in zip(ratios, cells, strict=True)]


def _decimals(size: float, digits: int) -> int:
    return max(min(digits, digits + 2 - len(str(int(size)))), 0)


def label_text(label: object) -> str:
    """A unit or a horizon as people write it.

    >>> label_text(3.0), label_text(("north", "v1.0")), label_text(None)
    ('3', 'north / v1.0', '(none)')
    """
    if isinstance(label, tuple):
        return " / ".join(map(label_text, label))
    if isinstance(label, float):
        return str(label).removesuffix(".0")
    return "(none)" if label is None else str(label)


def printable(text: str) -> str:
    """Text with its control characters spelt out, so that a label cannot drive a terminal."""
    return "".join(ascii(letter)[1:-1] if _is_control(letter) else letter for letter in text)


def portable(text: str) -> str:
    """Text with mathematical symbols in ASCII, and with escapes for what could not be printed.

    `str` is not told which file it is for. So a label keeps the characters that both standard
    output and a file opened with the default encoding can hold.

    >>> portable("Φ(μ) is 3× ±1")
    'Phi(mu) is 3x +/-1'
    """
    if text.isascii():
        return text
    text = _GREEK_SYMBOL.sub(lambda match: _GREEK_NAMES[match[0]], text).translate(_SYMBOLS)
    stdout_encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for encoding in (stdout_encoding, locale.getpreferredencoding(do_setlocale=False)):
        text = text.encode(encoding, "backslashreplace").decode(encoding)
    return text


def _is_control(letter: str) -> bool:
    reorders = unicodedata.bidirectional(letter) in ("LRO", "RLO", "LRE", "RLE", "LRI", "RLI")
    return reorders or unicodedata.category(letter) in ("Cc", "Cs")
