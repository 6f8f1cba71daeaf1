"""A screening on a Dask cluster, which these tests start on loopback, equals one in this process."""

import os
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from database_factories import assert_same_screening, make_database, write_parts

import geosieve
from geosieve import DataError
from geosieve.cli import main

pytestmark = pytest.mark.usefixtures("small_batches")


@pytest.fixture(scope="module")
def frame():
    return make_database(150)


@pytest.fixture(scope="module")
def expected(frame):
    return geosieve.screen(frame, fdr=0.1)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    # The command has no default client either.
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def test_missing_dask_names_extra(frame, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(DataError, match=r"geosieve\[dask\]"):
        geosieve.screen(frame, client="unused")


@pytest.mark.parametrize("address", ["127.0.0.1:port", "nonsense://127.0.0.1:1"])
def test_malformed_address_starts_no_client(frame, monkeypatch, address):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(distributed.Client, "__init__", lambda *_, **__: pytest.fail("A client was started."))
    with pytest.raises(DataError, match="Check its address"):
        geosieve.screen(frame, client=address)


def test_cluster_gives_same_result(frame, expected, client, scored_row_counts):
    assert_same_screening(geosieve.screen(frame, fdr=0.1, client=client), expected)
    assert not scored_row_counts
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_command_screens_parts_on_cluster(frame, expected, client, tmp_path, scored_row_counts):
    parts, output_directory = write_parts(frame, tmp_path / "parts"), tmp_path / "out"
    command = ["screen", str(parts), "--out", str(output_directory), "--scheduler", client.scheduler.address]
    assert CliRunner().invoke(main, command, catch_exceptions=False).exit_code == 0
    assert not scored_row_counts
    cells = pd.read_parquet(output_directory / "cells").pivot(index="row", columns="variable", values="probability")
    np.testing.assert_array_equal(cells.reindex_like(expected.cell_probability), expected.cell_probability)


def test_worker_of_another_version_is_refused(frame, expected, client):
    def set_version(version):
        from geosieve import _core

        _core.__version__ = version

    client.run(set_version, "0.0.0")
    try:
        with pytest.raises(DataError, match=r"A worker has geosieve 0\.0\.0"):
            geosieve.screen(frame, prior=expected.prior, client=client)
    finally:
        client.run(set_version, geosieve.__version__)


def test_lost_worker_does_not_change_result(frame, expected, client):
    def kill_at_first_batch():
        from geosieve.methods.mixture import MixtureMethod

        MixtureMethod.compute_scores = lambda *_: os.kill(os.getpid(), 9)

    killed_worker_address = min(client.nthreads())
    client.run(kill_at_first_batch, workers=[killed_worker_address])
    assert_same_screening(geosieve.screen(frame, fdr=0.1, client=client), expected)
    assert killed_worker_address not in client.nthreads()
