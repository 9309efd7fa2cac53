"""scikit-learn's own checks, and life without scikit-learn."""

import subprocess
import sys

import pytest
from sklearn.utils.estimator_checks import check_estimator

from marketmix.estimators import CombiningClassifier, CombiningRegressor

pytestmark = [
    pytest.mark.filterwarnings("ignore:Expert . is read as giving scores"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning"),
]

# Each of these fits three or more classes on a number of columns that they do not divide, so the
# columns cannot be a block for each expert. With two classes, below, every one of them passes.
WITHOUT_WHOLE_BLOCKS = {
    "check_classifiers_classes",
    "check_classifiers_train",
    "check_dtype_object",
    "check_estimators_fit_returns_self",
    "check_estimators_overwrite_params",
    "check_estimators_partial_fit_n_features",
    "check_n_features_in_after_fitting",
    "check_positive_only_tag_during_fit",
    "check_readonly_memmap_input",
}


class GivenTwoClasses(CombiningClassifier):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def failures(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    return {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}


def test_the_regressor_passes_every_check():
    assert failures(CombiningRegressor()) == {}


def test_the_classifier_fails_only_where_the_columns_are_not_whole_blocks():
    failed = failures(CombiningClassifier())
    assert failed.keys() <= WITHOUT_WHOLE_BLOCKS
    for error in failed.values():
        assert "X needs a block of" in str(error.__cause__ or error)


def test_the_classifier_passes_those_checks_with_two_classes():
    # The one left wants three classes to be refused, as this subclass's tag claims that they are.
    assert failures(GivenTwoClasses()).keys() <= {"check_classifier_not_supporting_multiclass"}


def test_only_the_estimators_need_scikit_learn():
    script = """
import sys
sys.modules["sklearn"] = None
from marketmix import *
print("the rest works")
from marketmix.estimators import CombiningRegressor
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.stdout == "the rest works\n"
    assert finished.stderr.endswith("pip install 'marketmix[sklearn]'\n")
