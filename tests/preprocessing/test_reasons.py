"""A reason states the true ratio, and suggests a cause only where it fits."""

import numpy as np
import pytest

from geosieve.methods.reasons import describe_ratios


@pytest.mark.parametrize(
    ("value", "expected", "lower", "upper", "reason"),
    [
        (96, 17.9, 7.4, 43, "about 5.4 times the expected value"),
        (205, 20, 15, 27, "about 10 times the expected value: a decimal slip?"),
        (260, 20, 12, 33, "about 13 times the expected value: a decimal slip?"),
        (260, 20, 19, 21, "about 13 times the expected value"),
        (2.1, 20, 15, 27, "about 1/10 of the expected value: a decimal slip?"),
        (8, 20, 15, 27, "about 0.4 times the expected value"),
        (0.02, 20, 15, 27, "about 1/1,000 of the expected value: another unit?"),
        (-21, 20, 15, 27, "fits with the opposite sign"),
        (0.5, 20, -1, 41, "below the expected value"),
        (90, 20, -1, 41, "above the expected range"),
    ],
)
def test_reason_fits_the_ratio(value, expected, lower, upper, reason):
    assert describe_ratios(*np.array([[value], [expected], [lower], [upper]], float)).tolist() == [reason]
