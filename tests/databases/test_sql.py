"""SQLite and PostgreSQL are read without write access, in memory or streamed, and no password is disclosed."""

import sqlite3
import sys
import traceback
from contextlib import closing

import pandas as pd
import pytest
from click.testing import CliRunner
from database_factories import convert_to_long, list_flags, write_sqlite
from postgres_server import PASSWORD

import geosieve
from geosieve import DataError
from geosieve.cli import main

WRITING_QUERIES = [
    "DELETE FROM results",
    "SELECT 1; DROP TABLE results",
    "SELECT * INTO copied FROM results",
    "WITH gone AS (DELETE FROM results RETURNING *) SELECT * FROM gone",
    "/* SELECT */ UPDATE results SET value = 0",
]


@pytest.fixture
def sqlite_path(wide, tmp_path):
    return write_sqlite(tmp_path / "data base#1.sqlite", results=convert_to_long(wide))


@pytest.fixture(scope="module")
def engine(postgres_url, wide):
    import sqlalchemy

    engine = sqlalchemy.create_engine(postgres_url, poolclass=sqlalchemy.NullPool)
    convert_to_long(wide).to_sql("results", engine, index=False, dtype={"value": sqlalchemy.Numeric(8, 1)})
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE SEQUENCE counter")
    return engine


def test_sqlite_needs_no_sqlalchemy_and_is_not_modified(sqlite_path, wide_result, monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    content = sqlite_path.read_bytes()
    with closing(sqlite3.connect(sqlite_path)) as connection:
        for data in (sqlite_path, f"sqlite:///{sqlite_path}", connection):
            assert list_flags(geosieve.screen(data)) == list_flags(wide_result)
        assert connection.execute("PRAGMA query_only").fetchone() == (0,)
    for query in WRITING_QUERIES:
        with pytest.raises(DataError, match="read-only"):
            geosieve.screen(sqlite_path, query=query)
    assert sqlite_path.read_bytes() == content
    with pytest.raises(DataError, match=r"geosieve\[sql\]"):
        geosieve.screen("postgresql://user:secret@/database")


def test_query_selects_among_tables(wide, wide_result, tmp_path):
    samples = wide[["sample", "site", "hole", "depth"]]
    path = write_sqlite(tmp_path / "two.db", samples=samples, **{"lab results": wide[["sample", "LL", "PL", "su"]]})
    with pytest.raises(DataError, match="2 tables: lab results, samples"):
        geosieve.screen(path)
    assert geosieve.read(path, query="lab results").shape == (len(wide), 4)
    query = "SELECT * FROM samples s JOIN \"lab results\" r ON s.sample = r.sample WHERE site <> 'a; b' -- all\n;"
    assert list_flags(geosieve.screen(path, query=query)) == list_flags(wide_result)
    assert geosieve.detect(path, query=query.replace("<> 'a; b'", "= 'S0'")).outliers["sample"].tolist() == ["U4"]
    for query, message in [("SELECT * FROM missing", "no such table"), ("SELECT * FROM samples LIMIT 0", "no rows")]:
        with pytest.raises(DataError, match=message):
            geosieve.screen(path, query=query)
    with pytest.raises(DataError, match="only to a database"):
        geosieve.screen(wide, query="samples")


def test_sqlite_column_may_mix_numbers_and_text(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "mixed.db")) as connection, connection:
        connection.execute("CREATE TABLE results (depth, su, photo)")
        rows = [(depth, 20.5 + depth, bytes(99)) for depth in range(1, 9)]
        connection.executemany("INSERT INTO results VALUES (?, ?, ?)", [*rows, (9.5, "n/a", None), (10, 310, None)])
    result = geosieve.detect(path)
    assert result.outliers[["value", "source"]].to_numpy().tolist() == [[310, "mixed.db, record 10"]]
    assert result.not_assessed["reason"].tolist() == ["'n/a' marks no result"]


@pytest.mark.parametrize("has_output", [False, True])
@pytest.mark.usefixtures("streams_queries")
def test_streamed_query_matches_table_in_memory(sqlite_path, wide, wide_result, tmp_path, has_output):
    result = geosieve.screen(sqlite_path, out=tmp_path / "out" if has_output else None)
    assert not hasattr(result, "cell_flags")
    assert list_flags(result) == list_flags(wide_result)
    pd.testing.assert_frame_equal(result.sites, wide_result.sites, rtol=1e-6)
    records = convert_to_long(wide).set_index("result_id").loc[result.outliers["record"]]
    assert records["value"].tolist() == result.outliers["value"].tolist()


@pytest.mark.parametrize("is_streamed", [False, True])
def test_postgres_gives_flags_of_wide_table(engine, postgres_url, wide_result, request, is_streamed):
    if is_streamed:
        request.getfixturevalue("streams_queries")
    query = "SELECT * FROM results WHERE site LIKE 'S%' AND hole::text <> ':none' ORDER BY result_id"
    assert list_flags(geosieve.screen(postgres_url, query=query)) == list_flags(wide_result)


def test_postgres_is_read_only_through_every_kind_of_connection(engine, postgres_url, wide):
    autocommit_engine = engine.execution_options(isolation_level="AUTOCOMMIT")
    with engine.connect() as idle, engine.begin() as in_transaction, autocommit_engine.connect() as autocommit:
        for data in (postgres_url, engine.url, engine, autocommit_engine, idle, in_transaction, autocommit):
            assert len(geosieve.read(data)) == len(wide)
            with pytest.raises(DataError, match="read-only transaction"):
                geosieve.read(data, query="SELECT nextval('counter')")
        assert not idle.in_transaction()
        # The caller's own transaction can still write.
        assert in_transaction.exec_driver_sql("SELECT nextval('counter')").scalar() == 1


@pytest.mark.usefixtures("streams_queries")
def test_output_holds_no_password(engine, postgres_url, tmp_path):
    command = ["screen", postgres_url, "--query", "results", "--out", str(tmp_path)]
    completed = CliRunner().invoke(main, command, catch_exceptions=False)
    assert completed.exit_code == 0
    assert PASSWORD not in completed.output
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) > 10
    assert not [path for path in files if PASSWORD.encode() in path.read_bytes()]


@pytest.mark.parametrize("function", [geosieve.screen, geosieve.detect, geosieve.profile, geosieve.read])
def test_errors_hold_no_password(engine, postgres_url, function):
    address, secret = postgres_url.rpartition("@")[2], "hunter" + "2x"
    cases = [
        (f"postgresql+psycopg://geosieve:{secret}@{address}", None, "authentication failed"),
        (f"postgresql+psycopg://geosieve@{address}?password={secret}", None, "authentication failed"),
        (f"postgresql+psycopg://geosieve:a@{secret}@{address}", None, "malformed"),
        (f"nonsense://geosieve:{secret}@{address}", None, "not a database"),
        (f"user=geosieve password={secret}", None, "malformed"),
        (postgres_url, f'SELECT * FROM "{PASSWORD}"', "does not exist"),
    ]
    for url, query, message in cases:
        with pytest.raises(DataError, match=message) as raised:
            function(url, query=query)
        text = "".join(traceback.format_exception(raised.value))
        assert secret not in text
        assert PASSWORD not in text
