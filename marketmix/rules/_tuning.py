"""Online tuning: run a rule at several settings, and follow the one that has lost least."""

import math
from typing import Any

import numpy as np

from marketmix._arrays import Vector
from marketmix._contracts.loss import BoundLoss, loss_of
from marketmix._contracts.rule import Game, Round, RuleState
from marketmix._native import kernel, window


class Committee(RuleState):
    """Child rules that each play every round as if alone.

    The parent's memo holds each child's prediction and memo, one child after another.
    """

    children: list[RuleState]
    count: int
    stride: int
    child_round: Round
    child_weights: Vector

    def __init__(self, game: Game, children: list[RuleState], **fields: Any) -> None:
        super().__init__(children=children, count=len(children), **fields)
        self.stride = game.space.width + max(child.memo_size for child in children)
        self.memo_size = len(children) * self.stride
        self.child_round, self.child_weights = Round(), np.zeros(game.experts)


@kernel(inline=True)
def round_for(committee: Committee, child: int, round: Round) -> Round:
    """The round as one child sees it."""
    view, width = committee.child_round, len(round.prediction)
    view.experts, view.forecasts, view.confidence = round.experts, round.forecasts, round.confidence
    view.weights = window(committee.child_weights, 0, len(round.experts))
    view.prediction = window(round.memo, child * committee.stride, width)
    view.memo = window(round.memo, child * committee.stride + width, committee.stride - width)
    view.outcome = round.outcome
    return view


class Tuner(Committee):
    """Follows the child with the least loss so far; the first, until one leads."""

    learnt = ("children", "totals")
    totals: Vector
    loss: BoundLoss

    def __init__(self, game: Game, children: list[RuleState]) -> None:
        loss = game.loss.bind(game.space)
        super().__init__(game, children, totals=np.zeros(len(children)), loss=loss)

    @kernel
    def predict(self, round: Round) -> None:
        leader = 0
        for child in range(self.count):
            leader = child if self.totals[child] < self.totals[leader] else leader
        for child in range(self.count):
            view = round_for(self, child, round)
            if child == leader:
                view.weights = round.weights
            self.children[child].predict(view)
        for column in range(len(round.prediction)):
            round.prediction[column] = round.memo[leader * self.stride + column]

    @kernel
    def update(self, round: Round) -> None:
        least = math.inf
        for child in range(self.count):
            least = min(least, loss_of(self.loss, round_for(self, child, round).prediction, round.outcome))
        for child in range(self.count):
            view = round_for(self, child, round)
            if least < math.inf:  # a round that ruins every setting says nothing about them
                self.totals[child] += loss_of(self.loss, view.prediction, round.outcome) - least
            self.children[child].update(view)
