"""What happens to a round, in a backtest and live alike: it is issued, and then it ends."""

import math
from typing import NamedTuple

from marketmix._arrays import Vector
from marketmix._compiled import Struct, kernel
from marketmix._contracts.loss import PointLoss
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, RuleState
from marketmix._contracts.space import Probabilities


class Tally(NamedTuple):
    """How a game has gone, in the respects that a regret bound depends on."""

    learnt: int = 0  # outcomes
    stale: int = 0  # of those, the ones predicted without an outcome that was learnt before theirs
    outside: int = 0  # and the ones beyond the loss's range
    open: int = 0  # rounds that have a forecast and await their end
    most_open: int = 0
    last_outcome: float = 0.0  # the prediction of a number when nobody is present

    @classmethod
    def of(cls, row: Vector) -> "Tally":
        """From its fields as floats, which is how those of many series are kept."""
        return cls._make([*map(int, row[:-1]), float(row[-1])])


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

    @property
    def tally(self) -> Tally:
        return Tally._make(getattr(self, name) for name in Tally._fields)

    @tally.setter
    def tally(self, tally: Tally) -> None:
        for name, value in tally._asdict().items():
            setattr(self, name, value)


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


@kernel(inline=True)
def read_tally(player: Player, row: Vector) -> None:
    player.learnt, player.stale, player.outside = int(row[0]), int(row[1]), int(row[2])
    player.open, player.most_open, player.last_outcome = int(row[3]), int(row[4]), row[5]


@kernel(inline=True)
def write_tally(player: Player, row: Vector) -> None:
    row[0], row[1], row[2] = player.learnt, player.stale, player.outside
    row[3], row[4], row[5] = player.open, player.most_open, player.last_outcome
