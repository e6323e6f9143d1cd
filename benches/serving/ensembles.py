"""Our default models over HTTP, from text, against AutoGluon's default predictor in process, from a data frame.

Every figure is a median, after a first call that is not timed.
"""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from server import CSV, Client, request, serving
from suite import Dataset

SECONDS_OF_ROWS, SECONDS_OF_BATCHES = 1.0, 0.7
FEWEST_ROWS, FEWEST_BATCHES = 9, 3


@dataclass(frozen=True)
class Speed:
    row_seconds: float
    rows_per_second: float


def median_seconds(call: Callable[[Any], object], inputs: Sequence[Any], fewest: int, seconds: float) -> float:
    """Goes round `inputs` for about `seconds`."""
    call(inputs[-1])
    taken: list[float] = []
    end = time.perf_counter() + seconds
    while len(taken) < fewest or time.perf_counter() < end:
        given = inputs[len(taken) % len(inputs)]
        started = time.perf_counter()
        call(given)
        taken.append(time.perf_counter() - started)
    return median(taken)


def speed(call: Callable[[Any], object], single_rows: Sequence[Any], batch: Any, batch_rows: int) -> Speed:
    row_seconds = median_seconds(call, single_rows, FEWEST_ROWS, SECONDS_OF_ROWS)
    return Speed(row_seconds, batch_rows / median_seconds(call, [batch], FEWEST_BATCHES, SECONDS_OF_BATCHES))


def ours(binary: Path, dataset: Dataset, models: Path) -> Speed:
    model = dataset.model(binary, models / f"{dataset.name}.model", {})
    with serving(binary) as port:
        client, file = Client(port), dataset.test_file()
        path = client.import_model(model)
        batch, rows = request(path, file, CSV), file.count(b"\n") - 1
        assert client.send(batch).count(b"\n") - 1 == rows
        return speed(client.send, [request(path, body) for body in dataset.row_bodies()], batch, rows)


def autogluon(dataset: Dataset, predictors: Path) -> Speed:
    from autogluon.tabular import TabularPredictor

    train, labels, test = dataset.frames()
    train.columns = test.columns = [f"f{position}" for position in range(train.shape[1])]
    folder = predictors / dataset.name
    if not folder.exists():
        metric = "roc_auc" if labels.max() == 1 else "log_loss"
        unfitted = TabularPredictor("y", eval_metric=metric, path=str(folder), verbosity=0)
        unfitted.fit(train.assign(y=labels), num_cpus=os.cpu_count())
    predictor = TabularPredictor.load(str(folder), verbosity=0)
    predictor.persist()
    return speed(predictor.predict_proba, [test.iloc[[row]] for row in range(100)], test, len(test))


def compare(binary: Path, datasets: Iterable[Dataset], models: Path, predictors: Path) -> None:
    print("| Dataset | One row, ms | AutoGluon's | Speed-up | Rows a second | AutoGluon's | Speed-up |")
    print("|---" * 7 + "|")
    row_ratios, batch_ratios = [], []
    for dataset in datasets:
        our, their = ours(binary, dataset, models), autogluon(dataset, predictors)
        row_ratios.append(their.row_seconds / our.row_seconds)
        batch_ratios.append(our.rows_per_second / their.rows_per_second)
        print(
            f"| {dataset.name} | {1000 * our.row_seconds:.3f} | {1000 * their.row_seconds:.1f} | {row_ratios[-1]:.0f}x"
            f" | {our.rows_per_second:,.0f} | {their.rows_per_second:,.0f} | {batch_ratios[-1]:.1f}x |",
            flush=True,
        )
    print(f"| Geometric mean | | | {geometric_mean(row_ratios):.0f}x | | | {geometric_mean(batch_ratios):.1f}x |")
