"""The exceptions that marketmix raises, and the wording that they share."""

import difflib
from collections.abc import Iterable

_MOST_CHOICES_LISTED = 30


class MarketmixError(ValueError):
    """Bad input. The message names the cause and the place."""


class ConvergenceError(MarketmixError):
    """A numerical solver could not reach its tolerance, so it has no answer to give."""


def unknown(what: str, name: object, choices: Iterable[object]) -> MarketmixError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    spelt = {str(choice): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name), spelt, n=1)
    hint = f" Did you mean {spelt[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(list(spelt)[:_MOST_CHOICES_LISTED]) or "none"
    if len(spelt) > _MOST_CHOICES_LISTED:
        listed += f" and {len(spelt) - _MOST_CHOICES_LISTED:,} more"
    return MarketmixError(f"Unknown {what} {name!r}.{hint} Valid: {listed}.")
