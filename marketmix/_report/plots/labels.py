"""Users' labels as short plain text, in which those of one plot can be told apart."""

import itertools
from collections import Counter
from collections.abc import Iterable

from marketmix._report.text import printable

LONGEST_SPEC = 48  # one line of a legend in a report for a phone
_LONGEST_NAME = 30
_BEFORE, _AFTER = 10, 6  # letters kept around a difference: enough for `alpha=0.125`
_MOST_GROWTH = 1.5  # times the usual length, for a label that would look like another


def name(label: object, longest: int = _LONGEST_NAME) -> str:
    r"""A label of modest length, with whatever the fonts cannot draw spelt out.

    >>> name("a\tb"), name("abcdefghijklmnop", 9)
    ('a\\tb', 'abcd…mnop')
    """
    return _shortened(_drawable(_shortened(str(label), longest)), longest)


def names(labels: Iterable[object], longest: int = _LONGEST_NAME) -> list[str]:
    """Each label's `name`, keeping where it first differs from each other. Equal ones are numbered.

    >>> names([f"the forecasts that were made by team {x} in the year before last" for x in "AB"])
    ['the for…e by team A in t…re last', 'the for…e by team B in t…re last']
    >>> names([1, "1", 2])
    ['1 #1', '1 #2', '2']
    """
    texts = [str(label) for label in labels]
    shown, whole = [name(text, longest) for text in texts], list(map(_drawable, texts))
    for at, text in enumerate(whole):
        cut = range((longest - 1) // 2, len(text) - (longest - 1) // 2)
        places = {_first_difference(text, other) for other in whole if other != text}
        if len(text) > longest and (lost := places.intersection(cut)):
            shown[at] = _keeping(text, lost, longest)
    counts = Counter(shown)
    return [f"{each} #{nth}" if counts[each] > 1 else each for nth, each in enumerate(shown, 1)]


def _first_difference(text: str, other: str) -> int:
    return next((at for at, letter in enumerate(text) if letter != other[at : at + 1]), len(text))


def _keeping(text: str, places: set[int], longest: int) -> str:
    """The text's ends, and what stands around these places."""
    most, end = int(_MOST_GROWTH * longest), longest // 4
    if len(text) <= most:
        return text
    kept = {*range(end), *range(len(text) - end, len(text))}
    kept.update(*(range(place - _BEFORE, place + _AFTER) for place in places))
    parts = itertools.groupby(range(len(text)), kept.__contains__)
    cut = "".join("".join(text[at] for at in part) if is_kept else "…" for is_kept, part in parts)
    return _shortened(cut, 2 * longest)


def _drawable(text: str) -> str:
    from matplotlib.font_manager import FontProperties, findfont, get_font

    families = FontProperties().get_family()
    fonts = [get_font(findfont(FontProperties(family=[family]))) for family in families]
    return "".join(
        letter if any(font.get_char_index(ord(letter)) for font in fonts) else ascii(letter)[1:-1]
        for letter in printable(text)
    )


def _shortened(text: str, longest: int) -> str:
    # Both ends stay, because long names often differ only in how they end.
    kept = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[:kept]}…{text[-kept:]}"
