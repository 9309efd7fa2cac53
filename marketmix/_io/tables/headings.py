"""What a column's heading says of it, beyond the usual names of the roles."""

import re

from marketmix._contracts.schema import folded
from marketmix._io.cells.options import USUAL_NAMES

GAP = r"[ _:./|-]"
# From coarse to fine. Each but the first starts again, so alone it does not order the rounds.
CALENDAR = ("year", "quarter", "month", "week", "day")
# Under other names, such as `match_id`, a number identifies a round without placing it in time.
COUNTING = ("round", "t", "step", "period", *CALENDAR)
RELEASES = ("as_of", "as_of_date", "release_date", "issue_date", "data_version", "vintage")

_WHEN = r"(date|datetime|time|timestamp|day|week|month|quarter|year|period|step|t|ds|at|on)"
_ORIGIN = re.compile(
    rf"(forecast|fcst)?(origin|cutoff|asof|issued?|made|init|created|submitted|vintage){_WHEN}?"
    rf"|(forecast|reference|run){_WHEN}"
)
_SETTLED = re.compile(rf"{_WHEN}?(resolved?|settled|released?){_WHEN}?|resolution{_WHEN}")
_TARGET = re.compile(
    rf"ds|(due|closed?|closing){_WHEN}?|(target|valid|end|targetend|delivery){_WHEN}"
)
_EDITED = re.compile(r".*(updat|modif|edit|export|load|ingest|refresh|scrap|retriev|sync).*")
_SPAN = r"(minute|min|hour|hr|day|week|wk|month|quarter|year|period|step)s?"
_HORIZON = re.compile(
    rf"(forecast|fcst|n)?({_SPAN})?(lead|ahead|lag|step)s?(in)?({_SPAN})?|f?h|{_SPAN}out"
    r"|.*(horizon|leadtime|ahead).*"
)
_SUBJECT = re.compile(
    r"((home|away|visiting)?(team|player)|home|away|visitor|opponent|league|div(ision)?"
    r"|store|shop|outlet|branch|warehouse|depot|plant|factory|hospital|hotel|customer|client"
    r"|account|sku|item|product|article|material|brand|category|family|dept|department|segment"
    r"|channel|region|country|state|province|county|district|city|town|zone|area|market|site"
    r"|station|location|place|fips|zip|node|meter|sensor|route|ticker|symbol|asset|hour|minute)"
    r"(id|name|code|key|no|nr|nbr|number)?[12]?"
)
_COUNTER = re.compile(r"#|idx|index|row|unnamed.*")
_ID = re.compile(r"(?i:(.*[\W_])?(id|key|code|index|number|no|nr)|id[\W_].*)|.*[a-z](Id|ID)")
_OF_TIME = re.compile(rf"(fiscal|calendar|iso|epi|target)?{_WHEN}|weekday|dayofweek|season|fold")
# A second column of outcomes would be an expert who sees the future. But y goes with x and z.
_NO_FORECASTS = {*map(folded, USUAL_NAMES["observed"]), "confidence", "quantile"} - {"y"}
_ABOUT_A_FORECAST = re.compile(
    r"(.*[\W_])?(errors?|residuals?|m?ape|sd|std|stderr|sigma|lag(ged)?[\W_]?\d*"
    r"|(lo|hi|lower|upper|lwr|upr|lb|ub|(low|high)(?=.))([\W_]?(bound|limit|ci|pi|[\d.]+%?))*)"
    r"|lag[\W_]?\d+[\W_].*|(lo|hi|lower|upper)[\W_].*"
    r"|(forecast\W?)?(accuracy|variance|bias|deviation)\W*",
    re.IGNORECASE,
)
_PLAIN_TIMES = set(map(folded, USUAL_NAMES["time"]))
_NAMES = set(map(folded, [*USUAL_NAMES["round"], "unit"]))


def says_origin(name: str) -> bool:
    """Whether it is named for when a forecast was made, as `cutoff` is and `date` is not."""
    return bool(_ORIGIN.fullmatch(folded(name)))


def says_target(name: str) -> bool:
    """Whether it is named for the time that was forecast."""
    return bool(_TARGET.fullmatch(folded(name)))


def says_settled(name: str) -> bool:
    """Whether it is named for when the outcome came, which is filled in after the event."""
    return bool(_SETTLED.fullmatch(folded(name)))


def says_edited(name: str) -> bool:
    """Whether it is named for when a row was last written, which changes from file to file."""
    return bool(_EDITED.fullmatch(folded(name)))


def says_plain_time(name: str) -> bool:
    """Whether it is named for a time without saying which, as `date` is."""
    return folded(name) in _PLAIN_TIMES


def says_time(name: str) -> bool:
    """Whether it is named for any of those times."""
    return says_plain_time(name) or says_origin(name) or says_target(name) or says_settled(name)


def says_horizon(name: str) -> bool:
    """Whether it is named for how far ahead a forecast looks.

    >>> [says_horizon(name) for name in ("h", "Lead time", "weeks_out", "lead_analyst")]
    [True, True, True, False]
    """
    return bool(_HORIZON.fullmatch(re.sub(r"[()]", "", folded(name))))


def says_subject(name: str) -> bool:
    """Whether it is named for what a round is about, as `store_id` and `HomeTeam` are."""
    return bool(_SUBJECT.fullmatch(folded(name)))


def says_id(name: str) -> bool:
    """Whether it is named for an id or a code."""
    return bool(_ID.fullmatch(name)) and not _COUNTER.fullmatch(folded(name))


def says_period(name: str) -> bool:
    """Whether it is named for a year, a week or the like."""
    return bool(_OF_TIME.fullmatch(folded(name)))


def says_label(name: str) -> bool:
    """Whether whole numbers in it would say which, where or when, and not how much."""
    short = folded(name)
    is_named = short in _NAMES or _COUNTER.fullmatch(short) or says_period(name)
    return bool(is_named) or any(
        says(name) for says in (says_id, says_subject, says_time, says_horizon)
    )


def says_no_forecast(name: str) -> bool:
    """Whether it is named for an outcome, a lag, an error, a spread or an interval's bound."""
    return folded(name) in _NO_FORECASTS or bool(_ABOUT_A_FORECAST.fullmatch(name))
