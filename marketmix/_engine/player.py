"""What happens to a round, in a backtest and live alike: it is issued, and then it ends."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from marketmix._arrays import Vector
from marketmix._compiled import Struct, kernel, unchecked
from marketmix._compiled.checkpoint import Checkpoint, everything_in
from marketmix._compiled.struct import reachable
from marketmix._contracts.loss import PointLoss
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, Rule, RuleState
from marketmix._contracts.space import Probabilities
from marketmix._engine.intervals import Coverages, bound_with_intervals


class Tally(NamedTuple):
    """How a game has gone, in the respects that a regret bound depends on."""

    learnt: int = 0  # outcomes
    stale: int = 0  # of those, the ones predicted without an outcome that was learnt before theirs
    outside: int = 0  # and the ones beyond the loss's range
    open: int = 0  # rounds that have a forecast and await their end
    most_open: int = 0
    last_outcome: float = 0.0  # the prediction of a number when nobody is present


class Player(Struct):
    """A rule in play, and the fields of its `Tally`."""

    rule: RuleState
    are_probabilities: bool
    low: float
    high: float
    learnt: int
    stale: int
    outside: int
    open: int
    most_open: int
    last_outcome: float

    def __init__(self, game: Game, rule: RuleState) -> None:
        self.rule, self.are_probabilities = rule, isinstance(game.space, Probabilities)
        promised = game.loss.interval() if isinstance(game.loss, PointLoss) else None
        self.low, self.high = promised or (-math.inf, math.inf)

    def restart(self, rule: RuleState, tally: Tally | None = None) -> None:
        """Put a rule in play, from the start or from a tally."""
        if rule is not self.rule:
            self.rule = rule
        unchecked(_set_tally)(self, *(tally or Tally()))

    @property
    def tally(self) -> Tally:
        return Tally(*unchecked(_get_tally)(self))


def fresh_states(rule: Rule, game: Game, coverages: Coverages = ()) -> Iterator[RuleState]:
    """States before their first round. Taking the next one may reset the last."""
    bind = partial(bound_with_intervals, rule, game, coverages)
    yield bind()  # most replays have one series, and so need no copy to rewind to
    state = bind()
    if any(
        isinstance(part, RuleState) and not part._layout.is_compiled for part in reachable(state)
    ):
        while True:  # what Python methods keep may be anywhere
            yield state
            state = bind()
    opening = Checkpoint(*everything_in(state))
    while True:
        yield state
        opening.restore()


@kernel(inline=True)
def issue(player: Player, round: Round) -> None:
    """Predict a round, which is then open."""
    rule, prediction = player.rule, round.prediction
    round.outcome = math.nan
    if len(round.experts):
        player.open += 1
        player.most_open = max(player.most_open, player.open)
        if rule.tracks_open_rounds:
            rule.open(round)
        rule.predict(round)
    else:
        # Another unit's outcome would be no guide.
        number = player.last_outcome if player.learnt and not round.unit else math.nan
        for column in range(len(prediction)):
            prediction[column] = 1 / len(prediction) if player.are_probabilities else number


@kernel(inline=True)
def learn(player: Player, round: Round, outcome: float, learnt_before: int) -> None:
    """End a round that was issued after so many outcomes, and learn from its own."""
    round.outcome = outcome
    if len(round.experts):
        player.rule.update(round)
        player.open -= 1
    player.stale += learnt_before != player.learnt
    player.outside += not player.low <= outcome <= player.high
    player.learnt, player.last_outcome = player.learnt + 1, outcome


@kernel(inline=True)
def give_up(player: Player, size: int, memo: Vector) -> None:
    """End a round of `size` forecasts without an outcome."""
    if size:
        if player.rule.tracks_open_rounds:
            player.rule.discard(memo)
        player.open -= 1


# With thousands of short series, going field by field from Python would outweigh the rounds.
@kernel
def _get_tally(player: Player) -> tuple[int, int, int, int, int, float]:
    return (
        player.learnt,
        player.stale,
        player.outside,
        player.open,
        player.most_open,
        player.last_outcome,
    )


@kernel
def _set_tally(
    player: Player, learnt: int, stale: int, outside: int, open: int, most_open: int, last: float
) -> None:
    player.learnt, player.stale, player.outside = learnt, stale, outside
    player.open, player.most_open, player.last_outcome = open, most_open, last
