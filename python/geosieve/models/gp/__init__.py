"""The robust heteroskedastic Gaussian process (Cowley 2022)."""

from typing import TYPE_CHECKING

import lazy_loader

from geosieve.models.gp import motor
from geosieve.models.gp.model import MisspecificationWarning

__all__ = ["MisspecificationWarning", "RobustHetGP", "motor"]

# The estimator is loaded on first access, so that `profile` does not import scikit-learn.
if not TYPE_CHECKING:
    __getattr__, _, _ = lazy_loader.attach("geosieve.estimators", submod_attrs={"gp": ["RobustHetGP"]})
