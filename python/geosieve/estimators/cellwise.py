"""A scikit-learn outlier detector that fits the mixture on one table, and scores new rows cell by cell."""

import json
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from geosieve._core.mixture import MixturePrior
from geosieve.errors import DataError
from geosieve.methods.base import RunContext
from geosieve.methods.mixture import MixtureMethod
from geosieve.models.mixture.settings import SamplerSettings
from geosieve.pipeline.batch_task import BatchTask
from geosieve.pipeline.config import FlagRule, RunConfig
from geosieve.pipeline.runner import Resources, fit_sample
from geosieve.pipeline.sources import InMemorySource
from geosieve.preprocessing.columns import ColumnSelection
from geosieve.preprocessing.scale_selection import ScaleOption
from geosieve.results.data import CellStore
from geosieve.tables.provenance import Provenance
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray, IntArray

_MIN_ROW_COUNT = 4
_MAX_PROBABILITY_THRESHOLD = 0.5
_LOG_FLOOR_STD_COUNT = 20
_SITE_COLUMN = "\0site"
_NEW_ROW_SETTINGS = SamplerSettings(burn_in_sweeps=8, min_sweeps=16, tolerance=0.02, min_row_updates_with_outlier=0)
# On a linear scale, every value beyond this many standard deviations from the mean is scored alike.
_MAX_LINEAR_STD_COUNT = 50


class CellwiseOutlierDetector(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """Finds the cells of new rows that do not fit a training table. Both may hold errors and missing values.

    `fit` samples the posterior of `geosieve.detect`'s mixture, with every column as a variable. Each new row is then
    assessed alone under that posterior, so its score does not depend on the other new rows. Recognized column names
    bring their scales and physical rules.

    Args:
        contamination: `predict` calls a row an outlier if its probability exceeds 0.5, or if it would rank within
            this fraction of the training rows, rounded down. With 0, only the probability counts.
        scales: "log", "linear" or "asinh", for all columns or as a mapping from columns.
        random_state: Seeds the sampler.

    Attributes:
        offset_: `decision_function` is `score_samples` minus this.

    Example:
        >>> import geosieve, numpy
        >>> X = numpy.random.default_rng(0).normal(10, 1, (100, 3))
        >>> detector = geosieve.CellwiseOutlierDetector().fit(X)
        >>> detector.predict([[10, 10, 10], [10, 30, numpy.nan]]).tolist()
        [1, -1]
        >>> detector.predict_cell_proba([[10, 30, numpy.nan]]).round().tolist()
        [[0.0, 1.0, nan]]
    """

    offset_: float
    _task: BatchTask[MixturePrior]
    _seed: int
    _mean: FloatArray
    _std: FloatArray
    _other_soil_variance: float

    def __init__(
        self,
        *,
        contamination: float = 0.005,
        scales: ScaleOption = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.contamination = contamination
        self.scales = scales
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit on `X` of shape (n_samples, n_features). `y` is ignored."""
        if not (isinstance(self.contamination, Real) and 0 <= self.contamination <= 0.5):
            raise DataError(f"contamination must be a number in [0, 0.5]; got {self.contamination!r}.")
        values = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", ensure_min_samples=_MIN_ROW_COUNT)
        self._seed = int(check_random_state(self.random_state).randint(2**31))
        table = Table(self._create_frame(values), Provenance(name="X"))
        selection = ColumnSelection(variables=list(table.frame.columns), trend=[], group=False)
        config = RunConfig(selection=selection, scales=self.scales, flag_rule=FlagRule(), seed=self._seed)
        method = MixtureMethod()
        fit = fit_sample(InMemorySource(table), method, config, Resources())
        scores = method.compute_scores(fit.sample, fit.shared_fit.parameters, RunContext(seed=self._seed))
        assert scores.details is not None and scores.details.posterior is not None
        mean = scores.details.posterior["beta"].mean(axis=(0, 1))[0]
        covariance = scores.details.posterior["sigma"].mean(axis=(0, 1))
        if not np.isfinite(mean).any():
            raise DataError(f"No column of X has the {_MIN_ROW_COUNT} distinct rows with a value that a fit needs.")
        self._mean, self._std = mean, np.sqrt(np.diag(covariance))

        # A row with no site is a group of its own, and is assessed under the prior alone.
        plan = replace(fit.sample.plan, columns=replace(fit.sample.columns, site=_SITE_COLUMN))
        # A new row may have a value of 0 or less in a column on the log scale, although the training rows had none.
        log_floors = {
            name: float(plan.scales[name].inverse(level - _LOG_FLOOR_STD_COUNT * std))
            for name, level, std in zip(plan.columns.variables, self._mean, self._std, strict=True)
            if plan.scales[name].name == "log"
        }
        self._task = BatchTask(
            method=MixtureMethod(is_screening=True, sampler_settings=_NEW_ROW_SETTINGS),
            plan=replace(plan, log_floors={**log_floors, **plan.log_floors}),
            parameters=_convert_to_prior(mean, covariance, np.isfinite(fit.sample.model_input.y).sum(axis=0)),
        )
        self._other_soil_variance = json.loads(self._task.parameters.to_json())["model"]["soil_variance"]
        self.offset_ = -self._compute_threshold(values)
        return self

    def predict_cell_proba(self, X: Any) -> FloatArray:
        """Return the probability that each cell is an outlier, in the shape of `X`. It is NaN for an empty cell.

        A cell is an outlier if it is an error, or if its row belongs to another population and it is far from the mean.
        """
        values = self._validate_new_rows(X)
        store, plan = self._assess_rows(values), self._task.plan
        assert store.rows.other_soil is not None
        columns = zip(plan.columns.variables, values.T, strict=True)
        transformed = np.column_stack([plan.scales[name].forward(column) for name, column in columns])
        z_scores = np.nan_to_num((transformed - self._mean) / self._std, nan=np.inf)
        # The other population's share of the density at this distance, at even odds.
        variance = self._other_soil_variance
        weights = 1 / (1 + np.sqrt(variance) * np.exp(-0.5 * (1 - 1 / variance) * np.minimum(abs(z_scores), 1e3) ** 2))
        probability = store.cells.probability
        other_soil_probability: FloatArray = np.nan_to_num(store.rows.other_soil[:, None] * weights)
        return probability + (1 - probability) * other_soil_probability

    def score_samples(self, X: Any) -> FloatArray:
        """Return minus the probability that a row holds an error, or as a whole belongs to another population."""
        return -self._compute_row_probability(self._validate_new_rows(X))

    def decision_function(self, X: Any) -> FloatArray:
        """Return a score for each row that is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> IntArray:
        """Return -1 for each row that is an outlier, and 1 for the others."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _validate_new_rows(self, X: Any) -> FloatArray:
        check_is_fitted(self)
        values: FloatArray = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=False)
        return values

    def _create_frame(self, values: FloatArray) -> pd.DataFrame:
        return pd.DataFrame(values, columns=getattr(self, "feature_names_in_", None))

    def _clip_linear_columns(self, values: FloatArray) -> FloatArray:
        """Limit the distance of each value on a linear scale, which could otherwise exceed the sampler's range."""
        plan, clipped = self._task.plan, values.copy()
        for index, name in enumerate(plan.columns.variables):
            if plan.scales[name].name == "linear" and np.isfinite(self._std[index]):
                half_width = _MAX_LINEAR_STD_COUNT * self._std[index]
                limits = plan.scales[name].inverse(self._mean[index] + np.array([-half_width, half_width]))
                clipped[:, index] = np.clip(values[:, index], limits[0], limits[1])
        return clipped

    def _assess_rows(self, values: FloatArray) -> CellStore:
        table = Table(
            self._create_frame(self._clip_linear_columns(values)).assign(**{_SITE_COLUMN: np.nan}), Provenance(name="X")
        )
        context = RunContext(seed=self._seed)
        result = self._task.run_batch(table, (), context, threshold=_MAX_PROBABILITY_THRESHOLD).result
        assert result is not None
        return result.store

    def _compute_row_probability(self, values: FloatArray) -> FloatArray:
        rows = self._assess_rows(values).rows
        assert rows.other_soil is not None
        return 1 - (1 - np.nan_to_num(rows.probability)) * (1 - np.nan_to_num(rows.other_soil).astype(float))

    def _compute_threshold(self, values: FloatArray) -> float:
        """Return the row probability that `contamination` of the training rows exceed, or 0.5 if that is lower."""
        if not (outlier_count := int(self.contamination * len(values))):
            return _MAX_PROBABILITY_THRESHOLD
        probabilities = np.sort(self._compute_row_probability(values))
        return min(float(probabilities[-outlier_count - 1]), _MAX_PROBABILITY_THRESHOLD)


def _convert_to_prior(mean: FloatArray, covariance: FloatArray, value_counts: IntArray) -> MixturePrior:
    """Return a posterior as a conjugate prior that is worth the training rows. A NaN mean leaves its column vague."""
    is_fitted = np.isfinite(mean)
    row_count = float(np.median(value_counts[is_fitted]))
    std = np.sqrt(np.diag(covariance))
    correlation = np.where(np.outer(is_fitted, is_fitted), covariance / np.outer(std, std), 0)
    np.fill_diagonal(correlation, 1)
    content = json.loads(MixturePrior.create_default(len(mean)).to_json())
    content["correlation"] = ((correlation + correlation.T) / 2).tolist()
    content["model"] |= {
        "dof": max(row_count, _MIN_ROW_COUNT),
        "level": {"centre": np.log(row_count), "spread": 0},
        "site_spread": 0,
        "column_spread": 0,
    }
    for index in np.flatnonzero(is_fitted).tolist():
        line = {"level": float(mean[index]), "slopes": [], "spread": float(std[index] / np.sqrt(row_count))}
        content["columns"][index] |= {"scatter": float(std[index]), "flat": line}
    return MixturePrior(json.dumps(content))
