"""The compiled calls of a live learner. Each makes one whole change."""

import numpy as np

from marketmix._arrays import Ids, Matrix, Vector, aligned_zeros
from marketmix._compiled import Struct, as_vector, kernel, window
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game
from marketmix._data.validation import copy_checked
from marketmix._engine.player import Player, give_up, issue, learn
from marketmix._live.open_round import OpenRound


class RoundBuffer(Struct):
    """Holds the usual round, which has no key and everyone present, without making any arrays."""

    player: Player
    inbox: Matrix  # everyone's forecasts, not yet checked
    checked: Matrix
    usual: Round
    is_open: bool
    learnt_before: int
    # Any other round brings its own arrays, but for the weights.
    other: Round
    weights: Vector
    weights_each: int

    def __init__(self, game: Game, player: Player, weights_each: int) -> None:
        pool, width = game.experts, len(game.space.parts) or 1
        self.player, self.other, self.weights_each = player, Round(), weights_each
        self.inbox, self.checked = np.zeros((pool, width)), np.zeros((pool, width))
        self.weights = aligned_zeros(pool * weights_each)
        self.usual = Round(
            experts=np.arange(pool, dtype=np.uint32),
            forecasts=np.zeros((pool, width)),
            confidence=np.ones(pool),
            weights=self.weights,
            prediction=np.zeros(width),
            memo=np.zeros(player.rule.memo_size),
        )

    def copy_of_usual(self) -> OpenRound:
        arrays = (getattr(self.usual, name).copy() for name in OpenRound._fields[:5])
        return OpenRound(*arrays)._replace(learnt_before=self.learnt_before)


@kernel
def issue_usual(buffer: RoundBuffer) -> bool:
    """Predict from the inbox if every forecast there is sound; otherwise change nothing."""
    player, round = buffer.player, buffer.usual
    if copy_checked(buffer.inbox, buffer.checked, player.are_probabilities) >= 0:
        return False
    if buffer.is_open:
        buffer.is_open = False
        give_up(player, len(round.experts), round.memo)
    checked, forecasts = as_vector(buffer.checked), as_vector(round.forecasts)
    for cell in range(len(checked)):
        forecasts[cell] = checked[cell]
    issue(player, round)
    buffer.is_open, buffer.learnt_before = True, player.learnt
    return True


@kernel
def learn_usual(buffer: RoundBuffer, outcome: float) -> bool:
    """Learn from the usual round's outcome, if it is open."""
    if not buffer.is_open:
        return False
    learn(buffer.player, buffer.usual, outcome, buffer.learnt_before)
    buffer.is_open = False
    return True


@kernel
def show_other(
    buffer: RoundBuffer,
    experts: Ids,
    forecasts: Matrix,
    confidence: Vector,
    prediction: Vector,
    memo: Vector,
    unit: int,
    horizon: int,
    together: int,
) -> None:
    """Point `other` at an open round's arrays, which the caller keeps alive."""
    round = buffer.other
    round.experts, round.forecasts, round.confidence = experts, forecasts, confidence
    round.prediction, round.memo = prediction, memo
    round.unit, round.horizon, round.together = unit, horizon, together
    round.weights = window(buffer.weights, 0, len(experts) * buffer.weights_each)


@kernel
def issue_other(buffer: RoundBuffer) -> None:
    issue(buffer.player, buffer.other)


@kernel
def learn_other(buffer: RoundBuffer, outcome: float, learnt_before: int) -> None:
    learn(buffer.player, buffer.other, outcome, learnt_before)


@kernel
def give_up_round(buffer: RoundBuffer, size: int, memo: Vector, is_usual: bool) -> None:
    give_up(buffer.player, size, memo)
    buffer.is_open &= not is_usual


@kernel
def peek(buffer: RoundBuffer) -> None:
    """Predict `other` for its weights alone, without counting it as open."""
    rule = buffer.player.rule
    if rule.tracks_open_rounds:
        rule.open(buffer.other)
    rule.predict(buffer.other)
