"""Writes a suite of one generated dataset, to measure time and memory on a table larger than any real one here."""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

TEST_ROWS = 50_000


def write(path: Path, rows: int, columns: int, seed: int) -> None:
    """Two classes whose log odds have linear, curved and interacting parts in the first ten columns."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((columns, rows)).round(3)
    odds = x[0] - 0.5 * x[1] + np.sin(2 * x[2]) + x[3] * x[4] + np.abs(x[5]) - 0.8 + 0.3 * x[6:10].sum(0)
    table = {f"x{index}": column for index, column in enumerate(x)} | {"y": (random.logistic(size=rows) < odds) * 1}
    with gzip.open(path, "wb", compresslevel=1) as file:
        csv.write_csv(pa.table(table), file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=50, help="10 or more")
    options = parser.parse_args()
    folder = options.out / "generated"
    folder.mkdir(parents=True, exist_ok=True)
    write(folder / "train.csv.gz", options.rows, options.columns, 0)
    write(folder / "test.csv.gz", TEST_ROWS, options.columns, 1)
    (options.out / "manifest.json").write_text(json.dumps([{"name": folder.name, "target": "y"}]))


if __name__ == "__main__":
    main()
