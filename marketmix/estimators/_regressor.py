"""`CombiningRegressor`: experts' numbers in, one number out."""

from typing import Any, Self

from numpy.typing import ArrayLike

from marketmix._arrays import Floats
from marketmix._contracts.space import Numbers
from marketmix.estimators._base import Combining
from marketmix.estimators._sklearn import RegressorMixin, check_is_fitted


class CombiningRegressor(RegressorMixin, Combining):
    """A scikit-learn regressor whose features are experts' predictions of the target.

    The rule learns from the rows in the order given, as `replay` does.

    Parameters
    ----------
    rule
        How to combine the experts: a spec such as "mlpol", or a rule.
    loss
        What the rule learns from. The default is `square`.
    prior
        Starting weights, as a list or a mapping by column name. The default is equal weights.

    Examples
    --------
    >>> import math
    >>> model = CombiningRegressor("mlpol").fit([[10.0, 14.0]], [14.0])
    >>> model.weights_, model.predict([[11.0, 16.0], [12.0, math.nan]])
    (array([0., 1.]), array([16., 12.]))
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # on features that are not predictions of the target
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Forget everything, and learn from the rows in order.

        Parameters
        ----------
        X
            A column for each expert, with NaN where it is absent.
        y
            The number observed in each row.
        """
        self._forget()
        return self.partial_fit(X, y)

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Carry on with more rows. Batches give what one `fit` on all of them would.

        Parameters
        ----------
        X, y
            As for `fit`.
        """
        table, observed = self._checked(X, y, y_numeric=True)
        self._fitted = self._so_far(Numbers(), table.shape[1]).after(table, observed.astype(float))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The combined forecast for each row, as if it were the next round.

        Parameters
        ----------
        X
            As for `fit`.
        """
        check_is_fitted(self)
        return self._fitted.predict(self._checked(X))
