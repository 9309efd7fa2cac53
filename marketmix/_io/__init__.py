"""People's files as `Forecasts`, and combined forecasts as files. Polars loads only when used."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
