"""`CombiningClassifier`: experts' probabilities or scores in, one set of probabilities out."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax

from marketmix._arrays import Array, Floats
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Rule
from marketmix._contracts.space import Space
from marketmix._data.chances import with_complement
from marketmix._engine.game import DEFAULT_RULE
from marketmix._errors import MarketmixError, unknown
from marketmix._report.text import counted
from marketmix.estimators._base import Combining
from marketmix.estimators._sklearn import (
    ClassifierMixin,
    check_classification_targets,
    check_is_fitted,
    unique_labels,
)

_METHODS = ("auto", "predict_proba", "decision_function")
# Probabilities that were rounded, or worked out in single precision, may miss 1 by this much.
_SUM_SLACK = 0.05


class CombiningClassifier(ClassifierMixin, Combining):
    """A scikit-learn classifier whose features are experts' probabilities of the classes.

    With two classes, an expert has one column: its probability of `classes_[1]`. With more, it has
    a block of columns in the order of `classes_`. That is what `StackingClassifier` passes. The
    rule learns from the rows in the order given, as `replay` does.

    Parameters
    ----------
    rule
        How to combine the experts: a spec such as "bayes", or a rule.
    loss
        What the rule learns from. The default is `log`, with a floor if a probability of 0 would
        ruin the rule.
    prior
        Starting weights, as a list or, with two classes, a mapping by column name.
    response_method
        What the columns hold: "predict_proba" for probabilities, or "decision_function" for scores,
        which are read as log odds. With "auto", an expert is taken to give scores if its numbers
        in the first batch are not probabilities. Columns of class labels are refused.

    Attributes
    ----------
    classes_
        The labels, sorted.
    gives_scores_
        For each expert, whether its columns are read as scores.

    Examples
    --------
    >>> model = CombiningClassifier("bayes").fit([[0.6, 0.9], [0.5, 0.5]], ["win", "loss"])
    >>> model.weights_, model.predict_proba([[0.5, 0.25]]), model.predict([[0.5, 0.25]])
    (array([0.4, 0.6]), array([[0.65, 0.35]]), array(['loss'], dtype='<U4'))
    """

    classes_: Array
    gives_scores_: Array

    def __init__(
        self,
        rule: str | Rule = DEFAULT_RULE,
        *,
        loss: str | Loss | None = None,
        prior: Any = None,
        response_method: str = "auto",
    ) -> None:
        super().__init__(rule, loss=loss, prior=prior)
        self.response_method = response_method

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on features that are not predictions of the target
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Forget everything, and learn from the rows in order.

        Parameters
        ----------
        X
            A column or a block of columns for each expert, all NaN where it is absent.
        y
            The class observed in each row.
        """
        self._forget()
        table, labels = self._checked(X, y)
        check_classification_targets(labels)
        return self._learn(table, labels, unique_labels(labels))

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Carry on with more rows. Batches give what one `fit` on all of them would.

        Parameters
        ----------
        X, y
            As for `fit`.
        classes
            Every class that may occur. The first call needs it.
        """
        table, labels = self._checked(X, y)
        check_classification_targets(labels)
        if not self.__sklearn_is_fitted__():
            if classes is None:
                raise MarketmixError("classes must be passed on the first call to partial_fit.")
            return self._learn(table, labels, unique_labels(classes))
        if classes is not None and not np.array_equal(unique_labels(classes), self.classes_):
            raise MarketmixError(
                f"classes must stay {self.classes_.tolist()}, not {classes!r}. Use fit to restart."
            )
        return self._learn(table, labels, self.classes_)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The combined probabilities of `classes_` for each row, as if it were the next round.

        Parameters
        ----------
        X
            As for `fit`.
        """
        check_is_fitted(self)
        responses = _by_expert(self._checked(X), len(self.classes_))
        return self._fitted.predict(_as_probabilities(responses, self.gives_scores_))

    def predict(self, X: ArrayLike) -> Array:
        """The most probable class for each row.

        Parameters
        ----------
        X
            As for `fit`.
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def _learn(self, table: Floats, labels: Array, classes: Array) -> Self:
        if len(classes) < 2:
            raise MarketmixError(
                f"Two or more classes are needed, but there is one class: {classes.tolist()}. "
                "Name them all with partial_fit(X, y, classes=...)."
            )
        if (is_strange := ~np.isin(labels, classes)).any():
            raise unknown("class", labels[is_strange].tolist()[0], classes.tolist())
        responses = _by_expert(table, len(classes))
        if not self.__sklearn_is_fitted__():
            self.gives_scores_ = _find_scores(responses, classes, self.response_method)
            self.classes_ = classes
        elif self.response_method == "auto":
            _refuse_new_scores(responses, self.gives_scores_)
        so_far = self._so_far(Space.of(classes.tolist()), responses.shape[1])
        codes = np.searchsorted(classes, labels).astype(float)
        self._fitted = so_far.after(_as_probabilities(responses, self.gives_scores_), codes)
        return self


def _by_expert(table: Floats, classes: int) -> Floats:
    """(rows, experts, columns): one column each for two classes, and else one for each class."""
    width = 1 if classes == 2 else classes
    if table.shape[1] % width:
        raise MarketmixError(
            f"With {classes} classes, X needs a block of {classes} columns for each expert, but "
            f"has {counted(table.shape[1], 'column')} (n_features = {table.shape[1]})."
        )
    return table.reshape(len(table), -1, width)


def _refuse_new_scores(responses: Floats, gives_scores: Array) -> None:
    if responses.min() < 0 and (is_new := (responses < 0).any(axis=(0, 2)) & ~gives_scores).any():
        raise MarketmixError(
            f"Expert {is_new.argmax()} gives negative scores, but its first batch was read as "
            "probabilities. Start again with response_method='decision_function'."
        )


def _find_scores(responses: Floats, classes: Array, method: str) -> Array:
    """Which experts give scores, and not probabilities."""
    if method not in _METHODS:
        raise unknown("response_method", method, _METHODS)
    if method != "auto":
        return np.full(responses.shape[1], method == "decision_function")
    totals = responses.sum(axis=2)
    least = 0 if responses.shape[2] == 1 else 1 - _SUM_SLACK
    negatives, wrong_sums = responses < 0, (totals < least) | (totals > 1 + _SUM_SLACK)
    if not (negatives.any() or wrong_sums.any()):  # far quicker than a search by expert
        return np.zeros(responses.shape[1], bool)
    is_negative = negatives.any(axis=(0, 2))
    gives_scores = is_negative | wrong_sums.any(axis=0)
    for expert in np.flatnonzero(gives_scores):
        if _holds_labels(responses[:, expert], classes):
            raise MarketmixError(
                f"The columns of expert {expert} seem to hold class labels, but X must hold "
                "probabilities or scores. Pass each model's predict_proba, or one-hot encode its "
                "labels. If they are scores, pass response_method='decision_function'."
            )
    if (is_doubtful := gives_scores & ~is_negative).any():
        warnings.warn(
            f"Expert {is_doubtful.argmax()} is read as giving scores, since its numbers are not "
            "probabilities. If they are percentages, divide by 100. If they are scores, pass "
            "response_method='decision_function'.",
            stacklevel=4,
        )
    return np.asarray(gives_scores)


def _holds_labels(block: Floats, classes: Array) -> bool:
    """Whether one expert's columns hold classes, or their positions, and not scores."""
    label_sets = [set(range(len(classes)))]
    if classes.dtype.kind in "iuf":
        if len(classes) == 2 and classes[0] < 0 < classes[1]:
            return False  # labels such as ±1 are also scores of the right sign
        label_sets.append(set(classes.tolist()))
    columns = [set(column[~np.isnan(column)].tolist()) for column in block.T]
    for labels in label_sets:
        label_columns = [values for values in columns if values <= labels]
        # A single constant column proves nothing: a reference class always has the score 0.
        if len(label_columns) == len(columns) or any(len(values) > 1 for values in label_columns):
            return True
    return False


def _as_probabilities(responses: Floats, gives_scores: Array) -> Floats:
    """(rows, experts, classes). A score is taken for log odds."""
    is_binary, chances = responses.shape[2] == 1, responses
    if gives_scores.any():
        chances, scores = responses.copy(), responses[:, gives_scores]
        chances[:, gives_scores] = expit(scores) if is_binary else softmax(scores, axis=2)
        # A softmax would turn a block with one gap into an absence, which hides the mistake.
        is_gappy = np.isnan(responses).any(axis=2)
        chances[is_gappy] = responses[is_gappy]
    return with_complement(chances[:, :, 0], yes=1) if is_binary else chances
