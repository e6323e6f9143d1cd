"""`migration.py BINARY`: moves a used SQLite installation to real PostgreSQL and S3 servers, and works on in it."""

import json
import os
import random
import re
import sqlite3
import subprocess
import sys
import tempfile
import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from cluster import EXAMPLES, OPENER, TOKEN, Node, until
from postgres import Postgres, programs
from s3 import KEY_ID, PREFIX, S3, SECRET

TABLE = (EXAMPLES / "breast-cancer.csv").read_bytes()
SETTINGS = {"target": "Class", "preset": "classic", "learners": ["naive_bayes"], "population_size": 4, "folds": 3}
# The target has its own.
NOT_COPIED = {"_sqlx_migrations", "installation", "loose_files"}


class Program:
    def __init__(self, binary: str, s3: S3) -> None:
        self.binary = binary
        self.environment = {"PATH": os.environ["PATH"], "MENAGERIE_TOKEN": TOKEN} | s3.environment

    @contextmanager
    def serving(self, folder: Path, *arguments: str) -> Iterator[Node]:
        """Ends with a kill."""
        node = Node([self.binary, "serve", "--threads=1", "--lease-s=3", *arguments], folder, self.environment)
        try:
            node.wait_to_listen()
            yield node
        finally:
            node.process.kill()
            node.process.wait()

    def says(self, code: int, text: str, *arguments: str, **variables: str) -> None:
        command, environment = [self.binary, *arguments], self.environment | variables
        ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)
        output = ran.stdout + ran.stderr
        assert ran.returncode == code and text in output, (arguments, ran.returncode, output)
        assert not any(secret in output for secret in [KEY_ID, SECRET, *variables.values()]), output

    def refuses_to_serve(self, text: str, *arguments: str, **variables: str) -> None:
        self.says(1, text, "serve", "--listen=127.0.0.1:0", *arguments, **variables)


def submit(api: Node, settings: dict[str, Any]) -> str:
    return f"/v1/experiments/{api.call('POST', '/v1/experiments', settings)['id']}"


def model_of(api: Node, experiment: str) -> str:
    until("an experiment to end", lambda: api.get(experiment)["status"] not in ("queued", "running"), pause_s=0.2)
    ended = api.get(experiment)
    assert ended["status"] == "succeeded", ended
    return str(ended["model_id"])


def upload_once(api: Node) -> str:
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "text/csv", "Idempotency-Key": "once"}
    with OPENER.open(urllib.request.Request(f"{api.address}/v1/datasets", TABLE, headers)) as response:
        return str(json.load(response)["id"])


def answers(api: Node, tokens: list[str]) -> dict[str, Any]:
    """All that the API says about all that is stored."""
    parts = {
        "datasets": [],
        "experiments": ["/generations?limit=1000", "/hall-of-fame", "/learners"],
        "sweeps": [],
        "models": ["/file", "/predictions"],
        "aliases": [],
        "tokens": [],
    }
    found: dict[str, Any] = {"predictions": api.call("POST", "/v1/models/live/predict", TABLE)}
    found["admitted"] = [api.open("GET", "/v1/models", token=token).status for token in tokens]
    for kind, endings in parts.items():
        found[kind] = api.items(f"/v1/{kind}")
        for item in found[kind]:
            path = f"/v1/{kind}/{item.get('id') or item['name']}"
            stream = ["/events"] if kind == "experiments" and item["status"] == "succeeded" else []
            found |= {path + ending: api.get(path + ending) for ending in ["", *endings, *stream]}
    return found


def use(api: Node) -> tuple[dict[str, Any], list[str]]:
    """Gives the settings of a short experiment, a token, and one that is revoked."""
    kept, revoked = (api.call("POST", "/v1/tokens", {"name": name, "scope": "full"}) for name in ["kept", "revoked"])
    api.call("DELETE", f"/v1/tokens/{revoked['id']}")
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
    browser.open(f"{api.address}/sign-in", f"token={kept['token']}".encode()).close()
    settings = SETTINGS | {"dataset_id": upload_once(api), "generations": 2, "patience": None, "seed": 1}
    rows = [f"{row % 2},{random.randbytes(450).hex()}\n" for row in range(10_000)]
    api.call("POST", "/v1/datasets", "".join(["in,two parts\n", *rows]).encode())
    for member in api.call("POST", "/v1/sweeps", {"base": settings, "grid": {"seed": [2, 3]}})["experiments"]:
        api.call("PUT", "/v1/aliases/live", {"model_id": model_of(api, f"/v1/experiments/{member['id']}")})
    api.call("POST", "/v1/aliases/live/rollback")
    return settings, [kept["token"], revoked["token"]]


def stash_a_learner(source: Path, experiment: str) -> None:
    """None here is slow enough to be stashed by itself."""
    file = str(uuid.uuid4())
    (source / "learners" / file).write_text("a learner")
    with closing(sqlite3.connect(source / "menagerie.db")) as database, database:
        database.execute("INSERT INTO stashed_learners VALUES (?, ?, 'unused')", [file, experiment.split("/")[-1]])


def row_counts(source: Path) -> dict[str, int]:
    with closing(sqlite3.connect(source / "menagerie.db")) as database:
        names = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        return {name: database.execute(f"SELECT COUNT(*) FROM {name}").fetchone()[0] for name in names - NOT_COPIED}


def contents(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def interrupt(program: Program, postgres: Postgres, migrate: list[str]) -> None:
    """Kills a run that has copied the files, and waits for a table."""
    with subprocess.Popen([programs() / "psql", "--no-psqlrc", "--quiet", postgres.url], stdin=subprocess.PIPE) as psql:
        assert psql.stdin
        psql.stdin.write(b"BEGIN; LOCK tokens;\n")
        psql.stdin.flush()
        locks = "SELECT 1 FROM pg_locks WHERE relation = 'tokens'::regclass AND "
        until("the lock", lambda: postgres.sql(locks + "granted"))
        with subprocess.Popen([program.binary, *migrate], env=program.environment) as run:
            try:
                until("the run to meet it", lambda: postgres.sql(locks + "NOT granted"))
            finally:
                run.kill()


def outlast_an_outage(api: Node, s3: S3, settings: dict[str, Any]) -> None:
    s3.stop()
    experiment = submit(api, settings)
    assert api.open("POST", "/v1/datasets", TABLE).status == 503
    until("the worker to let another try", lambda: api.logged("handed back"))
    s3.start()
    model_of(api, experiment)


def check(program: Program, folder: Path, postgres: Postgres, s3: S3) -> None:
    source, scratch = folder / "source", folder / "scratch"
    old, new = f"--data-dir={source}", f"--data-dir={scratch}"
    database, blobs = f"--database-url={postgres.url}", f"--blob-url={s3.url}"
    migrate = ["migrate-store", old, database, blobs]

    with program.serving(source) as api:
        settings, tokens = use(api)
        model_of(api, half_run := submit(api, settings))
        endless = submit(api, settings | {"generations": None, "time_limit_s": 3600, "mutpb": 1.0})
        until("a generation", lambda: api.get(f"{endless}/generations")["items"])
    with program.serving(source, "--workers=0") as api:
        api.call("POST", f"{half_run}/continue", {"generations": 4})
        queued, before = submit(api, settings), answers(api, tokens)
        assert before["admitted"] == [200, 401] and before[endless]["status"] == "running"
        program.says(1, "is using this data folder", *migrate)
    stash_a_learner(source, endless)
    counts, untouched = row_counts(source), contents(source)
    assert all(counts.values()), f"every table must have rows to move: {counts}"

    program.says(1, "NoSuchBucket", "migrate-store", old, database, "--blob-url=s3://mistyped")
    program.says(1, "SignatureDoesNotMatch", *migrate, AWS_SECRET_ACCESS_KEY="mistyped-secret")
    interrupt(program, postgres, migrate)
    program.refuses_to_serve("migrate-store", new, database, blobs)
    s3.filer(f"{PREFIX}/datasets/{settings['dataset_id']}", "PUT", b"damaged between the runs")
    program.says(0, f"verified {sum(counts.values())} records", *migrate)
    program.says(0, "moved already", *migrate)
    assert contents(source) == untouched
    assert {name: int(postgres.sql(f"SELECT COUNT(*) FROM {name}")) for name in counts} == counts
    for name, content in untouched.items():
        assert not re.match("(?!installation|processes).*/", name) or s3.filer(f"{PREFIX}/{name}") == content, name

    with program.serving(scratch, database, blobs, "--workers=0") as api:
        assert answers(api, tokens) == before
        assert upload_once(api) == settings["dataset_id"]
    with program.serving(scratch, database, blobs) as api:
        api.call("POST", f"{endless}/finish")
        files = [api.get(f"/v1/models/{model_of(api, experiment)}/file") for experiment in [half_run, queued, endless]]
        assert {f"/v1/experiments/{resumed}" for resumed in api.logged("resumed")} == {half_run, endless}
        outlast_an_outage(api, s3, settings)
        assert not any((scratch / "staging").iterdir())
    with program.serving(source) as api:
        api.call("POST", f"{endless}/cancel")
        assert [api.get(f"/v1/models/{model_of(api, experiment)}/file") for experiment in [half_run, queued]] == files[
            :2
        ]

    other, empty = f"--data-dir={folder / 'other'}", f"--database-url={postgres.create('empty')}"
    with program.serving(folder / "other"):
        pass
    program.says(1, "holds another installation", "migrate-store", other, database, f"{blobs}-2")
    program.says(1, "files of another database", "migrate-store", other, empty, blobs)
    program.refuses_to_serve("files of another database", new, empty, blobs)
    program.refuses_to_serve("does not hold this database's files", new, database, f"{blobs}-2")
    program.refuses_to_serve("does not hold this database's files", new, database, f"--blob-url={source.as_uri()}")
    program.refuses_to_serve("InvalidAccessKeyId", new, database, blobs, AWS_ACCESS_KEY_ID="mistyped-key")
    program.says(1, "pg_dump", "backup", str(folder / "copy"), new, database, blobs)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres, S3(Path(folder) / "s3") as s3:
        check(Program(sys.argv[1], s3), Path(folder), postgres, s3)
    print("The installation moved whole")


if __name__ == "__main__":
    main()
