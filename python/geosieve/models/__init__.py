"""The statistical models: NumPy arrays in and out, with no table, pandas object or progress bar."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["gp"])
