"""Times every page of a server that holds 1,000 experiments, and one more of 2,000 generations.

Usage: python3 benches/pages/measure.py target/release/menagerie [WIDE_TABLE TARGET]
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

BIOPSIES = Path(__file__).parents[2] / "examples" / "breast-cancer.csv"
EXPERIMENTS = 1000
GENERATIONS = 2000
REQUESTS = 20
CHEAP = {"preset": "classic", "learners": ["naive_bayes"], "population_size": 4, "folds": 2, "patience": None}


class Client:
    def __init__(self, url: str, server_pid: int) -> None:
        self.url = url
        self.server_pid = server_pid
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def fetch(self, path: str, body: bytes | None = None) -> bytes:
        with self.opener.open(self.url + path, body) as response:
            return response.read()

    def server_cpu_s(self) -> float:
        """User and system time, which other work on the machine hardly changes."""
        fields = Path(f"/proc/{self.server_pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def upload(self, table: Path) -> str:
        return json.loads(self.fetch("/v1/datasets", table.read_bytes()))["id"]

    def run(self, collection: str, request: dict[str, Any]) -> dict[str, Any]:
        """Starts an experiment or a sweep, and returns it once it has succeeded."""
        record = json.loads(self.fetch(f"/v1/{collection}", json.dumps(request).encode()))
        while record["status"] in ("queued", "running"):
            time.sleep(1)
            record = json.loads(self.fetch(f"/v1/{collection}/{record['id']}"))
        if record["status"] != "succeeded":
            raise SystemExit(f"{collection}: {record['status']}: {record.get('error')}")
        return record


@contextmanager
def serving(binary: Path) -> Iterator[Client]:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(binary), "serve", "--listen", "127.0.0.1:0", "--data-dir", f"{folder}/data"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
            try:
                assert server.stdout
                yield Client(server.stdout.readline().split()[-1], server.pid)
            finally:
                server.terminate()


def fill(client: Client) -> dict[str, str]:
    """Returns the path of each page to time."""
    dataset = client.upload(BIOPSIES)
    base = {"dataset_id": dataset, "target": "Class", **CHEAP}
    steps = [step / 10 for step in range(10)]
    grid = {"cxpb": steps, "mutpb": steps, "seed": list(range(EXPERIMENTS // len(steps) ** 2))}
    sweep = client.run("sweeps", {"base": {**base, "generations": 2}, "grid": grid})
    long = client.run("experiments", {**base, "generations": GENERATIONS})
    compared = "&".join(f"id={experiment['id']}" for experiment in [long, *sweep["experiments"][:9]])
    return {
        "start": "/",
        **{f"list of {name}": f"/{name}" for name in ("datasets", "experiments", "sweeps", "models")},
        "dataset": f"/datasets/{dataset}",
        f"experiment of {GENERATIONS} generations": f"/experiments/{long['id']}",
        "comparison of 10": f"/compare?{compared}",
        f"sweep of {EXPERIMENTS}": f"/sweeps/{sweep['id']}",
        "model": f"/models/{long['model_id']}",
        "report": f"/v1/models/{long['model_id']}/report",
    }


def fill_wide(client: Client, table: Path, target: str) -> dict[str, str]:
    dataset = client.upload(table)
    experiment = client.run("experiments", {"dataset_id": dataset, "target": target, "time_limit_s": 5})
    return {
        "wide dataset": f"/datasets/{dataset}",
        "wide experiment": f"/experiments/{experiment['id']}",
        "wide model": f"/models/{experiment['model_id']}",
        "wide report": f"/v1/models/{experiment['model_id']}/report",
    }


def measure(client: Client, pages: dict[str, str]) -> None:
    print("| Page | First, ms | Median, ms | Server CPU, ms | kB |\n|---|---|---|---|---|")
    for name, path in pages.items():
        times, cpu_before = [], client.server_cpu_s()
        for _ in range(REQUESTS):
            started = time.perf_counter()
            size = len(client.fetch(path))
            times.append(1e3 * (time.perf_counter() - started))
        cpu = 1e3 * (client.server_cpu_s() - cpu_before) / REQUESTS
        print(f"| {name} | {times[0]:.1f} | {statistics.median(times):.1f} | {cpu:.1f} | {size / 1e3:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("wide_table", type=Path, nargs="?")
    parser.add_argument("target", nargs="?")
    arguments = parser.parse_args()
    with serving(arguments.binary) as client:
        pages = fill(client)
        if arguments.wide_table:
            pages |= fill_wide(client, arguments.wide_table, arguments.target)
        measure(client, pages)


if __name__ == "__main__":
    main()
