"""Requests a second under wrk, for a model held to 50 µs and for LightGBM behind FastAPI and uvicorn.

wrk shares the cores with the server that it measures. The rival is tried with each number of workers.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from server import HOST, Client, serving
from suite import Dataset

HERE = Path(__file__).resolve().parent
SECONDS, CONNECTIONS = 5, 32
SETTINGS: dict[str, object] = {"max_predict_us": 50, "time_limit_s": 10}


def requests_per_second(port: int, path: str, bodies: Path) -> float:
    def run(seconds: int) -> str:
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", str(HERE / "rows.lua")]
        return subprocess.check_output([*command, f"http://{HOST}:{port}{path}", "--", str(bodies)], text=True)

    run(1)
    report = run(SECONDS)
    rate = re.search(r"Requests/sec:\s*([\d.]+)", report)
    if rate is None or "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(report)
    return float(rate[1])


def write_rival(dataset: Dataset, folder: Path) -> None:
    """LightGBM at its defaults: 100 rounds of 31 leaves."""
    from lightgbm import LGBMClassifier

    train, labels, _ = dataset.frames()
    LGBMClassifier(verbose=-1).fit(train, labels).booster_.save_model(folder / "booster.txt")
    levels: dict[str, dict[str, int] | None] = dict.fromkeys(train)
    for name in train.select_dtypes("category"):
        levels[name] = {level: code for code, level in enumerate(train[name].cat.categories)}
    (folder / "levels.json").write_text(json.dumps(levels))
    (folder / "classes.json").write_text(json.dumps([str(label) for label in range(labels.max() + 1)]))


@contextmanager
def serving_rival(folder: Path, workers: int) -> Iterator[int]:
    with socket.create_server((HOST, 0)) as vacant:
        port = vacant.getsockname()[1]
    command = [sys.executable, "-m", "uvicorn", "rival:app", "--app-dir", str(HERE), "--host", HOST, f"--port={port}"]
    command += [f"--workers={workers}", "--loop=uvloop", "--http=httptools", "--no-access-log", "--no-proxy-headers"]
    environment = os.environ | {"RIVAL": str(folder), "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            started = (line for line in server.stderr if "startup complete" in line)
            for _ in range(workers):
                next(started)
            while not is_listening(port):
                assert server.poll() is None
            yield port
        finally:
            server.terminate()
            server.communicate()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def compare(binary: Path, dataset: Dataset, models: Path) -> None:
    model = dataset.model(binary, models / f"{dataset.name}-50us.model", SETTINGS)
    print(f"| Server, for {dataset.name} | Requests a second | Our speed-up |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder, bodies = Path(scratch), Path(scratch, "bodies")
        bodies.write_bytes(b"\n".join(dataset.row_bodies()))
        with serving(binary) as port:
            ours = requests_per_second(port, Client(port).import_model(model), bodies)
        print(f"| Ours, with `max_predict_us: 50` | {ours:,.0f} | |", flush=True)
        write_rival(dataset, folder)
        for workers in sorted({1, os.cpu_count() or 1, 2 * (os.cpu_count() or 1)}):
            with serving_rival(folder, workers) as port:
                theirs = requests_per_second(port, "/predict", bodies)
            print(f"| FastAPI, `--workers {workers}` | {theirs:,.0f} | {ours / theirs:.1f}x |", flush=True)
