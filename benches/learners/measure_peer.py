"""The child process that measures one peer: `measure_peer.py FOLDER THREADS CASE PEER`. It mirrors `main.rs`."""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas  # noqa: F401 (loaded before memory is first read, like every other library)

from case import all_cases
from datasets import read_outline, read_part

MOST_RUNS = 5
ENOUGH_SECONDS = 0.5


def memory_bytes(field: str) -> int:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024


def measure(folder: Path, threads: int, case_name: str, peer_name: str) -> dict[str, float]:
    outline = read_outline(folder)
    case = next(case for case in all_cases(outline) if case.name == case_name)
    peer = next(peer for peer in case.peers if peer.name == peer_name)
    peer.build(threads)
    idle_bytes = memory_bytes("VmRSS")
    train, test = read_part(folder, "train"), read_part(folder, "test")
    train_rows, test_rows = peer.load(train.values, outline), peer.load(test.values, outline)
    labels = train.labels.astype(np.int64)
    runs: list[dict[str, float]] = []
    while len(runs) < MOST_RUNS and sum(run["seconds"] for run in runs) < ENOUGH_SECONDS:
        model = peer.build(threads)
        started, cpu_started = time.perf_counter(), time.process_time()
        model.fit(train_rows, labels)
        fitted = time.perf_counter()
        probabilities = np.asarray(model.predict_proba(test_rows))
        finished, cpu_finished = time.perf_counter(), time.process_time()
        hits = probabilities[np.arange(len(test.labels)), test.labels].astype(np.float64)
        runs.append(
            {
                "seconds": finished - started,
                "predict_seconds": finished - fitted,
                "cpu_seconds": cpu_finished - cpu_started,
                "log_loss": float(-np.log(hits.clip(min=1e-15)).mean()),
                "peak_bytes": memory_bytes("VmHWM") - idle_bytes,
            }
        )
    return {field: min(run[field] for run in runs) for field in runs[0]} | {"log_loss": runs[0]["log_loss"]}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(measure(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4])))
