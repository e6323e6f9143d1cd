"""Latency at a fixed rate, for a default model, while an experiment trains on every core.

Each request is timed from when it was due rather than from when it was sent, so a stall counts against every
request that it holds up. The client's own wait for a core counts too.
"""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import quantiles

from server import Client, request, serving
from suite import Dataset

RATE, SECONDS = 200, 15
SETTLING_SECONDS = 2


def latencies(client: Client, requests: Sequence[bytes]) -> list[float]:
    taken, started = [], time.perf_counter()
    for index in range(RATE * SECONDS):
        due = started + index / RATE
        time.sleep(max(0.0, due - time.perf_counter()))
        client.send(requests[index % len(requests)])
        taken.append(time.perf_counter() - due)
    return taken


def core_ticks() -> tuple[int, int]:
    """All the time of the machine's cores, and the idle part. Linux only."""
    ticks = [int(count) for count in Path("/proc/stat").read_text().split()[1:9]]
    return sum(ticks), ticks[3] + ticks[4]


def measure(binary: Path, dataset: Dataset, training: Dataset, models: Path) -> None:
    model = dataset.model(binary, models / f"{dataset.name}.model", {})
    with serving(binary) as port:
        client = Client(port)
        path = client.import_model(model)
        requests = [request(path, body) for body in dataset.row_bodies()]
        client.send(requests[0])
        upload = client.call("/v1/datasets", training.training_file.read_bytes())
        settings = {"dataset_id": upload["id"], "target": training.target}
        experiment = client.call("/v1/experiments", json.dumps(settings).encode())
        time.sleep(SETTLING_SECONDS)
        before, taken, after = core_ticks(), latencies(client, requests), core_ticks()
        assert client.call(f"/v1/experiments/{experiment['id']}", method="GET")["status"] == "running"
    busy, cuts = 1 - (after[1] - before[1]) / (after[0] - before[0]), quantiles(taken, n=100)
    print("| Model | Training on | Cores busy | Median, ms | p99, ms | Slowest, ms |\n" + "|---" * 6 + "|")
    figures = " | ".join(f"{1000 * seconds:.2f}" for seconds in (cuts[49], cuts[98], max(taken)))
    print(f"| {dataset.name} | {training.name} | {busy:.0%} | {figures} |")
