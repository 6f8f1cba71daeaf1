"""A throwaway PostgreSQL server on loopback, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

PASSWORD = "tr0ub4dor-and-3"


def find_binary_directory():
    """Return the directory of `initdb` and `pg_ctl`, or None. Debian keeps them off the path."""
    paths = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    return next((Path(path).resolve().parent for path in paths if path), None)


@contextmanager
def run_server(binary_directory):
    """Yield the URL of an empty database. Its server and files are gone afterwards."""
    # PostgreSQL refuses to run as root.
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
    with TemporaryDirectory(prefix="geosieve-postgres-") as directory:
        (password_path := Path(directory, "password")).write_text(PASSWORD)
        if user:
            shutil.chown(directory, user)
            shutil.chown(password_path, user)

        def run_program(name, *arguments):
            command = [binary_directory / name, "--pgdata", Path(directory, "data"), *arguments]
            subprocess.run(command, user=user, cwd=directory, stdout=subprocess.DEVNULL, check=True)

        authentication = ["--username=geosieve", f"--pwfile={password_path}", "--auth=scram-sha-256"]
        run_program("initdb", *authentication, "--encoding=UTF8", "--no-locale", "--no-sync")
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        options = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        run_program("pg_ctl", "--options", options, "--log", Path(directory, "log"), "--wait", "start")
        try:
            yield f"postgresql+psycopg://geosieve:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run_program("pg_ctl", "--mode=immediate", "--wait", "stop")
