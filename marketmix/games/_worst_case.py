"""An adversary who knows the rule, and plays to make its regret as large as it can."""

import itertools

import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._contracts.loss import Loss, PointLoss, ProbabilityLoss
from marketmix._contracts.rule import Rule
from marketmix._contracts.space import Space
from marketmix._data.forecasts import Forecasts
from marketmix._engine.replay import replay
from marketmix._errors import MarketmixError
from marketmix._live.learner import Learner
from marketmix._plugins import resolve
from marketmix._report.text import counted
from marketmix.games._table import binary_table, dense_table, require_counts

# In log-odds: where the experts' two opinions are centred, and how far each is from there. None
# is so near 0 that the default floor of `compare` would change it.
_CENTRES, _GAPS = (0.0, -2.0, 2.0), np.geomspace(1e-4, 6, 25)
# Of the games that come this close to the worst, the gentlest is taken, so that its climb shows.
_NEARLY = 0.995


def worst_case(
    rule: str | Rule = "aa",
    loss: str | Loss = "log",
    experts: int = 3,
    rounds: int = 1000,
    delay: int = 0,
    seed: int = 0,
) -> Forecasts:
    """A table that drives a rule's regret as near to its bound as this adversary can.

    One expert disagrees with all the others. The adversary tries many sizes of disagreement in
    which that expert is always right, and then picks each outcome to be the one that the rule has
    just called less likely. It returns the game with the most regret. For `aa` that is within a
    few per cent of the bound. Other rules' bounds may not be tight, or may need another adversary.

    Parameters
    ----------
    rule
        The rule to play against.
    loss
        A loss on probabilities, which makes a game of yes and no; or one on numbers, which makes
        one whose outcomes are the two ends of its range, or else 0 and 1.
    experts, rounds
        How many of each.
    delay
        How many more rounds are predicted before each outcome is known. The table records it.
    seed
        It settles which expert disagrees, and in which direction in each round.

    Examples
    --------
    >>> import marketmix as mm
    >>> run = mm.replay(worst_case("aa", "brier", delay=4), "aa", "brier")
    >>> round(float(run.regret.max()), 1), round(float(run.bound[0]), 1)  # 5 ln 3
    (5.5, 5.5)
    """
    require_counts(experts=experts, rounds=rounds, delay=delay, seed=seed)
    adversary = _Adversary(
        resolve(rule, "rule"), resolve(loss, "loss"), experts, rounds, delay, seed
    )
    opinions = [(centre, gap) for gap, centre in itertools.product(_GAPS, _CENTRES)]
    regrets = np.array([adversary.regret(adversary.steady(*each)) for each in opinions])
    gentlest = (regrets >= regrets.max() - (1 - _NEARLY) * abs(regrets.max())).argmax()
    games = adversary.steady(*opinions[gentlest]), adversary.contrary(_GAPS[-1])
    return max(games, key=adversary.regret)


class _Adversary:
    """It thinks in chances of a yes, which for numbers are places between the range's ends."""

    def __init__(
        self, rule: Rule, loss: Loss, experts: int, rounds: int, delay: int, seed: int
    ) -> None:
        self.rule, self.loss, self.delay = rule, loss, delay
        self.ends = (loss.interval() or (0.0, 1.0)) if isinstance(loss, PointLoss) else None
        if not isinstance(loss, PointLoss | ProbabilityLoss):
            raise MarketmixError(f"worst_case plays probabilities or numbers, not {loss.kind}.")
        random = np.random.default_rng(seed)
        self.sides = np.where(np.arange(experts) == random.integers(experts), 1.0, -1.0)
        self.leans_yes = random.random(rounds) < 0.5  # the lone expert does
        self.note = (
            f"An adversary's game of {counted(rounds, 'round')} against {rule} under {loss} loss."
        )

    def regret(self, game: Forecasts) -> float:
        return float(replay(game, self.rule, self.loss).regret.max())

    def steady(self, centre: float, gap: float) -> Forecasts:
        """The game in which the lone expert is always right."""
        return self._table(self._chances(centre, gap), self.leans_yes)

    def contrary(self, gap: float) -> Forecasts:
        """The game in which the rule's less likely outcome always happens."""
        chances, (low, high) = self._chances(0.0, gap), self.ends or (0.0, 1.0)
        rows = self._table(chances, self.leans_yes).to_array()
        outcomes = None if self.ends else ["yes", "no"]
        learner = Learner(len(self.sides), outcomes, rule=self.rule, loss=self.loss)
        happened, (no, yes) = np.zeros(len(rows), bool), self.ends or ("no", "yes")
        for round, forecasts in enumerate(rows):
            happened[round] = np.ravel(learner.predict(forecasts, key=round))[0] < (low + high) / 2
            if (due := round - self.delay) >= 0:
                learner.update(yes if happened[due] else no, key=due)
        return self._table(chances, happened)

    def _chances(self, centre: float, gap: float) -> Floats:
        log_odds = np.outer(np.where(self.leans_yes, 1.0, -1.0), centre + gap * self.sides)
        return np.asarray(1 / (1 + np.exp(-log_odds)))

    def _table(self, chances: Floats, happened: Array) -> Forecasts:
        if self.ends is None:
            return binary_table(chances, happened, self.delay, self.note)
        low, high = self.ends
        numbers, observed = low + (high - low) * chances, np.where(happened, high, low)
        return dense_table(numbers, observed, Space(), self.delay, self.note)
