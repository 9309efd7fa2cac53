import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.datasets import make_classification, make_regression
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import marketmix as mm
from marketmix.estimators import CombiningClassifier, CombiningRegressor


def numbers(rows=80):
    rng = np.random.default_rng(0)
    y = rng.normal(10, 3, rows)
    table = y[:, None] + rng.normal(size=(rows, 4)) * [0.5, 1, 2, 4]
    table[rng.random(table.shape) < 0.15] = np.nan
    return table, y


def blocks(classes, rows=80):
    """Three experts' probabilities as (rows, experts, classes), as columns, and the classes."""
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.ones(classes), (rows, 3))
    y = np.array([rng.choice(classes, p=row[0]) for row in chances])
    return chances, chances[:, :, 1] if classes == 2 else chances.reshape(rows, -1), y


CASES = [
    *((CombiningRegressor, rule, *numbers()) for rule in ("auto", "mlpol", "boa")),
    *((CombiningClassifier, rule, *blocks(n)[1:]) for rule in ("auto", "gaa") for n in (2, 3)),
]
each_case = pytest.mark.parametrize(("kind", "rule", "table", "y"), CASES)


def issued(model, table):
    return getattr(model, "predict_proba", model.predict)(table)


@pytest.mark.parametrize("labels", [["no", "yes"], [1, 2], [False, True], [2, 1, 0], list("cab")])
def test_bayes_gives_the_posterior_mixture_of_sorted_classes(labels):
    chances, table, codes = blocks(len(labels), rows=12)
    classes = np.sort(labels)
    model = CombiningClassifier("bayes", loss="log").fit(table, classes[codes])
    posterior = chances[np.arange(12), :, codes].prod(axis=0)
    expected = np.einsum("e,rec->rc", posterior / posterior.sum(), chances)
    assert model.weights_ == pytest.approx(posterior / posterior.sum())
    assert model.predict_proba(table) == pytest.approx(expected)
    assert model.predict(table).tolist() == classes[expected.argmax(axis=1)].tolist()


def test_nan_is_an_absent_expert():
    table, y = numbers()
    model = CombiningRegressor("average").fit(table, y)
    assert model.predict(table) == pytest.approx(np.nanmean(table, axis=1))
    assert model.predict([[np.nan] * 4]).tolist() == [y[-1]]


@pytest.mark.parametrize("rule", ["auto", "mlpol"])
def test_the_next_prediction_is_that_of_a_replay(rule):
    table, y = numbers()
    model = CombiningRegressor(rule).fit(table[:-1], y[:-1])
    run = mm.replay(mm.Forecasts(table, y), rule)
    assert model.predict(table[-1:]) == pytest.approx(run.predictions[-1:])
    assert model.learner_.predict(table[-1]) == pytest.approx(run.predictions[-1])


def test_numbers_from_0_to_1_stay_numbers():
    model = CombiningRegressor("average").fit([[0.2, 0.4], [0.9, 0.7]], [0, 1])
    assert model.predict([[0.1, 0.3]]) == pytest.approx([0.2])


@each_case
def test_batches_learn_what_one_fit_does(kind, rule, table, y):
    model, named = kind(rule), {"classes": np.unique(y)} if kind is CombiningClassifier else {}
    for rows in np.split(np.arange(len(y)), [1, 30]):
        model = pickle.loads(pickle.dumps(model.partial_fit(table[rows], y[rows], **named)))
    assert issued(model, table) == pytest.approx(issued(kind(rule).fit(table, y), table))


@each_case
def test_a_prediction_depends_on_no_other_row_and_changes_nothing(kind, rule, table, y):
    model = kind(rule).fit(table[:60], y[:60])
    before, together = pickle.dumps(model), issued(model, table[60:])
    alone = np.concatenate([issued(model, row[None]) for row in table[60:]])
    assert np.array_equal(together, alone)
    assert pickle.dumps(model) == before


def test_a_prior_goes_by_column_name():
    frame = pd.DataFrame({"ann": [0.5, 0.5], "bob": [0.5, 0.5]})
    model = CombiningClassifier("bayes", prior={"bob": 3, "ann": 1}).fit(frame, [0, 1])
    assert model.weights_ == pytest.approx([0.25, 0.75])
    assert model.learner_.experts == ("ann", "bob")


def test_a_zero_rules_nobody_out_unless_the_loss_is_named():
    table, y = [[0.0, 0.5], [0.5, 0.5]], [1, 0]
    assert CombiningClassifier("bayes").fit(table, y).weights_[0] > 0
    assert CombiningClassifier("bayes", loss="log").fit(table, y).weights_[0] == 0


@pytest.mark.parametrize("classes", [2, 3])
def test_scores_are_read_as_log_odds_beside_probabilities(classes):
    chances, _, y = blocks(classes)
    scores = np.random.default_rng(1).normal(size=(len(y), 1 if classes == 2 else classes))
    if classes == 2:
        table, read = np.c_[chances[:, 0, 1], scores], np.c_[expit(-scores), expit(scores)]
    else:
        table, read = np.c_[chances[:, 0], scores], softmax(scores, axis=1)
    model = CombiningClassifier("average").fit(table, y)
    assert model.gives_scores_.tolist() == [False, True]
    assert model.predict_proba(table) == pytest.approx((chances[:, 0] + read) / 2)


def test_percentages_do_not_pass_for_scores_in_silence():
    with pytest.warns(UserWarning, match="divide by 100") as caught:
        CombiningClassifier().fit([[60, 90], [20, 30]], [1, 0])
    assert caught[0].filename == __file__
    with pytest.raises(mm.MarketmixError, match="expert 0"):
        CombiningClassifier(response_method="predict_proba").fit([[60, 90], [20, 30]], [1, 0])


@pytest.mark.parametrize("classes", [[0, 1, 2], [1, 2], [-1, 0, 1], [10, 20, 30], list("abc")])
def test_columns_of_class_labels_are_refused(classes):
    codes = np.arange(30) % len(classes)
    y = np.array(classes)[codes]
    table = np.tile((codes if y.dtype.kind == "U" else y)[:, None], 6).astype(float)
    table[0, 0] = np.nan
    with pytest.raises(mm.MarketmixError, match="class labels"):
        CombiningClassifier().fit(table, y)


def test_columns_of_labels_among_probabilities_are_refused():
    _, table, y = blocks(3)
    with pytest.raises(mm.MarketmixError, match="class labels"):
        CombiningClassifier().fit(np.c_[y, table, y, y], y)


@pytest.mark.parametrize("classes", [[0, 1], [-1, 1]])
def test_two_labels_that_are_also_probabilities_or_scores_are_combined(classes):
    y = np.array(classes * 20)
    assert CombiningClassifier().fit(np.c_[y, y], y).score(np.c_[y, y], y) == 1


def test_one_hot_labels_are_combined():
    y = np.arange(30) % 3
    table = np.tile(np.eye(3)[y], 2)
    assert CombiningClassifier().fit(table, y).score(table, y) == 1


def test_a_stacking_regressor_learns_to_follow_its_good_model():
    features, y = make_regression(300, 5, noise=5, random_state=0)
    models = [("line", LinearRegression()), ("mean", DummyRegressor())]
    stack = StackingRegressor(models, CombiningRegressor("mlpol")).fit(features[:200], y[:200])
    assert stack.score(features[200:], y[200:]) > 0.95  # their average scores 0.75


@pytest.mark.parametrize("classes", [2, 3])
def test_a_stacking_classifier_learns_to_follow_its_good_models(classes):
    features, y = make_classification(
        300, 6, n_informative=4, n_classes=classes, n_clusters_per_class=1, random_state=0
    )
    models = [("logit", LogisticRegression()), ("svm", LinearSVC()), ("prior", DummyClassifier())]
    stack = StackingClassifier(models, CombiningClassifier("bayes")).fit(features, y)
    final = stack.final_estimator_
    assert final.gives_scores_.tolist() == [False, True, False]
    assert final.weights_[2] < 1e-6
    assert stack.score(features, y) > stack.estimators_[0].score(features, y) - 0.05


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (([[0.5, 0.5]], [7]), "Unknown class"),
        (([[0.5, 0.5]], [1], [0, 1, 2]), "classes must stay"),
        (([[0.5, 0.5], [0.5, 1.5]], [1, 1]), "Round 1, expert 1"),
    ],
)
def test_a_bad_batch_is_refused_and_teaches_nothing(batch, message):
    model = CombiningClassifier("bayes").partial_fit([[0.6, 0.9]], [1], classes=[0, 1])
    with pytest.raises(mm.MarketmixError, match=message):
        model.partial_fit(*batch)
    assert model.weights_ == pytest.approx([0.4, 0.6])


def test_a_fit_that_fails_leaves_the_estimator_unfitted():
    model = CombiningRegressor().fit(*numbers()).set_params(rule="mlpoll")
    with pytest.raises(mm.MarketmixError, match="Did you mean 'mlpol'"):
        model.fit([[1.0]], [1.0])
    with pytest.raises(NotFittedError):
        model.predict([[1.0]])


def test_scores_after_a_first_batch_that_looked_like_probabilities_name_the_option():
    model = CombiningClassifier().partial_fit([[0.2, 0.9], [0.6, 0.4]], [0, 1], classes=[0, 1])
    with pytest.raises(mm.MarketmixError, match=r"Expert 1 gives negative scores.*response_method"):
        model.partial_fit([[0.3, -1.5]], [0])
