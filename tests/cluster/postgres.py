"""A throwaway PostgreSQL server on loopback. As a program: `postgres.py COMMAND...` runs the command beside one,
with its URL in MENAGERIE_TEST_DATABASE_URL."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Self

from ports import free_port

PASSWORD = "not-for-logs"


def programs() -> Path:
    """Debian keeps the server's programs off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        sys.exit("PostgreSQL is not installed")
    return Path(found).resolve().parent


class Postgres:
    """`settings` are lines of postgresql.conf."""

    def __init__(self, *settings: str) -> None:
        self.settings = settings
        # PostgreSQL refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        self.port = free_port()
        self.url = self.url_of("postgres")

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="menagerie-postgres-"))
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(self.folder, self.user)
        access = ["--username=menagerie", "--pwfile=password", "--auth=scram-sha-256"]
        self.run("initdb", "--pgdata=data", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync", *access)
        ours = ["listen_addresses = '127.0.0.1'", f"port = {self.port}", "unix_socket_directories = ''"]
        with (self.folder / "data/postgresql.conf").open("a") as conf:
            print(*ours, "max_connections = 300", *self.settings, sep="\n", file=conf)
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if (self.folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def run(self, program: str, *arguments: str) -> str:
        command = [str(programs() / program), *arguments]
        return subprocess.check_output(command, cwd=self.folder, user=self.user, text=True).strip()

    def start(self) -> None:
        self.run("pg_ctl", "start", "--pgdata=data", "--log=log", "--wait")

    def stop(self, mode: str = "fast") -> None:
        """`immediate` is as good as a crash."""
        self.run("pg_ctl", "stop", "--pgdata=data", f"--mode={mode}", "--wait")

    def restart(self, mode: str = "fast", down_s: float = 0) -> None:
        self.stop(mode)
        time.sleep(down_s)
        self.start()

    def url_of(self, database: str) -> str:
        return f"postgres://menagerie:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def create(self, database: str) -> str:
        """Returns the new database's URL."""
        self.sql(f"CREATE DATABASE {database}")
        return self.url_of(database)

    def sql(self, text: str, database: str = "postgres") -> str:
        """A line for each row, with `|` between its values."""
        return self.run("psql", "--no-psqlrc", "--no-align", "--tuples-only", "--command", text, self.url_of(database))


if __name__ == "__main__":
    with Postgres() as server:
        status = subprocess.call(sys.argv[1:], env=os.environ | {"MENAGERIE_TEST_DATABASE_URL": server.url})
    sys.exit(status)
