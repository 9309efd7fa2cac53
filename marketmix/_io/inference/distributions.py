"""Distributions in columns: draws, as in `ecmwf_m1`, or a mean and a spread, as in `a_sd`."""

import re
from collections.abc import Sequence

from marketmix._contracts.schema import ForecastColumn, folded
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import holds_numbers
from marketmix._io.cells.options import USUAL_NAMES
from marketmix._io.cells.table import Table
from marketmix._io.tables.headings import GAP

ByExpert = dict[str, list[ForecastColumn]]

ENSEMBLE = "ensemble"  # the expert whose draws these are, if their headings name none
MEANS = ("mean", "mu")

_NUMBERED = rf"{GAP}?(?P<sample>\d+)"
_DRAWS = (
    rf"(?:(?P<expert>.+?){GAP}+)?(?:sample|draw){_NUMBERED}",
    rf"(?P<expert>.+?){GAP}+(?:member|mem|ens|(?P<letter>[ms])){_NUMBERED}",
)
# With fewer, pred_m1 and pred_m2 are two models.
_FEWEST_DRAWS, _FEWEST_BY_A_LETTER = 2, 3
_SD = "|".join(name.replace("_", f"{GAP}?") for name in USUAL_NAMES["sd"])
_STATISTIC = rf"(?:(?P<sd>{_SD})|{'|'.join(MEANS)})"
_STATISTICS = (rf"(?:(?P<expert>.+?){GAP}+)??{_STATISTIC}", rf"{_STATISTIC}{GAP}+(?P<expert>.+)")


def draws_by_model(table: Table, names: Sequence[str]) -> ByExpert:
    """The columns among these that are named as draws."""
    schema = table.options
    if schema.sample == ():
        return {}
    patterns = [schema.sample_pattern] if schema.sample_pattern else _DRAWS
    try:
        spellings = [re.compile(each, re.IGNORECASE) for each in patterns]
    except re.error as error:
        raise MarketmixError(f"--sample-pattern is not a regular expression: {error}.") from None
    models, fewest = ByExpert(), dict[str, int]()
    for name, parts in _matches(table, names, spellings):
        model = parts.get("expert", ENSEMBLE)
        column = ForecastColumn(name, model, sample=parts.get("sample", name))
        models.setdefault(model, []).append(column)
        fewest[model] = _FEWEST_BY_A_LETTER if "letter" in parts else _FEWEST_DRAWS
    if schema.sample_pattern and not (models or schema.forecasts):
        raise MarketmixError(f"--sample-pattern {patterns[0]!r} fits no whole heading of numbers.")
    is_said = schema.kind == "samples" or schema.sample_pattern
    return {model: each for model, each in models.items() if is_said or len(each) >= fewest[model]}


def normals_by_model(table: Table, names: Sequence[str]) -> ByExpert:
    """Each standard deviation among these columns, after the mean that it belongs to."""
    if table.options.sd == ():
        return {}
    means, spreads = dict[str, str](), dict[str, tuple[str, str]]()
    spellings = [re.compile(each, re.IGNORECASE) for each in _STATISTICS]
    for name, parts in _matches(table, names, spellings):
        if "sd" in parts:
            spreads[folded(parts.get("expert", ""))] = name, parts.get("expert", "")
        else:
            means[folded(parts.get("expert", ""))] = name
    plain = {folded(name): name for name in names}
    values = [plain[name] for name in map(folded, USUAL_NAMES["value"]) if name in plain]
    models = {}
    for short, (sd, model) in spreads.items():
        if short not in means:
            model = plain.get(short, "") if short else next(iter(values), "")
        if mean := means.get(short, model):
            model = model or "forecast"
            models[model] = [
                ForecastColumn(mean, model, statistic="mean"),
                ForecastColumn(sd, model, statistic="sd"),
            ]
    return models


def _matches(
    table: Table, names: Sequence[str], spellings: list[re.Pattern[str]]
) -> list[tuple[str, dict[str, str]]]:
    """Each column of numbers, or empty one, that is spelt in one of these ways, and its parts."""
    found = (next(filter(None, (x.fullmatch(name) for x in spellings)), None) for name in names)
    return [
        (match.string, {part: text for part, text in match.groupdict().items() if text})
        for match in filter(None, found)
        if holds_numbers(table, match.string) or not table.sample(match.string)
    ]
