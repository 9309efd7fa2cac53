"""A rule made of rules: each member plays alone, and a chair treats the members as its experts."""

import attrs
import numpy as np

from marketmix._arrays import Ids, Matrix, Vector
from marketmix._contracts.rule import Game, Round, RuleState
from marketmix._convex.vectors import largest
from marketmix._native import Struct, as_rows, kernel, window
from marketmix.rules._adahedge import Hedging


def game_among(game: Game, candidates: int) -> Game:
    """The same game with candidates for experts."""
    return attrs.evolve(game, prior=np.full(candidates, 1 / candidates))


class Ballot(Struct):
    """A round in which a chair chooses among candidates' predictions."""

    chair: RuleState
    round: Round
    candidates: Ids
    confidence: Vector
    weights: Vector

    def __init__(self, chair: RuleState, candidates: int) -> None:
        self.chair, self.round = chair, Round()
        self.candidates = np.arange(candidates, dtype=np.uint32)
        self.confidence, self.weights = np.ones((2, candidates))


@kernel(inline=True)
def put_to_chair(ballot: Ballot, round: Round, predictions: Matrix, importance: float) -> Round:
    """The round as the chair sees it. What it predicts is the round's own prediction."""
    view, confidence = ballot.round, ballot.confidence
    for candidate in range(len(confidence)):
        confidence[candidate] = importance
    view.experts, view.forecasts, view.confidence = ballot.candidates, predictions, confidence
    view.weights, view.prediction, view.outcome = ballot.weights, round.prediction, round.outcome
    return view


class Committee(RuleState):
    """Its memo holds the members' predictions, then their memos. A chair keeps no memo."""

    learnt = ("members", "chair")
    members: list[RuleState]
    chair: RuleState
    ballot: Ballot
    member_round: Round
    member_weights: Matrix
    member_memo_size: int

    def __init__(self, game: Game, members: list[RuleState], chair: RuleState) -> None:
        self.members, self.chair, self.ballot = members, chair, Ballot(chair, len(members))
        self.member_round, self.member_weights = Round(), np.zeros((len(members), game.experts))
        self.member_memo_size = max(member.memo_size for member in members)
        self.memo_size = len(members) * (game.space.width + self.member_memo_size)

    @kernel
    def predict(self, round: Round) -> None:
        shares, weights, member_weights = self.ballot.weights, round.weights, self.member_weights
        for member in range(len(shares)):
            self.members[member].predict(_as_member_sees(self, member, round))
        predictions = as_rows(round.memo, len(shares), len(round.prediction))
        self.chair.predict(put_to_chair(self.ballot, round, predictions, 1.0))
        for row in range(len(weights)):
            weights[row] = 0.0
        for member in range(len(shares)):
            share, theirs = shares[member], member_weights[member]
            for row in range(len(weights) if share > 0 else 0):
                weights[row] += share * theirs[row]

    @kernel
    def update(self, round: Round) -> None:
        count = len(self.member_weights)
        for member in range(count):
            self.members[member].update(_as_member_sees(self, member, round))
        predictions = as_rows(round.memo, count, len(round.prediction))
        self.chair.update(put_to_chair(self.ballot, round, predictions, largest(round.confidence)))


@kernel(inline=True)
def _as_member_sees(committee: Committee, member: int, round: Round) -> Round:
    view, width, size = committee.member_round, len(round.prediction), committee.member_memo_size
    view.experts, view.forecasts, view.confidence = round.experts, round.forecasts, round.confidence
    view.weights = window(committee.member_weights[member], 0, len(round.experts))
    view.prediction = window(round.memo, member * width, width)
    view.memo = window(round.memo, len(committee.member_weights) * width + member * size, size)
    view.outcome = round.outcome
    return view


def tuned(game: Game, settings: list[RuleState]) -> RuleState:
    """Run a rule at several settings, and let AdaHedge weigh them by their losses so far."""
    return Committee(game, settings, Hedging(game_among(game, len(settings)), False, gap=0.0))
