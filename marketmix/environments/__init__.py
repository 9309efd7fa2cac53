"""Gymnasium and PettingZoo environments over an `Episode`. They need the `environments` extra.

`__init__.pyi` lists them. Each is imported on first use, so that this package can be looked at
where those libraries are missing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
