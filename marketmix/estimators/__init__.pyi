from ._classifier import CombiningClassifier as CombiningClassifier
from ._regressor import CombiningRegressor as CombiningRegressor
