"""Which of several times is when a forecast was made, and which when its outcome came."""

import numpy as np

from marketmix._errors import MarketmixError
from marketmix._io.cells.options import CALENDAR, folded
from marketmix._io.cells.table import some
from marketmix._io.tables import headings
from marketmix._io.tables.clocks import Search

_OTHERWISE = "If each outcome is known by the next time, give --resolved '' instead."


def choose_clocks(search: Search) -> None:
    """The earliest time is when a forecast was made, and the latest when its outcome came."""
    options, found, clocks = search.options, search.found, search.clocks
    known = found["resolved"][0] if options.resolved else None
    known = known or next(filter(headings.says_settled, clocks), None)
    made = found["time"][0] if options.time or (known and "time" in clocks) else None
    origins = [name for name in clocks if headings.says_origin(name) and name != known]
    targets = [name for name in clocks if headings.says_target(name) and name != made]
    if not made and origins and (known or targets or len(clocks) > 2):
        made = origins[0]
    if made and len(clocks) == 2 and targets:
        known = known or targets[0]
    if not (made and known):
        made, known = _by_order(search, made, known, origins, targets)
    found["time"] = [made]
    found.pop("resolved", None)
    if known and options.resolved != "":
        found["resolved"] = [known]
        named = found.get("round", [""])[0]
        if named in (made, known) and not options.round and folded(named) != "round":
            del found["round"]


def _by_order(
    search: Search, made: str | None, known: str | None, origins: list[str], targets: list[str]
) -> tuple[str, str | None]:
    clocks = [name for name in search.clocks if name in (made, known) or not _is_idle(search, name)]
    doubt = MarketmixError(
        f"The columns {some(clocks)} hold times, and the table does not show which is which. "
        "Give --time for the one that says when the forecasts were made, and --resolved for "
        f"when the outcomes became known. {_OTHERWISE}"
    )
    if len({search.moments(name).dtype for name in clocks}) > 1:
        raise doubt
    others = [name for name in clocks if name != known]
    varying = [name for name in others if name not in targets and _varies(search, name)]
    is_stamped = len(varying) == 1 and made in (None, *varying)
    first = [name for name in others if all(search.precedes(name, each) for each in others)]
    named = origins or [name for name in others if name not in targets and (known or targets)]
    if not (choice := [made] if made else varying * is_stamped or first or named[:1]):
        raise doubt
    made = choice[0]
    later = [name for name in others if name != made and not search.precedes(name, made)]
    if known or search.options.resolved == "" or len(clocks) == 1 or (is_stamped and not later):
        return made, known
    for name in later:
        is_clear = name in targets or made in (*origins, *varying) or search.precedes(made, name)
        if is_clear and all(search.precedes(each, name) for each in later):
            return made, name
    if not later and made in origins:
        return made, None
    raise doubt


def _is_idle(search: Search, name: str) -> bool:
    """Whether a column only repeats another, or names the month or season that it falls in."""
    cells, place = search.moments(name), search.clocks.index(name)
    for index, other in enumerate(search.clocks):
        if index != place and search.precedes(name, other):
            if np.array_equal(cells, search.moments(other), equal_nan=True):
                if index < place:
                    return True
            elif folded(name) in (*CALENDAR[:-1], "season") and cells.dtype.kind == "M":
                starts = np.unique(cells)
                within = starts[starts.searchsorted(search.moments(other), "right") - 1]
                if (within == cells).all() and not headings.says_target(other):
                    return True
    return False


def _varies(search: Search, name: str) -> bool:
    """Whether a question's rows differ in this time, as only their forecasts' times can."""
    named = search.found.get("round", [])
    if not named or name in named or folded(named[0]) in headings.COUNTING[1:]:
        return False
    within = [*named, *search.found.get("series", []), *search.found.get("unit", [])]
    return search.heads.frame.n_unique([*within, name]) > search.heads.frame.n_unique(within)
