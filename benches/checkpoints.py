"""Measures what storing a run costs: the processor time of every thread that does not search, over that of all.

That counts checkpoints, events, stashed learners, heartbeats, the saved model and this script's requests. Linux only.
"""

import argparse
import contextlib
import json
import os
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any


def call(url: str, body: bytes | None = None) -> Any:
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"} if "experiments" in url else {})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        return json.load(answer)


def all_seconds(process: Path) -> float:
    fields = (process / "stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def storing_seconds(process: Path) -> dict[str, float]:
    """By thread. One that ends has been idle for seconds, so a reading each second misses none of its time."""
    seconds = {}
    for thread in (process / "task").iterdir():
        with contextlib.suppress(OSError):
            if not (thread / "comm").read_text().startswith(("search", "train")):
                seconds[thread.name] = int((thread / "schedstat").read_text().split()[0]) / 1e9
    return seconds


def measure(url: str, process: Path, table: Path, settings: dict[str, Any]) -> str:
    dataset = call(f"{url}/v1/datasets", table.read_bytes())
    total, before, after = all_seconds(process), storing_seconds(process), {}
    experiment = call(f"{url}/v1/experiments", json.dumps({"dataset_id": dataset["id"], **settings}).encode())
    while experiment["status"] in ("queued", "running"):
        time.sleep(1)
        experiment = call(f"{url}/v1/experiments/{experiment['id']}")
        after.update(storing_seconds(process))
    if experiment["status"] != "succeeded":
        raise SystemExit(experiment["error"])
    total = all_seconds(process) - total
    storing = sum(seconds - before.get(thread, 0.0) for thread, seconds in after.items())
    generations = experiment["progress"]["generation"] + 1
    return f"{generations} generations, {total:.2f} s in all, {storing:.3f} s storing: {storing / total:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("target")
    parser.add_argument("settings", type=json.loads, nargs="+", help="a JSON object for each run")
    parser.add_argument("--binary", default="target/release/menagerie")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        command = [options.binary, "serve", "--listen", "127.0.0.1:0", "--data-dir", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
            try:
                assert server.stdout
                url, process = server.stdout.readline().split()[-1], Path(f"/proc/{server.pid}")
                for settings in options.settings:
                    figures = measure(url, process, options.table, {"target": options.target, **settings})
                    print(f"{json.dumps(settings)}: {figures}", flush=True)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
