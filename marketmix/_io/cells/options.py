"""What a user may say about their files, and the column names that need no saying."""

import fnmatch
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any, Self

import attrs

from marketmix._contracts.schema import FIELDS, Schema, as_names, folded, overridden, said_in
from marketmix._errors import MarketmixError, unknown

# In order of preference. A column takes the first role that claims it.
USUAL_NAMES = {
    role: names.split()
    for role, names in {
        "observed": "observed observation observed_value actual actuals truth y y_true obs result "
        "realized realised resolution outcome target",
        "expert": "expert forecaster model model_id model_name expert_id forecaster_id method "
        "bookmaker source user user_id",
        "outcome": "outcome category class option answer answer_option",
        "probability": "probability prob probabilities p odds",
        "value": "value forecast prediction predicted estimate pred yhat y_pred point_forecast "
        "fcst",
        "quantile": "quantile quantile_level",
        "sample": "sample sample_id draw draw_id member member_id ensemble_member realization "
        "realisation trajectory",
        "sd": "sd std_dev stdev std sigma standard_deviation",
        "confidence": "confidence",
        "time": "time date datetime timestamp time_idx time_index time_step",
        "target_time": "ds target_date target_end_date target_time valid_date valid_time",
        "resolved": "resolved resolved_at resolved_on resolved_date resolution_date",
        "series": "series series_id unique_id",
        "unit": "unit",
        "horizon": "horizon",
        "round": "round round_id question question_id event event_id match match_id game game_id "
        "id t step period day week month quarter year",
    }.items()
}
HUB_OPTIONS = ("target", "output_type", "reference_date", "model_id", "designated", "hub_team")


def matching(
    what: str, patterns: Iterable[str], names: Sequence[str], partial: bool = False
) -> list[str]:
    """The names that fit any of the patterns, in any case. Each must fit one, unless `partial`."""
    chosen, known = set[str](), set(names)
    for pattern in patterns:
        if pattern in known:
            chosen.add(pattern)
        elif found := [*filter(re.compile(fnmatch.translate(pattern), re.I).match, names)]:
            chosen.update(found)
        elif not partial:
            raise unknown(what, pattern, names)
    return [name for name in names if name in chosen]


def _sources(given: Any) -> tuple[Any, ...]:
    sources = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return tuple(os.fspath(each) if isinstance(each, os.PathLike) else each for each in sources)


@attrs.frozen(kw_only=True, repr=False)
class Options(Schema):
    """A schema, and the keywords of `read_forecasts` that belong to one run or to a hub."""

    as_of: Any = None
    truth: tuple[Any, ...] = attrs.field(default=None, converter=_sources)
    partial: bool = False

    target: str | None = None
    output_type: str | None = None
    reference_date: str | None = attrs.field(default=None, converter=attrs.converters.optional(str))
    model_id: str | None = None
    designated: bool = False
    hub_team: tuple[str, ...] = attrs.field(default=None, converter=as_names)

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """Checked options from a user's keywords."""
        return cls(**given).over(Schema())

    @property
    def schema(self) -> Schema:
        """The part that says what the table means."""
        return Schema(**said_in(self))

    def over(self, schema: Schema) -> Self:
        """These options, with the schema for whatever they leave out."""
        merged = overridden(schema, self)
        options = attrs.evolve(self, **{name: getattr(merged, name) for name in FIELDS})
        if not options.odds and (options.odds_format or options.margin):
            options = attrs.evolve(options, odds=True)
        if options.odds and options.percent:
            raise MarketmixError("Give --odds or --percent, not both.")
        if options.kind == "numbers" and (options.odds or options.outcomes):
            raise MarketmixError("--odds and --outcomes are for probabilities, not numbers.")
        if options.own_outcomes and options.outcomes:
            raise MarketmixError("Give --outcomes or --own-outcomes, not both.")
        if options.day_ahead and options.delay:
            raise MarketmixError("Give --day-ahead or --delay, not both.")
        return options

    def refuse(self, names: Iterable[str], what: str) -> None:
        """Raise if any of these options was given, rather than ignore it."""
        for name in names:
            if getattr(self, name):
                raise MarketmixError(f"--{name.replace('_', '-')} does not apply to {what}.")

    def headings(self, *roles: str) -> set[str]:
        """The folded names that a column in one of these roles may have."""
        usual = (name for role in roles for name in USUAL_NAMES.get(role, ()))
        return set(map(folded, [*usual, *self._columns(*roles)]))
