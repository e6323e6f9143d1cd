"""What one worker asks of PostgreSQL when it is idle and when it is running, as the server itself counts it.

The running search has generations so short that it commits as often as a worker ever does.
"""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests/cluster"))

from cluster import Cluster, until
from postgres import Postgres

SECONDS = 10
TOTALS = """SELECT SUM(calls), COALESCE(SUM(calls) FILTER (WHERE query = 'COMMIT'), 0), SUM(total_exec_time),
    SUM(wal_bytes), (SELECT COUNT(*) FROM pg_stat_activity WHERE datname = 'work' AND client_port IS NOT NULL)
    FROM pg_stat_statements JOIN pg_database ON oid = dbid WHERE datname = 'work'"""


def measure(postgres: Postgres, state: str) -> None:
    postgres.sql("SELECT pg_stat_statements_reset()")
    started = time.monotonic()
    time.sleep(SECONDS)
    *totals, connections = postgres.sql(TOTALS).split("|")
    statements, commits, milliseconds, logged = (float(total) / (time.monotonic() - started) for total in totals)
    print(
        f"{state}: {connections} connections; each second {statements:.1f} statements, {commits:.1f} commits, "
        f"{milliseconds:.2f} ms of execution and {logged / 1000:.1f} kB of write-ahead log"
    )


def main(binary: str) -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        Postgres("shared_preload_libraries = 'pg_stat_statements'") as postgres,
        Cluster(binary, Path(scratch), postgres.create("work"), Path(scratch, "blobs").as_uri(), {}) as cluster,
    ):
        Path(scratch, "blobs").mkdir()
        postgres.sql("CREATE EXTENSION pg_stat_statements")
        # The first process pairs the database with its files, on a connection that a worker has no other use for.
        cluster.start(apis=1)[0].process.kill()
        cluster.start(workers=1)
        measure(postgres, "idle")
        api = cluster.start(apis=1)[0]
        settings = {"dataset_id": api.upload_example(), "target": "Class", "patience": None, "time_limit_s": 60}
        name = api.call("POST", "/v1/experiments", settings)["id"]
        until("a generation", lambda: api.get(f"/v1/experiments/{name}")["progress"]["generation"] is not None)
        api.process.kill()
        measure(postgres, "running")
        assert postgres.sql("SELECT status FROM experiments", "work") == "running"


if __name__ == "__main__":
    main(sys.argv[1])
