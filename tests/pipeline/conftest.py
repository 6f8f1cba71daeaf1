import pytest

from geosieve.methods.mahalanobis import MahalanobisMethod
from geosieve.methods.mixture import MixtureMethod


@pytest.fixture
def small_batches(monkeypatch):
    """Split 1,800 rows into four batches."""
    for method in (MixtureMethod, MahalanobisMethod):
        monkeypatch.setattr(method, "min_batch_row_count", 400)


@pytest.fixture
def scored_row_counts(monkeypatch):
    """The number of rows of each call of the mixture's sampler in this process."""
    row_counts, compute_scores = [], MixtureMethod.compute_scores

    def record_call(method, data, parameters, context):
        row_counts.append(len(data.values))
        return compute_scores(method, data, parameters, context)

    monkeypatch.setattr(MixtureMethod, "compute_scores", record_call)
    return row_counts
