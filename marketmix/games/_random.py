"""Games of chance, in which one expert at a time knows the true probability."""

import numpy as np

from marketmix._arrays import Integers
from marketmix._data.forecasts import Forecasts
from marketmix._report.text import counted
from marketmix.games._table import binary_table, require_counts

# Standard deviations, in log-odds, of the truth and of the error of an expert who does not know it.
_SPREAD, _ERROR = 1.5, 1.0


def stationary(experts: int = 5, rounds: int = 1000, delay: int = 0, seed: int = 0) -> Forecasts:
    """Yes-or-no rounds in which the first expert always knows the true probability.

    The others add noise to its log-odds. This is the world that Bayes's rule assumes.

    Parameters
    ----------
    experts, rounds
        How many of each.
    delay
        How many more rounds are predicted before each outcome is known.
    seed
        The same seed gives the same table.

    Examples
    --------
    >>> import marketmix as mm
    >>> mm.hindsight.best_expert(stationary()).name
    'best expert: expert 1'
    """
    require_counts(experts=experts, rounds=rounds, delay=delay, seed=seed)
    note = f"A stationary game of {counted(rounds, 'round')}: expert 1 knows the true probability."
    return _random_game(np.zeros(rounds, np.int64), experts, delay, seed, note)


def switching(
    experts: int = 5, rounds: int = 1000, switches: int = 4, delay: int = 0, seed: int = 0
) -> Forecasts:
    """Yes-or-no rounds in which the experts take turns to know the true probability.

    A rule does well here if it lets an expert who has been behind come back.

    Parameters
    ----------
    experts, rounds
        How many of each.
    switches
        How often the knowledge passes to the next expert, at even intervals.
    delay, seed
        As for `stationary`.

    Examples
    --------
    >>> import marketmix as mm
    >>> path = mm.hindsight.best_sequence(switching(switches=1), switches=1).path
    >>> int(path[0]), int(path[-1])
    (0, 1)
    """
    require_counts(experts=experts, rounds=rounds, switches=switches, delay=delay, seed=seed)
    leaders = np.arange(rounds) * min(switches + 1, rounds) // rounds % experts
    note = f"A switching game of {counted(rounds, 'round')}: the experts take turns to be right."
    return _random_game(leaders, experts, delay, seed, note)


def _random_game(leaders: Integers, experts: int, delay: int, seed: int, note: str) -> Forecasts:
    random, rounds = np.random.default_rng(seed), len(leaders)
    truth, errors = random.normal(0, _SPREAD, rounds), random.normal(0, _ERROR, (rounds, experts))
    errors[np.arange(rounds), leaders] = 0.0
    chances = 1 / (1 + np.exp(-truth[:, None] - errors))
    happened = random.random(rounds) < chances[np.arange(rounds), leaders]
    return binary_table(chances, happened, delay, note)
