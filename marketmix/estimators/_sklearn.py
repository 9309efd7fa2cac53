"""What the estimators take from scikit-learn, or else an error that says how to install it."""

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets, unique_labels
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "marketmix.estimators needs scikit-learn 1.6 or later. "
        "Install it with: pip install 'marketmix[sklearn]'"
    ) from error

__all__ = [
    "BaseEstimator",
    "ClassifierMixin",
    "RegressorMixin",
    "check_classification_targets",
    "check_is_fitted",
    "unique_labels",
    "validate_data",
]
