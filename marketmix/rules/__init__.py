"""The built-in update rules."""

from marketmix._plugins import hookimpl
from marketmix.rules._aggregating import AA, GAA, Bayes
from marketmix.rules._average import Average

__all__ = ["AA", "GAA", "Average", "Bayes"]


@hookimpl
def marketmix_rules() -> list[type]:
    return [Bayes, AA, GAA, Average]
