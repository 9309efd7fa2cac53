"""The properties of an update rule."""

import copy
from functools import partial
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.bound_loss import score_all
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Rule
from marketmix._contracts.space import Space
from marketmix._derive.formula import normalised
from marketmix._live.learner import Learner
from marketmix.losses import Brier, Log, Square, WeightedIntervalScore
from marketmix.testing._claims import (
    DERIVED,
    Check,
    Inapplicable,
    given,
    in_each,
    require,
    require_at_most,
    require_distributions,
)
from marketmix.testing._samples import EXPERTS, QUANTILES, Match, draw, refusal, sizes

_GAMES: list[tuple[Loss, Space]] = [
    (Log(), Space.of(3)),
    (Brier(), Space.of(2)),
    (Square(low=0, high=10), Space()),
    (WeightedIntervalScore(), QUANTILES),
]
_DELAY = 3
_HOSTILE_ROUNDS = 100


def _matches(rule: Rule, experts: int) -> list[Match]:
    """The games that a rule agrees to play, with a uniform prior and an uneven one."""
    offered = [
        attrs.evolve(Match.of(rule, loss, space, experts), prior=prior)
        for loss, space in _GAMES
        for prior in (None, normalised(np.arange(1.0, experts + 1)))
    ]
    if not (accepted := [match for match in offered if not refusal(match.learner)]):
        offered[0].learner()  # raises its refusal
    return accepted


def _named_matches(rule: Rule) -> list[tuple[Match, dict[str, Any]]]:
    experts = sizes(partial(_matches, rule), [EXPERTS])[0]
    return [(match, match.settings()) for match in _matches(rule, experts)]


_in_each_game = in_each(_named_matches)


def _require_valid(match: Match, predictions: Floats) -> None:
    rows = match.rounds()
    require(np.isfinite(predictions), "The prediction is not finite.", **rows)
    if match.space.outcomes:
        require_distributions(predictions, "probabilities", **rows)
    if match.space.levels:
        require(np.diff(predictions) >= 0, "Its quantiles cross.", **rows, prediction=predictions)


def _require_order_is_irrelevant(match: Match) -> None:
    experts = match.table.shape[1]
    if refusal(Match.of(match.rule, match.loss, match.space, experts + 1).learner):
        raise Inapplicable("its parameters are for one particular pool of experts")
    order = np.roll(np.arange(experts), 1)
    prior = None if match.prior is None else match.prior[order]
    shuffled = attrs.evolve(match, table=match.table[:, order], prior=prior)
    problem = "It predicted {}, but with the last expert listed first, {}."
    match.require_same(match.live(), shuffled.live(), problem)


@_in_each_game
def predictions_are_valid(rule: Rule, match: Match) -> None:
    """A prediction must be finite; probabilities sum to 1, and quantiles do not cross.

    To decline a kind of forecast, raise `MarketmixError` in `start` or `bind`.
    """
    agreed = np.repeat(match.table[:, :1], match.table.shape[1], axis=1)
    flawless = match.table.copy()
    is_outcome = np.arange(match.space.width) == match.observed[:, None]
    flawless[:, 0] = is_outcome if match.space.outcomes else match.observed[:, None]
    for table in (match.table, agreed, flawless):
        varied = attrs.evolve(match, table=table)
        _require_valid(varied, varied.live())


@_in_each_game
def replay_equals_live(rule: Rule, match: Match) -> None:
    """A backtest must issue what a live learner would, so all history belongs in the state."""
    match.require_replay_equals_live()


@_in_each_game
def predict_is_pure(rule: Rule, match: Match) -> None:
    """Predicting must teach nothing, since a round may be predicted twice or never resolved."""

    def play(lag: int) -> Floats:
        return match.live(lambda learner, round: _leave_open(match, learner, round, lag))

    problem = "It predicted {}, but after predicting a round that had no outcome, {}."
    match.require_same(play(0), play(1), problem)


def _leave_open(match: Match, learner: Learner, round: int, lag: int) -> None:
    """Predict an earlier round again, which is never resolved.

    A lag of 0 is the control. It predicts nothing, unless the rule counts its open rounds, and then
    only their forecasts must not matter.
    """
    if lag or learner._play.state.tracks_open_rounds:
        learner.predict(match.forecasts[round - lag], key="unresolved")


@_in_each_game
def expert_order_is_irrelevant(rule: Rule, match: Match) -> None:
    """The order in which experts are listed must not matter, even when they are tied."""
    _require_order_is_irrelevant(match)


@_in_each_game
def absent_experts_are_handled(rule: Rule, match: Match) -> None:
    """With experts absent, a round's rows are not the pool's: index the state by `experts`."""
    if objection := rule.absence_objection():
        raise Inapplicable(objection.removesuffix("."))
    rounds, experts = match.table.shape[:2]
    is_absent = np.random.default_rng(4).random((rounds, experts)) < 0.3
    is_absent[:3, -1], is_absent[5], is_absent[6, 1:] = True, True, True
    patchy = attrs.evolve(match, table=np.where(is_absent[..., None], np.nan, match.table))
    _require_valid(patchy, patchy.live())
    patchy.require_replay_equals_live()
    _require_order_is_irrelevant(patchy)


@_in_each_game
def late_outcomes_are_handled(rule: Rule, match: Match) -> None:
    """An outcome may follow other predictions, so `update` can rely only on what it is given."""
    with given(delay=_DELAY):
        _require_valid(match, match.live(delay=_DELAY))
        match.require_replay_equals_live(_DELAY)

    def play(lag: int) -> Floats:
        learner, predictions = match.learner(), []
        for round, outcome in enumerate(match.outcomes):
            predictions.append(learner.predict(match.forecasts[round], key=round))
            _leave_open(match, learner, round, lag)
            learner.update(outcome, key=round)
        return np.array(predictions)

    problem = "It predicted {}, but when another round was predicted before each outcome, {}."
    match.require_same(play(0), play(1), problem)


@_in_each_game
def state_survives_restoring(rule: Rule, match: Match) -> None:
    """A saved learner carries on from its snapshot, which must hold all that it has learnt."""

    def restart(learner: Learner, round: int) -> Learner:
        successor = match.learner()
        successor._play.state.restore(copy.deepcopy(learner._play.state.snapshot()))
        return successor

    problem = "It predicted {}, but when restored from a snapshot before each round, {}."
    match.require_same(match.live(), match.live(restart), problem)


@_in_each_game
def claimed_bound_holds(rule: Rule, match: Match) -> None:
    """Regret must stay within the bound that `guarantee` claims, whatever the outcomes."""
    if match.learner().bound is None:
        raise Inapplicable("it claims no bound")
    for favourite in (0, -1):
        _play_against(match, favourite)


def _play_against(match: Match, favourite: int) -> None:
    """Each round, choose the outcome that most raises the regret to one expert."""
    space, experts, learner = match.space, match.table.shape[1], match.learner()
    table, observed = draw(space, match.loss, _HOSTILE_ROUNDS, experts)
    scorer = match.loss.bind(space)
    extremes, regret, outcomes = match.loss.extremes(space), np.zeros(experts), []
    for round, forecasts in enumerate(table):
        rows = np.vstack([forecasts, learner.predict(forecasts.squeeze())])
        choices = extremes if len(extremes) else observed[:5]
        losses = np.array([score_all(scorer, rows, each) for each in choices])
        gains = losses[:, -1:] - losses[:, :-1]
        worst = gains[:, favourite].argmax()
        outcomes.append(space.decode(choices[worst]))
        learner.update(outcomes[-1])
        regret += gains[worst]
        if (bound := learner._play.earned.bound) is None:
            return
        with given(round=round, forecasts=forecasts.squeeze(), outcomes_so_far=np.array(outcomes)):
            problem = "The regret to this expert reached {}, above the bound of {}."
            require_at_most(regret, bound, DERIVED, problem, expert=range(experts))


CHECKS: list[Check] = [
    predictions_are_valid,
    replay_equals_live,
    predict_is_pure,
    expert_order_is_irrelevant,
    absent_experts_are_handled,
    late_outcomes_are_handled,
    state_survives_restoring,
    claimed_bound_holds,
]
