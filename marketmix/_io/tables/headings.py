"""What a column's heading says of it, beyond the usual names of the roles."""

import re
from collections.abc import Sequence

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
_OPPOSITES = {
    "home": "away visitor visiting road guest",
    "host": "guest visitor",
    "white": "black",
    "red": "blue",
    "favorite": "underdog",
    "favourite": "underdog outsider",
    "fav": "dog",
    "team": "opponent opp",
    "player": "opponent opp",
    "fighter": "opponent opp",
    "champion": "challenger",
    "incumbent": "challenger",
}
_CONTESTANT = "(?:team|club|side|player|fighter|boxer|wrestler|competitor|contestant|candidate)"
_SIDE = re.compile(rf"({_CONTESTANT}?)({'|'.join(_OPPOSITES)})({_CONTESTANT}?(?:name)?)")
_FIRST_SIDE = re.compile(rf"({_CONTESTANT})([1a])((?:name)?)|()([1ar])({_CONTESTANT}(?:name)?)")
_VERSION = (
    r"v(er(sion)?)?\d+|(un|fine|re)?(tuned|trained|calibrated)|opt(imi[sz]ed|una)?|default|new|old"
    r"|alt|tiny|mini|small|medium|base|large|big|x+l"
)
_METHOD = (
    r"s?na[iï]ve|persistence|baseline|benchmark|climatology|drift|dummy|majority"
    r"|svm|svc|knn|tree|forest|rf|xgb(oost)?|lgbm|lightgbm|catboost|gbm|mlp|logit|logistic|logreg"
    r"|bayes|perceptron|lda|clf|classifier|model|pred(icted|iction)?|forecast"
)
_QUALIFIER = rf"{_VERSION}|mean|median|average|last|seasonal|random|decision|linear|rbf|\d+|[a-z]"
_COUNTER = re.compile(r"#|idx|index|row|chain|iter(ation)?|unnamed.*")
_ID = re.compile(r"(?i:(.*[\W_])?(id|key|code|index|number|no|nr)|id[\W_].*)|.*[a-z](Id|ID)")
_OF_TIME = re.compile(rf"(fiscal|calendar|iso|epi|target)?{_WHEN}|weekday|dayofweek|season|fold")
# A second column of outcomes would be an expert who sees the future. But y goes with x and z.
_NO_FORECASTS = {*map(folded, USUAL_NAMES["observed"]), "confidence", "quantile"} - {"y"}
_ABOUT_A_FORECAST = re.compile(
    r"(.*[\W_])?(errors?|residuals?|m?ape|sd|std|std?[\W_]?dev|stderr|sigma|lag(ged)?[\W_]?\d*"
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


def sides(names: Sequence[str]) -> list[str]:
    """Those of the headings that are named, in pairs, for the two sides of a contest.

    >>> sides(["white", "black", "red", "Fighter A", "Fighter B", "note1", "note2"])
    ['white', 'black', 'Fighter A', 'Fighter B']
    """
    spelt, paired = {folded(name): name for name in names}, set()
    others = _OPPOSITES | {"1": "2", "a": "b", "r": "b"}
    for short, name in spelt.items():
        if match := _SIDE.fullmatch(short) or _FIRST_SIDE.fullmatch(short):
            before, side, after = (part for part in match.groups() if part is not None)
            for other in filter(
                None, (spelt.get(before + x + after) for x in others[side].split())
            ):
                paired |= {name, other}
    return [name for name in names if name in paired]


def says_version(suffix: str) -> bool:
    """Whether the end of a heading is named for a version of a model, as `tuned_v2` is."""
    return all(re.fullmatch(_VERSION, word) for word in re.split(GAP, suffix.casefold()))


def says_method(name: str) -> bool:
    """Whether it is named for a way of forecasting, and for nothing else.

    >>> [says_method(name) for name in ("SeasonalNaive", "baseline_mean", "svm_correct", "mean")]
    [True, True, False, False]
    """
    words = re.findall(
        r"(?:v(?=\d))?\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    )
    others = [word for word in words if not re.fullmatch(_METHOD, word)]
    return len(others) < len(words) and all(re.fullmatch(_QUALIFIER, word) for word in others)


def says_id(name: str) -> bool:
    """Whether it is named for an id or a code."""
    return bool(_ID.fullmatch(name)) and not says_counter(name)


def says_counter(name: str) -> bool:
    """Whether it is named for a running number, such as a row's or a sampler's iteration."""
    return bool(_COUNTER.fullmatch(folded(name)))


def says_period(name: str) -> bool:
    """Whether it is named for a year, a week or the like."""
    return bool(_OF_TIME.fullmatch(folded(name)))


def says_label(name: str) -> bool:
    """Whether whole numbers in it would say which, where or when, and not how much."""
    short = folded(name)
    is_named = short in _NAMES or says_counter(name) or says_period(name)
    return bool(is_named) or any(
        says(name) for says in (says_id, says_subject, says_time, says_horizon)
    )


def says_no_forecast(name: str) -> bool:
    """Whether it is named for an outcome, a lag, an error, a spread or an interval's bound."""
    return folded(name) in _NO_FORECASTS or bool(_ABOUT_A_FORECAST.fullmatch(name))
