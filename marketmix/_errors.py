"""The exceptions that marketmix raises, and the wording that they share."""

import difflib
from collections.abc import Iterable

_MOST_CHOICES_LISTED = 30


class MarketmixError(ValueError):
    """Input that marketmix refuses. The message names the cause and the place.

    It is a `ValueError`. A plugin raises it to decline a game or a parameter.

    Examples
    --------
    >>> import marketmix as mm
    >>> try:
    ...     mm.Market(["yes"])
    ... except MarketmixError as error:
    ...     print(error)
    Probabilities need two or more outcomes, not ['yes'].
    """


class ConvergenceError(MarketmixError):
    """A numerical solver could not reach its tolerance, so it has no answer to give.

    Examples
    --------
    Catching `MarketmixError` catches this too.

    >>> issubclass(ConvergenceError, MarketmixError)
    True
    """


def unknown(what: str, name: object, choices: Iterable[object]) -> MarketmixError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    spelt = {str(choice): choice for choice in choices}
    but_for_case = [text for text in spelt if text.casefold() == str(name).casefold()]
    nearest = but_for_case or difflib.get_close_matches(str(name), spelt, n=1)
    hint = f" Did you mean {spelt[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(list(spelt)[:_MOST_CHOICES_LISTED]) or "none"
    if len(spelt) > _MOST_CHOICES_LISTED:
        listed += f" and {len(spelt) - _MOST_CHOICES_LISTED:,} more"
    return MarketmixError(f"Unknown {what} {name!r}.{hint} Valid: {listed}.")
