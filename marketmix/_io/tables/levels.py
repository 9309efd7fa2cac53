"""Quantiles in columns: `A-lo-80`, `a_q10`, `a_0.1`, or just `0.1` in a row for each model."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import holds_numbers, numbers
from marketmix._io.cells.table import Table, some
from marketmix._io.tables.headings import GAP

Levels = dict[float, str]  # one model's column for each level

# Enough to tell any two quantile levels apart, but not 0.15 from 0.1 + 0.05.
LEVEL_DECIMALS = 10
_NUMBER = r"\d*[.,]?\d+"
_LEVEL = (
    rf"(?P<side>lo|hi|low|high|lower|upper){GAP}?(?P<width>{_NUMBER})%?"
    rf"|(?:q|ql|p|quantile|percentile)[ _:=-]?(?P<marked>{_NUMBER})"
    rf"|(?P<percent>{_NUMBER}) ?%|(?P<bare>0[.,]\d+)|(?P<middle>median)"
)
_SPELLINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?:(?P<model>.+?){GAP}+)??(?:{_LEVEL})",
        rf"(?:{_LEVEL})[ _:/|-]+(?P<model>.+)",
    )
]
# Columns such as ses_0.1 and ses_0.9 may be two models. Quantiles rise with their level.
_SHARE_THAT_RISES = 0.75


def levels_by_model(table: Table, names: Sequence[str]) -> dict[str, Levels]:
    """The columns among these that hold quantiles. A model that is not named is ""."""
    if table.options.quantile == "" or table.options.kind == "probabilities":
        return {}
    marked, bare = dict[str, Levels](), dict[str, Levels]()
    middles = {}
    # A model is spelt as its point forecast is, or else as its first column has it.
    spelling = {name.casefold(): name for name in names}
    for name in names:
        match = _SPELLINGS[0].fullmatch(name) or _SPELLINGS[1].fullmatch(name)
        model = (match and match["model"]) or ""
        model = model if model in names else spelling.setdefault(model.casefold(), model)
        if match and match["middle"]:
            middles[model] = name
        elif match and 0 < (level := _level(match)) < 1 and _may_hold_numbers(table, name):
            kind = bare if match["bare"] or match["percent"] else marked
            kind.setdefault(model, {})[level] = name
    columns = [name for each in marked.values() for name in each.values()]
    if columns and all(re.search(r"(?<![\d.,])[1-9]$", name) for name in columns):
        if not any(len(each) > 1 for model, each in marked.items() if model):
            return {}  # models called p1 and p2
        raise MarketmixError(
            f"The columns {some(columns)} may hold quantiles, but of which levels? Name them as in "
            "a_q25 or, if each is an expert, give --quantile ''."
        )
    found = marked | (bare if _rise(table, bare) else {})
    return {
        model: ({0.5: middles[model]} if model in middles else {}) | each
        for model, each in found.items()
    }


def common_levels(models: Sequence[Levels]) -> list[float]:
    """The levels that most of the models give."""
    uses = Counter(level for each in models for level in each)
    return sorted(level for level, count in uses.items() if 2 * count > len(models)) or sorted(uses)


def _may_hold_numbers(table: Table, name: str) -> bool:
    return holds_numbers(table, name) or not table.sample(name)


def _level(match: re.Match[str]) -> float:
    text = (match["width"] or match["marked"] or match["percent"] or match["bare"]).replace(
        ",", "."
    )
    number = float(text)
    if match["side"]:
        width = number if number < 1 else number / 100
        number = (1 - width if match["side"].lower().startswith("l") else 1 + width) / 2
    elif match["marked"] and len(text) > 2 and text.isdigit() and text != "100":
        number /= 10 ** len(text)  # q025 and q975
    elif match["percent"] or number >= 1:
        number /= 100
    return round(number, LEVEL_DECIMALS)


def _rise(table: Table, models: dict[str, Levels]) -> bool:
    """Whether columns named only by numbers lie either side of the middle, and mostly in order."""
    spans = [
        numbers(table, each[max(each)]) - numbers(table, each[min(each)])
        for each in models.values()
        if min(each) <= 0.5 <= max(each) and len(each) > 1
    ]
    rises, falls = (np.count_nonzero(sign * np.array(spans) > 0) for sign in (1, -1))
    return bool(spans) and bool(rises >= _SHARE_THAT_RISES * (rises + falls))
