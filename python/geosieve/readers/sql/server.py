"""Any database that SQLAlchemy supports. No message or chained exception from here holds a password."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from geosieve.errors import DataError
from geosieve.readers.sql.credentials import find_passwords, redact_passwords
from geosieve.readers.sql.query import QueryResult, build_statement, iterate_chunks

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

_READ_ONLY_TRANSACTION = "SET TRANSACTION READ ONLY"
_DIALECTS_WITH_READ_ONLY_TRANSACTIONS = frozenset({"postgresql", "mysql", "mariadb", "oracle"})
_URL_ADVICE = "Write it as postgresql://user:password@host/database, with any @ in the password as %40."


@contextmanager
def query_server(database: object, query: str | None) -> Iterator[QueryResult]:
    """Run `query` on a URL, an engine or a connection, in a transaction that is always rolled back."""
    try:
        import sqlalchemy
    except ImportError:
        raise DataError("A database URL needs SQLAlchemy. Install geosieve[sql] and the database's driver.") from None

    url = _get_url(database)
    if url.get_backend_name() == "sqlite" and isinstance(database, sqlalchemy.URL):
        from geosieve.readers.sql.sqlite import query_sqlite_file

        with query_sqlite_file(Path(url.database or ""), query) as result:
            yield result
        return
    passwords = find_passwords(url.render_as_string(hide_password=False)) | find_passwords(query or "")
    name = url.database.replace("\\", "/").rpartition("/")[2] if url.database else url.get_backend_name()
    action = f"Connecting to {name}"
    try:
        with ExitStack() as stack:
            connection = _connect(database, url, stack)
            action = f"The query on {name}"
            yield QueryResult(name=name, chunks=_execute_query(connection, query, name, stack))
            return
    except sqlalchemy.exc.SQLAlchemyError as error:
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0].rstrip(".")
    # Raised outside the handler, so that the driver's exception is not attached as its context.
    raise DataError(f"{action} failed: {redact_passwords(cause, passwords)}.")


def _get_url(database: object) -> URL:
    import sqlalchemy

    if isinstance(database, sqlalchemy.Engine | sqlalchemy.Connection):
        return database.engine.url
    if isinstance(database, sqlalchemy.URL):
        return database
    assert isinstance(database, str | os.PathLike)
    try:
        url = sqlalchemy.make_url(os.fspath(database).strip())
    except sqlalchemy.exc.ArgumentError, ValueError:
        url = None
    # An unescaped @ in the password moves the rest of it into the host or the database name.
    if url is None or "@" in f"{url.host}{url.database}":
        raise DataError(f"The database URL is malformed. {_URL_ADVICE}")
    return url.set(drivername="postgresql") if url.drivername == "postgres" else url


def _connect(database: object, url: URL, stack: ExitStack) -> Connection:
    """Return a connection inside a transaction or savepoint that `stack` rolls back."""
    import sqlalchemy

    if isinstance(database, sqlalchemy.Connection) and not _is_autocommit(database):
        connection = database
    else:
        if isinstance(database, sqlalchemy.Engine | sqlalchemy.Connection):
            engine = database.engine
        else:
            try:
                engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
            except ImportError as error:
                raise DataError(f"{url.drivername} needs the driver {error.name}. Install it.") from None
            except sqlalchemy.exc.NoSuchModuleError:
                raise DataError(f"{url.drivername} is not a database that SQLAlchemy knows. {_URL_ADVICE}") from None
            stack.callback(engine.dispose)
        connection = stack.enter_context(engine.connect())
        if _is_autocommit(connection):
            connection.execution_options(isolation_level="SERIALIZABLE")
    is_nested = connection.in_transaction()
    stack.callback((connection.begin_nested() if is_nested else connection.begin()).rollback)
    dialect_name = connection.dialect.name
    # Only PostgreSQL can make the rest of an open transaction read-only, until its savepoint is rolled back.
    if dialect_name == "postgresql" or (dialect_name in _DIALECTS_WITH_READ_ONLY_TRANSACTIONS and not is_nested):
        connection.exec_driver_sql(_READ_ONLY_TRANSACTION)
    return connection


def _is_autocommit(connection: Connection) -> bool:
    return getattr(connection.connection.dbapi_connection, "autocommit", False) is True


def _execute_query(connection: Connection, query: str | None, name: str, stack: ExitStack) -> Iterator[object]:
    import sqlalchemy

    statement = build_statement(
        query,
        name,
        lambda: sorted(sqlalchemy.inspect(connection).get_table_names()),
        connection.dialect.identifier_preparer.quote_identifier,
    )
    # `stream_results` selects a server-side cursor, and `no_parameters` keeps a % in the statement literal.
    options = {"stream_results": True, "no_parameters": True}
    result = stack.enter_context(connection.exec_driver_sql(statement, execution_options=options))
    return iterate_chunks(result.fetchmany, list(result.keys()))
