"""Bayesian outlier detection for sparse, multivariate geotechnical data."""

import lazy_loader

# Each name in `__init__.pyi` is imported on first use, so `geosieve --help` does not load pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
