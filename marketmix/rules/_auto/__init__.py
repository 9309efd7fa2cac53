"""`auto`: a stack of weightings, a learnt correction, and a common scale for all rounds."""

import attrs

from marketmix._contracts.rule import Game, Rule, RuleState
from marketmix._contracts.space import Numbers, Probabilities
from marketmix.rules._adahedge import Hedging
from marketmix.rules._auto.correction import Sharpened, Shifted
from marketmix.rules._auto.extrapolator import Extrapolator
from marketmix.rules._auto.scale import Rescaled, Smoothed
from marketmix.rules._auto.tracker import Tracker
from marketmix.rules._average import Average
from marketmix.rules._mlpol import MLPol
from marketmix.rules._stacking import Stacking, game_among

# In typical losses. Plain AdaHedge opens at 0, and would follow a leader chosen by rounding error.
_OPENING_GAP = 1e-3


@attrs.frozen
class Auto(Rule):
    """The default rule: one setting for all data, whatever its units or timing.

    AdaHedge pools the average, ML-Poly and three trackers with different memories and, for
    numbers, a blend that may extrapolate. A learnt correction then sharpens or flattens
    probabilities, and shifts or widens numbers and quantiles.
    """

    name = "auto"

    def bind(self, game: Game) -> RuleState:
        members = [
            Average().bind(game),
            MLPol().bind(game_among(game, game.experts)),
            Tracker(game, gradient=True, memory=1.0, boldness=1.0),
            Tracker(game, gradient=True, memory=0.9, boldness=2.0),
            Tracker(game, gradient=False, memory=0.95, boldness=2.0),
        ]
        if isinstance(game.space, Numbers):
            members.append(Extrapolator(game))
        pool = Stacking(game, members, _meta_learner(game, len(members)))
        if isinstance(game.space, Probabilities):
            return Smoothed(game, Sharpened(game, pool, _meta_learner(game, 2)))
        return Rescaled(game, Shifted(game, pool, _meta_learner(game, 2)))


def _meta_learner(game: Game, candidates: int) -> RuleState:
    return Hedging(game_among(game, candidates), gradient=False, gap=_OPENING_GAP)
