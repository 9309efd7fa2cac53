"""`Combining`: what the regressor and the classifier share."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Rule
from marketmix._contracts.space import Space
from marketmix._engine.game import DEFAULT_RULE
from marketmix._live.learner import Learner
from marketmix.estimators._fitted import Fitted
from marketmix.estimators._sklearn import BaseEstimator, check_is_fitted, validate_data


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
