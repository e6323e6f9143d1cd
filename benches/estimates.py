"""Checks the reported scores against what the models then do on new rows.

`write` makes three suites: pure noise, a known signal, and fresh splits of a real suite. Run each with the suite
benchmark and `--jsonl`, and give those files to `report`. Coverage means nothing for the real suite, whose test sets
are too small to stand for the truth.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedStratifiedKFold

Split = tuple[str, str, pd.DataFrame, pd.DataFrame]
SMALL_ROWS = 1500
TEST_ROWS = 4000


def generated(name: str, rows: int, x: np.ndarray, odds: np.ndarray, random: np.random.Generator) -> Split:
    table = pd.DataFrame({f"x{index}": column for index, column in enumerate(x)})
    table["y"] = (random.logistic(size=len(odds)) < odds) * 1
    return name, "y", table[:rows], table[rows:]


def noise(count: int) -> Iterator[Split]:
    """300 rows of 5, 10 or 20 columns, with classes of even or of 27 to 73 shares."""
    for seed in range(count):
        random = np.random.default_rng([2, seed])
        x = random.standard_normal(([5, 10, 20][seed % 3], 400)).round(3)
        yield generated(f"noise.{seed}", 300, x, np.full(400, -(seed % 2)), random)


def signal(count: int) -> Iterator[Split]:
    """300 or 1,000 rows of 10 columns, with a weak, a strong or a curved signal."""
    for seed in range(count):
        random, rows = np.random.default_rng([1, seed]), [300, 1000][seed % 2]
        x = random.standard_normal((10, rows + TEST_ROWS)).round(3)
        name, odds = [
            ("weak", 0.5 * x[0] + 0.3 * x[1]),
            ("strong", 1.5 * x[0] - x[1] + 0.7 * x[2] - 1),
            ("curved", x[0] - 0.5 * x[1] + np.sin(2 * x[2]) + x[3] * x[4] + np.abs(x[5]) - 0.8),
        ][seed % 3]
        yield generated(f"{name}.{seed}", rows, x, odds, random)


def resplit(suite: Path, small_rounds: int) -> Iterator[Split]:
    """Each third of the rows is the test set in turn, so that the luck of which rows are tested cancels."""
    for dataset in json.loads((suite / "manifest.json").read_text()):
        files = [suite / dataset["name"] / f"{part}.csv.gz" for part in ["train", "test"]]
        rows = pd.concat([pd.read_csv(file, dtype=str, keep_default_na=False) for file in files])
        labels = rows[dataset["target"]]
        rounds = small_rounds if len(rows) < SMALL_ROWS and labels.nunique() == 2 else 1
        splits = RepeatedStratifiedKFold(n_splits=3, n_repeats=rounds, random_state=0).split(rows, labels)
        for index, (train, test) in enumerate(splits):
            yield f"{dataset['name']}.{index}", dataset["target"], rows.iloc[train], rows.iloc[test]


def save(folder: Path, splits: Iterator[Split]) -> None:
    manifest = []
    for name, target, train, test in splits:
        (folder / name).mkdir(parents=True, exist_ok=True)
        train.to_csv(folder / name / "train.csv.gz", index=False)
        test.to_csv(folder / name / "test.csv.gz", index=False)
        manifest.append({"name": name, "target": target})
    (folder / "manifest.json").write_text(json.dumps(manifest))


def gaps(run: dict[str, Any]) -> tuple[float, float, bool]:
    """Reported less true AUC and MCC, and whether the interval covers the AUC."""
    metrics = run["evaluation"]["metrics"]
    auc, mcc = (0.5, 0.0) if run["dataset"].startswith("noise.") else (run["auc"], run["mcc"])
    covers = metrics["auc"]["low"] <= auc <= metrics["auc"]["high"]
    return metrics["auc"]["value"] - auc, metrics["mcc"]["value"] - mcc, covers


def report(file: Path) -> None:
    by_dataset = defaultdict(list)
    for run in map(json.loads, file.read_text().splitlines()):
        by_dataset[run["dataset"].rsplit(".", 1)[0]].append(gaps(run))
    every_run = [run for runs in by_dataset.values() for run in runs]
    print(f"{file.name:24} runs  AUC gap  MCC gap  covered")
    for name, runs in [*by_dataset.items(), ("all runs", every_run)]:
        auc, mcc, covered = np.mean(runs, axis=0)
        print(f"{name:24} {len(runs):4} {auc:+8.4f} {mcc:+8.4f} {covered:8.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    write = commands.add_parser("write")
    write.add_argument("suite", type=Path)
    write.add_argument("out", type=Path)
    write.add_argument("--noise", type=int, default=40)
    write.add_argument("--signal", type=int, default=90)
    write.add_argument("--small-rounds", type=int, default=7, help="of three splits, for small binary datasets")
    commands.add_parser("report").add_argument("files", type=Path, nargs="+")
    options = parser.parse_args()
    if options.command == "write":
        save(options.out / "noise", noise(options.noise))
        save(options.out / "signal", signal(options.signal))
        save(options.out / "real", resplit(options.suite, options.small_rounds))
    else:
        for file in options.files:
            report(file)


if __name__ == "__main__":
    main()
