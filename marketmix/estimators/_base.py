"""What the regressor and the classifier share: a rule's learnt state, and the base estimator."""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.loss import Loss, prepared
from marketmix._contracts.rule import Rule, weight_shape
from marketmix._contracts.space import Space
from marketmix._data.forecasts import Forecasts
from marketmix._engine.backtest import require_attendance, require_scorable
from marketmix._engine.game import DEFAULT_RULE, context_of, set_up
from marketmix._engine.loop import Playback
from marketmix._engine.player import Player
from marketmix._engine.zeros import loss_against_zeros
from marketmix._live.learner import Learner
from marketmix._live.setup import Setup
from marketmix._live.snapshot import Snapshot
from marketmix._plugins import resolve
from marketmix.estimators._sklearn import BaseEstimator, check_is_fitted, validate_data


class Fitted(NamedTuple):
    """What a rule has learnt.

    It is immutable, so predicting changes nothing and a batch that fails is not half learnt.
    """

    setup: Setup
    snapshot: Snapshot = Snapshot()

    @classmethod
    def start(
        cls,
        space: Space,
        experts: Sequence[Hashable],
        rule: str | Rule,
        loss: str | Loss | None,
        prior: Any,
    ) -> Self:
        loss = loss_against_zeros(rule, space) if loss is None else loss
        return cls(
            Setup(tuple(experts), resolve(rule, "rule"), set_up(space, experts, loss, prior))
        )

    def after(self, predictions: Floats, observed: Floats) -> Self:
        """What is known once each row has been predicted and then learnt, in turn."""
        player, _ = self._play(predictions, observed)
        learnt = Snapshot(player.rule.snapshot(), self.setup.sizes, player.tally)
        return self._replace(snapshot=learnt)

    def predict(self, predictions: Floats) -> Floats:
        """Each row is given up before the next is issued, so that none affects another."""
        _, issued = self._play(predictions, np.full(len(predictions), np.nan))
        return issued.reshape(-1, *self.setup.game.space.shape)

    def _play(self, predictions: Floats, observed: Floats) -> tuple[Player, Floats]:
        rule, game = self.setup.rule, self.setup.game
        forecasts = Forecasts(
            predictions,
            observed,
            experts=self.setup.experts,
            outcomes=range(game.space.width) if game.space.outcomes else None,  # as in `observed`
            kind=game.space.kind,
            annulled=np.isnan(observed),
        )
        require_scorable(forecasts, game)
        require_attendance(forecasts, rule)
        state = rule.bind(game)
        self.snapshot.restore(state, self.setup)
        state.make_room(1)
        player = Player(game, state)
        player.tally = self.snapshot.tally
        rows = forecasts._rows.mapped(partial(prepared, game.loss))
        each = math.prod(weight_shape(rule, game.space))
        context = {**context_of(forecasts, game), "together": np.empty(0, np.int64)}
        playback = Playback(
            rows, forecasts.observed, state.memo_size, each, context, keeps_memos=False
        )
        playback.run(player, None, lambda steps: None)
        return player, playback.predictions


class Combining(BaseEstimator):
    """Parameters are stored as given and checked in `fit`, as `clone` and `set_params` require."""

    _fitted: Fitted

    def __init__(
        self, rule: str | Rule = DEFAULT_RULE, *, loss: str | Loss | None = None, prior: Any = None
    ) -> None:
        self.rule, self.loss, self.prior = rule, loss, prior

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def learner_(self) -> Learner:
        """A copy of what has been learnt, as a `Learner` that can be saved or carried on."""
        check_is_fitted(self)
        return Learner._of(*self._fitted)

    @property
    def weights_(self) -> Floats | None:
        """Each expert's weight when all are present, or None if the rule has no weights."""
        return self.learner_.weights

    def _forget(self) -> None:
        """Be unfitted, so that a `fit` that fails cannot pair new columns with an old state."""
        if self.__sklearn_is_fitted__():
            del self._fitted

    def _checked(self, *arrays: Any, **checks: bool) -> Any:
        """X, or X and y. An estimator that has learnt nothing takes its columns from them."""
        is_new = not self.__sklearn_is_fitted__()
        return validate_data(
            self, *arrays, reset=is_new, dtype=np.float64, ensure_all_finite="allow-nan", **checks
        )

    def _so_far(self, space: Space, experts: int) -> Fitted:
        if self.__sklearn_is_fitted__():
            return self._fitted
        columns = getattr(self, "feature_names_in_", ())
        names: Sequence[Hashable] = list(columns) if len(columns) == experts else range(experts)
        return Fitted.start(space, names, self.rule, self.loss, self.prior)
