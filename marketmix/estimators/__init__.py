"""scikit-learn estimators that combine experts' predictions. They need the `sklearn` extra.

`__init__.pyi` lists them. Each is imported on first use, so that this package can be looked at
where scikit-learn is missing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
