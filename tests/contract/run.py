"""Checks a real server against its OpenAPI description with schemathesis: no 5xx, and no answer outside the schema.

Usage: run.py BINARY [more arguments for `schemathesis run`]
"""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TABLE = HERE.parent.parent / "examples" / "breast-cancer.csv"
AUTHORIZATION = "Bearer contract"
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)


@contextmanager
def server(binary: Path, folder: str, workers: int) -> Iterator[str]:
    """Yields the address of a server on loopback."""
    command = [str(binary), "serve", "--listen", "127.0.0.1:0", "--token", "contract", "--workers", str(workers)]
    environment = os.environ | {"RUST_LOG": "error"}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def call(url: str, body: bytes | None = None, method: str | None = None) -> bytes:
    request = urllib.request.Request(url, body, {"Authorization": AUTHORIZATION}, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as answer:
        return bytes(answer.read())


def make(url: str, body: dict[str, Any]) -> str:
    return str(json.loads(call(url, json.dumps(body).encode()))["id"])


def populate(url: str, folder: str) -> dict[str, Any]:
    """Makes some of everything, and returns the settings used and the ids by collection."""
    dataset = json.loads(call(f"{url}/v1/datasets", TABLE.read_bytes()))["id"]
    quick = {"time_limit_s": None, "generations": 1, "population_size": 4, "folds": 2, "max_fit_ms": 1, "seed": 1}
    settings = {"dataset_id": dataset, "target": "Class"} | quick
    make(f"{url}/v1/experiments", settings)
    make(f"{url}/v1/experiments", settings | {"target": "Mitoses", "learners": ["naive_bayes"]})
    make(f"{url}/v1/sweeps", {"base": settings, "grid": {"cxpb": [0.2, 0.8], "mutpb": [0.2, 0.8]}})
    make(f"{url}/v1/tokens", {"name": "app", "scope": "predict"})

    def ids(collection: str) -> list[str]:
        return [item["id"] for item in json.loads(call(f"{url}/v1/{collection}"))["items"]]

    for experiment in ids("experiments"):
        call(f"{url}/v1/experiments/{experiment}/events")
    for model in ids("models")[:2]:
        call(f"{url}/v1/aliases/live", json.dumps({"model_id": model}).encode(), "PUT")
    Path(folder, "model").write_bytes(call(f"{url}/v1/models/{ids('models')[0]}/file"))
    collections = ["datasets", "experiments", "sweeps", "models", "tokens"]
    return {"settings": settings, "table": str(TABLE), "ids": {name: ids(name) for name in collections}}


def main() -> int:
    binary, more = Path(sys.argv[1]).resolve(), sys.argv[2:]
    with tempfile.TemporaryDirectory() as folder:
        with server(binary, folder, workers=1) as url:
            Path(folder, "facts.json").write_text(json.dumps(populate(url, folder)))
        # With no worker, the searches that are submitted cost nothing.
        with server(binary, folder, workers=0) as url:
            command = [str(Path(sys.executable).with_name("schemathesis")), "run", f"{url}/openapi.json"]
            command += ["--header", f"Authorization: {AUTHORIZATION}", "--checks", CHECKS, "--seed", "8"]
            command += ["--phases", "coverage,fuzzing", "--max-examples", "20", "--suppress-health-check", "all"]
            command += ["--generation-database", "none", "--warnings", "off", *more]
            hooks = {"SCHEMATHESIS_HOOKS": str(HERE / "hooks.py"), "PYTHONDONTWRITEBYTECODE": "1", "no_proxy": "*"}
            # What changes a record goes last, so that the rest finds it as it was made.
            changing = "DELETE|/(cancel|finish|continue)$"
            for choice in ["--exclude-name-regex", "--include-name-regex"]:
                run = subprocess.run([*command, choice, changing], cwd=folder, env=os.environ | hooks, check=False)
                if run.returncode != 0:
                    return run.returncode
    return 0


if __name__ == "__main__":
    sys.exit(main())
