"""Combine forecasts and run prediction markets on one plugin engine.

`__init__.pyi` lists the public names. Each is imported on first use, which keeps
`import marketmix` and `marketmix --help` instant.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
