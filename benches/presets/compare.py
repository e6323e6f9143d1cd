"""Times the `svm` and `classic` presets beside the same algorithms on DEAP, and `de` and `ann` beside `unweighted`.

Ours is the whole of `menagerie fit` and `menagerie predict`, with reading and saving. A rival's time leaves out
imports and reading, and it gets one process for each of our threads.
"""

import argparse
import io
import json
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, matthews_corrcoef
from threadpoolctl import threadpool_limits

import rival_classic
import rival_svm
from table import Table, load

SEEDS = 3


def ours(options: argparse.Namespace, table: Table, settings: dict[str, Any]) -> tuple[float, NDArray[np.int64]]:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / "model"
        fit = ["fit", table.folder / "train.csv.gz", "--target", table.target, "--params", json.dumps(settings)]
        commands: list[list[Any]] = [fit + ["--out", model, "--threads", str(options.threads)]]
        commands.append(["predict", model, table.folder / "test.csv.gz"])
        started = time.perf_counter()
        for command in commands:
            answer = subprocess.run([options.binary, *command], capture_output=True, text=True, check=False)
            if answer.returncode:
                raise SystemExit(answer.stderr)
        seconds = time.perf_counter() - started
    labels = pd.read_csv(io.StringIO(answer.stdout), dtype=str)["label"]
    return seconds, labels.map(table.classes.index).to_numpy()


def report(name: str, table: Table, runs: list[tuple[float, NDArray[np.int64]]], base: float | None) -> float:
    seconds = statistics.mean(run[0] for run in runs)
    accuracy = statistics.mean(accuracy_score(table.y_test, run[1]) for run in runs)
    mcc = statistics.mean(matthews_corrcoef(table.y_test, run[1]) for run in runs)
    ratio = seconds / (base or seconds)
    print(f"| {table.folder.name} | {name} | {seconds:.2f} | {ratio:.1f} | {accuracy:.3f} | {mcc:.3f} |", flush=True)
    return seconds


def compare(options: argparse.Namespace, table: Table, rival: Any, weightings: list[str]) -> None:
    def runs(**more: str) -> list[tuple[float, NDArray[np.int64]]]:
        return [ours(options, table, rival.SETTINGS | more | {"seed": seed}) for seed in range(SEEDS)]

    preset = rival.SETTINGS["preset"]
    base = report(f"`{preset}`", table, runs(), None)
    for weighting in weightings:
        report(f"`{preset}` with `{weighting}`", table, runs(ensemble_weighting_method=weighting), base)
    if not options.no_rivals:
        random.seed(0)
        started = time.perf_counter()
        with threadpool_limits(1):
            labels = rival.run(table, options.threads)
        report(f"`{preset}` on DEAP", table, [(time.perf_counter() - started, labels)], base)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--binary", default="target/release/menagerie")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--svm", nargs="*", default=["breast-w"], metavar="DATASET")
    parser.add_argument("--classic", nargs="*", default=["diabetes", "vehicle"], metavar="DATASET")
    parser.add_argument("--no-rivals", action="store_true")
    options = parser.parse_args()
    print("| Dataset | Run | Seconds | Against ours | Test accuracy | Test MCC |\n|---|---|---|---|---|---|")
    for name in options.svm:
        compare(options, load(options.suite, name), rival_svm, [])
    for name in options.classic:
        compare(options, load(options.suite, name), rival_classic, ["de", "ann"])


if __name__ == "__main__":
    main()
