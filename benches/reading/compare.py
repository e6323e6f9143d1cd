"""Reads and profiles a large CSV file beside pandas.read_csv, each in a process of its own.

    cargo bench --bench reading --no-run
    python benches/reading/compare.py target/release/deps/reading-HASH large.csv

The file is written first if it does not exist. Times leave out start-up; memory is the process's peak.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

BATCH_ROWS = 50_000
PANDAS = """
import json, sys, time, pandas
start = time.perf_counter()
rows = len(pandas.read_csv(sys.argv[1]))
print(json.dumps({"seconds": time.perf_counter() - start, "rows": rows}))
"""


def write_file(path: Path, megabytes: int) -> None:
    """An export of 21 columns: a row number, measurements with gaps, counts, categories and a date."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    random = np.random.default_rng(0)
    with path.open("wb") as file:
        first_row = 0
        while file.tell() < megabytes * 1_000_000:
            columns = {"id": pa.array(np.arange(first_row, first_row + BATCH_ROWS))}
            for index in range(10):
                values = random.normal(0, 10 ** (index % 3), BATCH_ROWS).round(2 + index % 5)
                columns[f"measure_{index}"] = pa.array(values, mask=random.random(BATCH_ROWS) < 0.02)
            for index in range(4):
                columns[f"count_{index}"] = pa.array(random.integers(0, 10 ** (index + 1), BATCH_ROWS))
            for levels in (2, 5, 40, 1_000, 20_000):
                names = pa.array([f"level {level}" for level in range(levels)])
                columns[f"category_{levels}"] = names.take(random.integers(0, levels, BATCH_ROWS))
            columns["day"] = pa.array(random.integers(17_000, 20_000, BATCH_ROWS).astype("datetime64[D]"))
            csv.write_csv(pa.table(columns), file, csv.WriteOptions(include_header=first_row == 0))
            first_row += BATCH_ROWS


def measure(command: list[str]) -> dict[str, float]:
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        result: dict[str, float] = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return result | {"megabytes": usage.ru_maxrss / 1024}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("file", type=Path)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--runs", type=int, default=3, help="the fastest run of each counts")
    arguments = parser.parse_args()
    if not arguments.file.exists():
        write_file(arguments.file, arguments.megabytes)
    commands = {"menagerie": [arguments.binary], "pandas": [sys.executable, "-c", PANDAS]}
    runs = [
        {name: measure([*command, str(arguments.file)]) for name, command in commands.items()}
        for _ in range(arguments.runs)
    ]
    if not runs:
        return
    best = {name: min((run[name] for run in runs), key=lambda result: result["seconds"]) for name in commands}
    for name, result in best.items():
        print(f"{name:10} {result['rows']:,} rows  {result['seconds']:.2f} s  {result['megabytes']:.0f} MB")
    print(f"{best['pandas']['seconds'] / best['menagerie']['seconds']:.2f} times as fast")


if __name__ == "__main__":
    main()
