"""Quantiles in columns: `A-lo-80`, `a_q10`, `a_0.1`, or just `0.1` in a row for each model."""

import re
from collections import Counter
from collections.abc import Sequence

from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import holds_numbers
from marketmix._io.cells.table import Table
from marketmix._io.tables.headings import GAP
from marketmix._io.tables.long import LEVEL_DECIMALS

Levels = dict[float, str]  # one model's column for each level

_NUMBER = r"\d*[.,]?\d+"
_LEVEL = (
    rf"(?P<side>lo|hi|low|high|lower|upper){GAP}?(?P<coverage>{_NUMBER})%?"
    rf"|(?:q|ql|p|quantile|percentile)[ _:=-]?(?P<marked>{_NUMBER})"
    rf"|(?P<percent>{_NUMBER}) ?%|(?P<level>0[.,]\d+)|(?P<middle>median)"
)
_SPELLINGS = (rf"(?:(?P<expert>.+?){GAP}+)??(?:{_LEVEL})", rf"(?:{_LEVEL})[ _:/|-]+(?P<expert>.+)")


def levels_by_model(table: Table, names: Sequence[str]) -> dict[str, Levels]:
    """The columns among these that are named as quantiles. A model that is not named is ""."""
    schema = table.options
    if schema.quantile == () or schema.kind in ("probabilities", "samples") or schema.odds:
        return {}
    try:
        spellings = [re.compile(each, re.I) for each in (schema.level_pattern, *_SPELLINGS) if each]
    except re.error as error:
        raise MarketmixError(f"level_pattern is not a regular expression: {error}.") from None
    marked, bare, middles = dict[str, Levels](), dict[str, Levels](), dict[str, str]()
    # A model is spelt as its point forecast is, or else as its first column has it.
    headings, spelt = set(names), {name.casefold(): name for name in names}
    for name in names:
        if not (match := next(filter(None, (each.fullmatch(name) for each in spellings)), None)):
            continue
        parts = {part: text for part, text in match.groupdict().items() if text}
        model = parts.get("expert", "")
        model = model if model in headings else spelt.setdefault(model.casefold(), model)
        if "middle" in parts:
            middles[model] = name
        elif 0 < (level := _level(parts)) < 1 and (
            holds_numbers(table, name) or not table.sample(name)
        ):
            is_bare = match.re in spellings[-2:] and bool({"level", "percent"} & {*parts})
            (bare if is_bare else marked).setdefault(model, {})[level] = name
    if are_single_digits(marked) and not any(len(marked[model]) > 1 for model in marked if model):
        marked = {}  # models called p1 and p2
    # Named by a number alone, ses_0.1 and ses_0.3 are models: quantiles lie either side of 0.5.
    has_both_sides = any(len(each) > 1 and min(each) <= 0.5 <= max(each) for each in bare.values())
    return {
        model: ({0.5: middles[model]} if model in middles else {}) | each
        for model, each in (marked | (bare if has_both_sides else {})).items()
    }


def are_single_digits(models: dict[str, Levels]) -> bool:
    """Whether the headings all end as q1 and q3 do, which may be quartiles or percentiles."""
    names = [name for each in models.values() for name in each.values()]
    return bool(names) and all(re.search(r"(?<![\d.,])[1-9]$", name) for name in names)


def common_levels(models: Sequence[Levels]) -> list[float]:
    """The levels that most of the models give."""
    uses = Counter(level for each in models for level in each)
    return sorted(level for level, count in uses.items() if 2 * count > len(models)) or sorted(uses)


def _level(parts: dict[str, str]) -> float:
    form = next((each for each in ("coverage", "marked", "percent", "level") if each in parts), "")
    try:
        number = float(text := parts[form].replace(",", "."))
    except (KeyError, ValueError):
        raise MarketmixError("level_pattern must find a number as level or coverage.") from None
    if form == "coverage":
        share = number if number < 1 else number / 100
        number = (1 - share if parts.get("side", "").lower().startswith("l") else 1 + share) / 2
    elif form == "marked" and len(text) > 2 and text.isdigit() and text != "100":
        number /= 10 ** len(text)  # q025 and q975
    elif form == "percent" or number >= 1:
        number /= 100
    return round(number, LEVEL_DECIMALS)
