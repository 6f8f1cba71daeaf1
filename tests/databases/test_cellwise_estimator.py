"""`CellwiseOutlierDetector` is a scikit-learn outlier detector that scores new rows cell by cell."""

import numpy as np
import pytest
from database_factories import make_laboratory_results
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from geosieve import CellwiseOutlierDetector


def draw_rows(row_count, seed):
    return np.random.default_rng(seed).multivariate_normal([10] * 4, 0.8 + 0.2 * np.eye(4), row_count)


@pytest.fixture(scope="module")
def detector():
    training = draw_rows(150, seed=0)
    training[::15, 0] *= 10
    training[::7, 2] = np.nan
    return CellwiseOutlierDetector().fit(training)


@parametrize_with_checks([CellwiseOutlierDetector()])
def test_passes_scikit_learn_check(estimator, check):
    check(estimator)


def test_flags_cell_that_is_unusual_only_given_its_row(detector):
    probabilities = detector.predict_cell_proba([[11.5, 11.5, 11.5, 8], [11.5, 11.5, np.nan, 11.5], [8, 8, 8, 8]])
    np.testing.assert_array_equal(probabilities.round(), [[0, 0, 0, 1], [0, 0, np.nan, 0], [0, 0, 0, 0]])


@pytest.mark.parametrize("value", [20, 1000, 1e5, 1e7, 1e12, 0.01, -50])
def test_flags_row_that_is_far_in_every_column(detector, value):
    assert detector.predict([[value] * 4]).tolist() == [-1]
    assert (detector.predict_cell_proba([[value] * 4]) > 0.5).all()


def test_repeated_new_rows_do_not_mask_each_other(detector):
    assert (detector.predict(np.full((500, 4), 20)) == -1).all()


def test_clean_rows_are_seldom_flagged_after_contaminated_training(detector):
    assert np.mean(detector.predict(draw_rows(2000, seed=1)) == -1) < 0.02
    assert detector.predict([[100, 10, 10, 10], [np.nan] * 4]).tolist() == [-1, 1]


def test_works_in_pipeline():
    pipeline = make_pipeline(StandardScaler(), CellwiseOutlierDetector()).fit(draw_rows(100, seed=2))
    assert pipeline.predict([[10, 10, np.nan, 10], [10, 10, 10, 19]]).tolist() == [1, -1]


def test_column_names_bring_physical_rules():
    frame = make_laboratory_results(5)[["LL", "PL", "su"]]
    new_rows = frame.head(2).assign(su=[-30.0, 30.0])
    probabilities = CellwiseOutlierDetector().fit(frame).predict_cell_proba(new_rows)
    assert probabilities[0, 2] == 1
    assert probabilities[1, 2] < 0.5
