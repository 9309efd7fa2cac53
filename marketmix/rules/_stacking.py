"""Stacking: each member plays alone, and a meta-learner treats the members as its experts."""

import attrs
import numpy as np

from marketmix._arrays import Ids, Matrix, Vector
from marketmix._compiled import Struct, as_rows, kernel, window
from marketmix._contracts.round import Round, mirror
from marketmix._contracts.rule import Game, RuleState
from marketmix._convex.vectors import largest
from marketmix.rules._adahedge import Hedging


def game_among(game: Game, candidates: int) -> Game:
    """The same game with candidates for experts."""
    return attrs.evolve(game, prior=np.full(candidates, 1 / candidates))


class MetaRound(Struct):
    """A round in which a meta-learner chooses among candidates' predictions."""

    round: Round
    candidates: Ids
    confidence: Vector
    weights: Vector

    def __init__(self, candidates: int) -> None:
        self.round = Round()
        self.candidates = np.arange(candidates, dtype=np.uint32)
        self.confidence, self.weights = np.ones((2, candidates))


@kernel(inline=True)
def as_meta_round(
    meta_round: MetaRound, round: Round, predictions: Matrix, importance: float, memo_start: int
) -> Round:
    """The round as the meta-learner sees it. What it predicts is the round's own prediction."""
    view, confidence = mirror(round, meta_round.round), meta_round.confidence
    for candidate in range(len(confidence)):
        confidence[candidate] = importance
    view.experts, view.forecasts, view.confidence = meta_round.candidates, predictions, confidence
    view.weights = meta_round.weights
    view.memo = window(round.memo, memo_start, len(round.memo) - memo_start)
    return view


class Stacking(RuleState):
    """Its memo holds the members' predictions, then their memos, and last the meta-learner's."""

    learnt = ("members", "meta_learner")
    members: list[RuleState]
    meta_learner: RuleState
    meta_round: MetaRound
    member_round: Round
    member_weights: Matrix
    member_memo_size: int

    def __init__(self, game: Game, members: list[RuleState], meta_learner: RuleState) -> None:
        self.members, self.meta_learner = members, meta_learner
        self.meta_round = MetaRound(len(members))
        self.member_round, self.member_weights = Round(), np.zeros((len(members), game.experts))
        self.member_memo_size = max(member.memo_size for member in members)
        each = game.space.width + self.member_memo_size
        self.memo_size = len(members) * each + meta_learner.memo_size

    @kernel
    def predict(self, round: Round) -> None:
        shares, weights = self.meta_round.weights, round.weights
        member_weights = self.member_weights
        mirror(round, self.member_round)
        for member in range(len(shares)):
            self.members[member].predict(_as_member_sees(self, member, round))
        self.meta_learner.predict(_as_meta_learner_sees(self, round, 1.0))
        for row in range(len(weights)):
            weights[row] = 0.0
        for member in range(len(shares)):
            share, theirs = shares[member], member_weights[member]
            for row in range(len(weights) if share > 0 else 0):
                weights[row] += share * theirs[row]

    @kernel
    def update(self, round: Round) -> None:
        update_all(self, round)


@kernel(inline=True)
def update_all(stacking: Stacking, round: Round) -> None:
    """Show the outcome to each member, and then to the meta-learner."""
    mirror(round, stacking.member_round)
    for member in range(len(stacking.member_weights)):
        stacking.members[member].update(_as_member_sees(stacking, member, round))
    stacking.meta_learner.update(_as_meta_learner_sees(stacking, round, largest(round.confidence)))


@kernel(inline=True)
def _as_meta_learner_sees(stacking: Stacking, round: Round, importance: float) -> Round:
    count, width = len(stacking.member_weights), len(round.prediction)
    predictions, used = as_rows(round.memo, count, width), width + stacking.member_memo_size
    return as_meta_round(stacking.meta_round, round, predictions, importance, count * used)


@kernel(inline=True)
def _as_member_sees(stacking: Stacking, member: int, round: Round) -> Round:
    """The round, which has been mirrored already, with this member's places to write."""
    view = stacking.member_round
    width, size = len(round.prediction), stacking.member_memo_size
    view.weights = window(stacking.member_weights[member], 0, len(round.experts))
    view.prediction = window(round.memo, member * width, width)
    view.memo = window(round.memo, len(stacking.member_weights) * width + member * size, size)
    return view


def tuned(game: Game, settings: list[RuleState]) -> RuleState:
    """Run a rule at several settings, and let AdaHedge weigh them by their losses so far."""
    return Stacking(game, settings, Hedging(game_among(game, len(settings)), gradient=False))
