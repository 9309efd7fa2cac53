"""`auto`: a mix of unlike rules, with wild forecasts left out and shared errors corrected."""

import attrs

from marketmix._contracts.rule import Game, Guarantee, Rule, RuleState
from marketmix.rules._auto.design import Design
from marketmix.rules._gaa.guard import can_guard, guards_guarantee


@attrs.frozen
class Auto(Rule):
    """The default rule: one setting for all data, whatever its units or timing.

    It leaves out wild forecasts, and mixes several unlike rules: a trimmed mean, two means weighted
    by past loss, two that learn from gradients, and one more that suits the kind of forecast. The
    mix is almost equal at first, and follows the better rules only after about 100 steps. Rounds
    that are predicted together are one step. It then corrects what all the experts get wrong.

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
