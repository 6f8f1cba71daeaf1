import importlib.util
import os

import pytest
from database_factories import make_laboratory_results
from postgres_server import find_binary_directory, run_server

import geosieve


@pytest.fixture(scope="session")
def wide():
    return make_laboratory_results(20)


@pytest.fixture(scope="session")
def wide_result(wide):
    return geosieve.screen(wide)


@pytest.fixture(scope="session")
def postgres_url():
    binary_directory = find_binary_directory()
    if binary_directory is None or not all(map(importlib.util.find_spec, ("sqlalchemy", "psycopg"))):
        is_required = os.environ.get("GEOSIEVE_REQUIRE_SERVICES") == "1"
        (pytest.fail if is_required else pytest.skip)("needs PostgreSQL, SQLAlchemy and psycopg")
    with run_server(binary_directory) as url:
        yield url


@pytest.fixture
def streams_queries(monkeypatch):
    """Screen the result of any query on disk, in batches of about 200 records."""
    monkeypatch.setattr("geosieve.pipeline.run_setup.MAX_IN_MEMORY_CELL_COUNT", 0)
    monkeypatch.setattr("geosieve.methods.mixture.MixtureMethod.min_batch_row_count", 200)
