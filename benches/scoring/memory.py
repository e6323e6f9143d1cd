"""Peak memory in scoring 1,000,000 and 10,000,000 rows of CSV with an id kept, by `menagerie predict` and by HTTP.

Usage: memory.py BINARY. Linux only. Each figure is the peak resident memory of a new process.
"""

import http.client
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PIECE_ROWS = 100_000
SETTINGS = {"learners": ["logistic"], "time_limit_s": None, "generations": 0, "ensemble_size": {"min": 1, "max": 1}}


def write_table(path: Path, rows: int) -> None:
    chance = random.Random(1)
    draws = [(chance.gauss(0, 1), chance.choice("abc")) for _ in range(min(rows, PIECE_ROWS))]
    piece = "".join(f"#{row},{x:.2f},{site},{int(x + chance.gauss(0, 1) > 0)}\n" for row, (x, site) in enumerate(draws))
    with path.open("w") as file:
        file.write("patient_id,dose,site,y\n")
        file.writelines(piece.replace("#", f"P{start:03}-") for start in range(rows // len(draws)))


def count_lines(stream: Any) -> int:
    return sum(piece.count(b"\n") for piece in iter(lambda: stream.read(1 << 20), b""))


def peak_megabytes(process: int) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0.0


def by_command(binary: str, model: Path, table: Path) -> tuple[int, float]:
    command = [binary, "predict", str(model), str(table), "--keep", "patient_id"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        # getrusage would count this script's own memory, which the child has until it starts the program.
        lines, peak = 0, 0.0
        while piece := process.stdout.read(1 << 16):
            lines, peak = lines + piece.count(b"\n"), max(peak, peak_megabytes(process.pid))
    return lines, peak


def by_http(binary: str, model: Path, table: Path) -> tuple[int, float]:
    command = [binary, "serve", "--listen", "127.0.0.1:0", "--data-dir", str(table.with_suffix(".data"))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"RUST_LOG": "error"}) as server:
        try:
            assert server.stdout is not None
            # This client sends all of a body before it reads any of the answer.
            client = http.client.HTTPConnection(server.stdout.readline().split("//")[-1].strip(), blocksize=1 << 16)
            client.request("POST", "/v1/models", model.read_bytes())
            path = f"/v1/models/{json.load(client.getresponse())['id']}/predict?keep=patient_id"
            with table.open("rb") as file:
                client.request("POST", path, file, {"Accept": "text/csv"})
            return count_lines(client.getresponse()), peak_megabytes(server.pid)
        finally:
            server.terminate()


def main() -> None:
    binary = sys.argv[1]
    with tempfile.TemporaryDirectory() as folder:
        training, model = Path(folder, "training.csv"), Path(folder, "model")
        write_table(training, 1000)
        settings = json.dumps(SETTINGS | {"ignore_columns": ["patient_id"]})
        fit = [binary, "fit", str(training), "--target", "y", "--params", settings, "--out", str(model)]
        subprocess.run(fit, check=True, stdout=subprocess.DEVNULL)
        for rows in [1_000_000, 10_000_000]:
            table = Path(folder, f"{rows}.csv")
            write_table(table, rows)
            for score in [by_command, by_http]:
                lines, peak = score(binary, model, table)
                assert lines == rows + 1
                print(f"{rows:>10,} rows, {table.stat().st_size / 2**20:3.0f} MiB, {score.__name__}: {peak:.1f} MiB")


if __name__ == "__main__":
    main()
