"""`auto`: a stack of weightings, a learnt correction, and a common scale for all rounds."""

import attrs

from marketmix._contracts.rule import Game, Guarantee, Rule, RuleState
from marketmix._contracts.space import Numbers, Probabilities
from marketmix.rules._adahedge import Hedging
from marketmix.rules._auto.correction import Sharpened, Shifted
from marketmix.rules._auto.extrapolator import Extrapolator
from marketmix.rules._auto.scale import Rescaled, Smoothed
from marketmix.rules._auto.tracker import Tracker
from marketmix.rules._average import Average
from marketmix.rules._gaa.guard import Guarded, can_guard, guards_guarantee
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

    For probabilities under a mixable loss, the aggregating algorithm then runs over that
    prediction and the experts. This guard bounds the regret to each of K equal experts by
    L·ln(100 K)/η, and costs at most 0.0101·L/η. Here η is the loss's safe rate, and L the most
    rounds that are ever open at once.

    Examples
    --------
    >>> import marketmix as mm
    >>> run = mm.replay(mm.demo_forecasts(), Auto())
    >>> round(run.mean_loss, 3), round(float(run.bound[0]), 3)  # ln 600, for six experts
    (0.859, 6.397)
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
            rule = Smoothed(game, Sharpened(game, pool, _meta_learner(game, 2)))
            return Guarded(game, rule) if can_guard(game) else rule
        return Rescaled(game, Shifted(game, pool, _meta_learner(game, 2)))

    def guarantee(self, game: Game) -> Guarantee:
        if can_guard(game):
            return guards_guarantee(game)
        return Guarantee(reason="auto has a bound only for probabilities under a mixable loss")


def _meta_learner(game: Game, candidates: int) -> RuleState:
    return Hedging(game_among(game, candidates), gradient=False, gap=_OPENING_GAP)
