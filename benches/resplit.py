"""Writes fresh stratified two-to-one splits of a suite as another suite, one dataset for each split.

By default only the training files are split again, which gives data to tune on without touching a test row.
"""

import argparse
import json
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

SMALL_ROWS = 1500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--small-splits", type=int, default=3, help=f"splits of datasets under {SMALL_ROWS} rows")
    parser.add_argument("--large-splits", type=int, default=1, help="splits of the others")
    parser.add_argument("--with-test-rows", action="store_true", help="split all rows, to report rather than tune")
    options = parser.parse_args()
    parts = ["train", "test"] if options.with_test_rows else ["train"]
    manifest = []
    for dataset in json.loads((options.suite / "manifest.json").read_text()):
        files = [options.suite / dataset["name"] / f"{part}.csv.gz" for part in parts]
        rows = pd.concat([pd.read_csv(file, dtype=str, keep_default_na=False) for file in files])
        for seed in range(1, 1 + (options.small_splits if dataset["rows"] < SMALL_ROWS else options.large_splits)):
            folder = options.out / f"{dataset['name']}.{seed}"
            folder.mkdir(parents=True, exist_ok=True)
            train, test = train_test_split(rows, test_size=1 / 3, stratify=rows[dataset["target"]], random_state=seed)
            train.to_csv(folder / "train.csv.gz", index=False)
            test.to_csv(folder / "test.csv.gz", index=False)
            manifest.append(dataset | {"name": folder.name, "rows": len(rows)})
    (options.out / "manifest.json").write_text(json.dumps(manifest, indent=1))


if __name__ == "__main__":
    main()
