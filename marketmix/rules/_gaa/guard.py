"""Gives any rule a constant bound: the aggregating algorithm runs over the experts and the rule."""

import math

import attrs
import numpy as np

from marketmix._arrays import Ids, Vector
from marketmix._compiled import as_rows, as_vector, kernel, window
from marketmix._contracts.round import Round, mirror
from marketmix._contracts.rule import Game, Guarantee, RuleState
from marketmix.entropies import Shannon
from marketmix.rules._gaa.recipes import AA, safe_rate_in
from marketmix.rules._wrapper import Wrapper, pass_inward

# The prior weight that the experts share. The guard then costs the rule −ln 0.99, or 0.0101.
_EXPERTS_SHARE = 0.01


def can_guard(game: Game) -> bool:
    """Whether the game is one of probabilities, under a mixable loss."""
    return bool(game.space.outcomes) and safe_rate_in(game, game.loss, Shannon()) > 0


def guards_guarantee(game: Game) -> Guarantee:
    """The bound on the regret to each expert: ln(100 K)/η a slice, for K equal ones."""
    claimed = AA().guarantee(_with_rule(game))
    assert claimed.bound is not None
    # A newcomer's share comes from experts who may have done worse than the rule since they came.
    growth = _EXPERTS_SHARE * math.log(game.experts) if game.has_grown else 0.0
    eta = safe_rate_in(game, game.loss, Shannon())
    return attrs.evolve(claimed, bound=claimed.bound[1:] + growth / eta)


def _with_rule(game: Game) -> Game:
    """The game in which the rule is expert 0, so that others can still join at the end."""
    return attrs.evolve(game, prior=np.append(1 - _EXPERTS_SHARE, _EXPERTS_SHARE * game.prior))


class Guarded(Wrapper):
    """Its memo holds the guard's own, and then the inner rule's prediction."""

    learnt = ("inner", "guard")

    guard: RuleState
    # The round as the guard sees it, and room for its rows.
    joint_round: Round
    experts: Ids
    forecasts: Vector
    confidence: Vector
    weights: Vector

    def __init__(self, game: Game, inner: RuleState) -> None:
        guard, rows = AA().bind(_with_rule(game)), game.experts + 1
        super().__init__(game, inner, guard.memo_size, 1, guard=guard, tracks_open_rounds=True)
        self.joint_round, self.experts = Round(), np.zeros(rows, np.uint32)
        self.forecasts = np.zeros(rows * game.space.width)
        self.confidence, self.weights = np.ones((2, rows))

    @kernel
    def open(self, round: Round) -> None:
        self.guard.open(round)

    @kernel
    def predict(self, round: Round) -> None:
        self.inner.predict(_as_rule_sees(self, round))
        self.guard.predict(_as_guard_sees(self, round))
        weights, shares = round.weights, self.weights
        for row in range(len(weights)):
            weights[row] = shares[0] * weights[row] + shares[1 + row]

    @kernel
    def update(self, round: Round) -> None:
        self.inner.update(_as_rule_sees(self, round))
        self.guard.update(_as_guard_sees(self, round))

    @kernel
    def discard(self, memo: Vector) -> None:
        self.guard.discard(memo)

    def make_room(self, packs: int) -> None:
        self.guard.make_room(packs)


@kernel(inline=True)
def _as_rule_sees(state: Guarded, round: Round) -> Round:
    view = pass_inward(state, round)
    view.prediction = window(round.memo, state.memo_numbers, len(round.prediction))
    return view


@kernel
def _as_guard_sees(state: Guarded, round: Round) -> Round:
    size, width = len(round.experts), len(round.prediction)
    experts, confidence, numbers = state.experts, state.confidence, state.forecasts
    for row in range(size):
        experts[1 + row], confidence[1 + row] = 1 + round.experts[row], round.confidence[row]
    for column in range(width):
        numbers[column] = round.memo[state.memo_numbers + column]
    given = as_vector(round.forecasts)
    for cell in range(len(given)):
        numbers[width + cell] = given[cell]
    view = mirror(round, state.joint_round)
    view.experts, view.forecasts = window(experts, 0, 1 + size), as_rows(numbers, 1 + size, width)
    view.confidence, view.weights = (
        window(confidence, 0, 1 + size),
        window(state.weights, 0, 1 + size),
    )
    view.memo = round.memo
    return view
