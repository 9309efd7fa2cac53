"""`auto`: a mix of unlike rules, with wild forecasts left out and shared errors corrected.

`Design` puts the parts together, with constants that were chosen on real forecasts.
"""

import attrs

from marketmix._contracts.rule import Game, Guarantee, Rule, RuleState
from marketmix._contracts.space import Numbers, Probabilities, Quantiles, Samples, Trajectories
from marketmix.rules._auto.calibration import Calibrated
from marketmix.rules._auto.correction import Sharpened, Shifted
from marketmix.rules._auto.exponential_weights import ExponentialWeights
from marketmix.rules._auto.extrapolator import Extrapolator
from marketmix.rules._auto.inverse_loss import InverseLoss
from marketmix.rules._auto.scale import Rescaled, Smoothed
from marketmix.rules._auto.screen import Screened
from marketmix.rules._auto.ties import SnappedStacking
from marketmix.rules._gaa.guard import Guarded, can_guard, guards_guarantee
from marketmix.rules._mixture import Mixture
from marketmix.rules._mlpol import Polynomial
from marketmix.rules._stacking import game_among
from marketmix.rules._trimmed import Trimming

# In typical losses. Experts or members that are closer than this may differ only by rounding.
_LEAST_REGRET, _LEAST_SPREAD = 1e-11, 1e-4
_SHORT_MEMORY = 0.8  # a step


@attrs.frozen
class Auto(Rule):
    """The default rule: one setting for all data, whatever its units or timing.

    It leaves out wild forecasts, and mixes several unlike rules: a trimmed mean, two means weighted
    by past loss, two that learn from gradients, and one more that suits the kind of forecast. The
    mix is almost equal at first, and follows the better rules only after about 100 steps. Rounds
    that are predicted together are one step. It then corrects what all the experts get wrong,
    and calibrates quantiles whose bands cover too little. A hub's samples it only mixes, since
    their trajectories must stay whole.

    For probabilities under a mixable loss, the aggregating algorithm then runs over that
    prediction and the experts. This guard bounds the regret to each of K equal experts by
    L·ln(100 K)/η, and costs at most 0.0101·L/η. Here η is the loss's safe rate, and L the most
    rounds that are ever open at once.

    Examples
    --------
    >>> import marketmix as mm
    >>> mm.replay(mm.Forecasts([[9, 10, 10, 11, 1e30]], [10]), Auto()).predictions
    array([10.])
    >>> mm.replay(mm.demo_forecasts(), Auto()).bound[0].round(3).item()  # ln 600, for six experts
    6.397
    """

    name = "auto"

    def bind(self, game: Game) -> RuleState:
        return Design().bind(game)

    def guarantee(self, game: Game) -> Guarantee:
        if can_guard(game):
            return guards_guarantee(game)
        return Guarantee(reason="auto has a bound only for probabilities under a mixable loss")


@attrs.frozen
class Design(Rule):
    """The defaults are `auto`. `benchmarks/accuracy.py` tries the alternatives."""

    reach: float = 2.0  # deviations from the median at which a forecast starts to count as wild
    trim: float = 0.2  # ½ is the median
    power: int = 3  # of an expert's relative loss, in its weight
    patience: float = 100.0  # steps until a meta-learner is half as bold as it will be

    def bind(self, game: Game) -> RuleState:
        members = self._members(game)
        pool = SnappedStacking(game, members, self._meta_learner(game, len(members)))
        if isinstance(game.space, Probabilities):
            rule = Smoothed(game, Sharpened(game, pool, self._meta_learner(game, 2)))
            return Guarded(game, rule) if can_guard(game) else rule
        rescaled = Rescaled(game, Shifted(game, pool, self._meta_learner(game, 2)))
        screened = Screened(game, rescaled, self.reach)
        if isinstance(game.space, Trajectories):  # only their weights can reach a submission
            return Mixture(game, screened)
        return Calibrated(game, screened) if isinstance(game.space, Quantiles) else screened

    def _members(self, game: Game) -> list[RuleState]:
        by_loss = InverseLoss(game, self.power, memory=1.0)
        trimmed, recent = Trimming(game, self.trim), InverseLoss(game, self.power, _SHORT_MEMORY)
        if isinstance(game.space, Samples):  # with gradients it did worse than the plain mixture
            return [trimmed, recent, Mixture(game, by_loss)]
        members = [
            trimmed,
            Polynomial(game, gradient=True, least_regret=_LEAST_REGRET),
            ExponentialWeights(game, boldness=1.0),
            recent,
        ]
        if isinstance(game.space, Quantiles):
            return [
                *members,
                Mixture(game, by_loss),
                Mixture(game, ExponentialWeights(game, boldness=1.0)),
            ]
        if isinstance(game.space, Numbers):
            return [*members, by_loss, Extrapolator(game)]
        return [*members, by_loss]

    def _meta_learner(self, game: Game, candidates: int) -> ExponentialWeights:
        among = game_among(game, candidates)
        return ExponentialWeights(
            among, boldness=2.0, patience=self.patience, least_spread=_LEAST_SPREAD
        )
