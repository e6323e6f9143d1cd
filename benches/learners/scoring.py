"""How fast one boosted model scores rows that are in memory: ours beside LightGBM's and CatBoost's of the same size.

Each side scores the test rows, repeated to make a batch, from the container that it reads best. A figure is the best
of the runs that fit in a fraction of a second. The peers' models are kept in the work folder.
"""

import argparse
import json
import math
import os
import pickle
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import cases_oblivious
import cases_trees
from case import Case
from compare import PROJECT, build_binary, run_child
from datasets import Outline, Values, prepare, read_outline, read_part
from report import heading, line

BATCH_ROWS = 10_000
FEWEST_RUNS, ENOUGH_SECONDS = 3, 0.2

Scorer = Callable[[int], object]
"""Scores the batch on this many threads."""


def lightgbm(model: Any, _case: Case, values: Values, _outline: Outline) -> Scorer:
    return lambda threads: model.booster_.predict(values, num_threads=threads)


def catboost(model: Any, case: Case, values: Values, outline: Outline) -> Scorer:
    from catboost import Pool

    pool = Pool(case.peers[0].load(values, outline), cat_features=outline.categorical)
    return lambda threads: model.predict_proba(pool, thread_count=threads)


def fitted_peer(folder: Path, case: Case, outline: Outline) -> Any:
    kept, peer = folder / f"{case.family}-{case.params['rounds']}.pickle", case.peers[0]
    if not kept.exists():
        train, model = read_part(folder, "train"), peer.build(os.cpu_count() or 1)
        model.fit(peer.load(train.values, outline), train.labels.astype(np.int64))
        kept.write_bytes(pickle.dumps(model))
    return pickle.loads(kept.read_bytes())


def least_seconds(score: Scorer, threads: int) -> float:
    taken: list[float] = []
    while len(taken) < FEWEST_RUNS or sum(taken) < ENOUGH_SECONDS:
        started = time.perf_counter()
        score(threads)
        taken.append(time.perf_counter() - started)
    return min(taken)


def compare(options: argparse.Namespace, name: str, speed_ups: dict[tuple[str, int], list[float]]) -> None:
    folder = prepare(options.suite, name, options.work, None)
    outline, test = read_outline(folder), read_part(folder, "test").values
    repeats = math.ceil(BATCH_ROWS / len(test))
    values = np.ascontiguousarray(np.tile(test, (repeats, 1)))
    oblivious = cases_oblivious.boosting(outline, 200, 0.1)
    for case, scorer in [(cases_trees.boosting(100), lightgbm), (oblivious, catboost)]:
        recipe = json.dumps({"family": case.family, "params": case.params})
        command = [options.binary, folder, "scoring", recipe, repeats, *options.threads]
        ours = json.loads(run_child(command, 1))
        score = scorer(fitted_peer(folder, case, outline), case, values, outline)
        for threads, our_seconds in zip(options.threads, ours, strict=True):
            seconds = least_seconds(score, threads)
            speed_ups.setdefault((case.peers[0].name, threads), []).append(seconds / our_seconds)
            rates = (f"{len(values) / taken:,.0f}" for taken in (our_seconds, seconds))
            print(line([name, case.peers[0].name, threads, *rates, f"{seconds / our_seconds:.1f}x"]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the folder that holds manifest.json")
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--binary", type=Path, help="the built `learners` bench (default: build it with cargo)")
    parser.add_argument("--work", type=Path, default=PROJECT / "target" / "learners", help="for data and peers")
    options = parser.parse_args()
    options.binary = options.binary or build_binary()
    options.work.mkdir(parents=True, exist_ok=True)
    speed_ups: dict[tuple[str, int], list[float]] = {}
    print(heading(["Dataset", "Peer", "Threads", "Our rows a second", "The peer's", "Speed-up"]))
    for name in options.datasets:
        compare(options, name, speed_ups)
    for group, ratios in speed_ups.items():
        print(line(["Geometric mean", *group, "", "", f"{geometric_mean(ratios):.1f}x"]))


if __name__ == "__main__":
    main()
