import io
import warnings

import pytest
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    """Axes that are drawn when the test ends, which must raise no warning."""
    figure = Figure(layout="constrained")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield figure.subplots()
        figure.savefig(io.BytesIO(), dpi=40)
