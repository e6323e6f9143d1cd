"""Runs our learners and their peers side by side, each case in a child process, and prints Markdown tables.

Time covers binning, scaling, fitting and predicting, but not imports or reading files; a short case is the best of
five runs. Memory is the peak above that of the idle process, so it counts the data but no libraries. Needs Linux.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from case import Case, Peer, all_cases
from datasets import LARGE, MILLION, STANDARD, prepare, read_outline
from report import CASES_HEADING, Comparison, Measurement, case_lines, heading, line, loss_lines, summary_lines

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent.parent


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the folder that holds manifest.json")
    parser.add_argument("--families", nargs="+", help="families or case names (default: all)")
    parser.add_argument("--datasets", nargs="+", default=[*STANDARD, MILLION])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--only", choices=["ours", "peer"], help="with `ours`, peers show their last figures")
    parser.add_argument("--splits", type=int, help="average over this many splits of the training file; for tuning too")
    parser.add_argument("--stops", action="store_true", help="measure how soon our fits stop, and run no peer")
    parser.add_argument("--params", type=json.loads, default={}, help="a JSON object that overrides our settings")
    parser.add_argument("--binary", type=Path, help="the built `learners` bench (default: build it with cargo)")
    parser.add_argument("--work", type=Path, default=PROJECT / "target" / "learners", help="for data and figures")
    return parser.parse_args()


def build_binary() -> Path:
    command = ["cargo", "bench", "--bench", "learners", "--no-run", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(command, cwd=PROJECT, text=True).splitlines())
    return next(Path(m["executable"]) for m in messages if m.get("executable") and m["target"]["name"] == "learners")


def run_child(command: Sequence[object], threads: int) -> str:
    """The child's last line of output, which is a measurement in JSON."""
    limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], str(threads))
    return subprocess.check_output(list(map(str, command)), env=os.environ | limits, text=True).splitlines()[-1]


def recipe(options: argparse.Namespace, case: Case) -> str:
    return json.dumps({"family": case.family, "params": {**case.params, **options.params}})


def measure_ours(options: argparse.Namespace, folder: Path, threads: int, case: Case) -> Measurement:
    return Measurement(**json.loads(run_child([options.binary, folder, threads, recipe(options, case)], threads)))


def measure_peer(options: argparse.Namespace, folder: Path, threads: int, case: Case, peer: Peer) -> Measurement | None:
    key = hashlib.sha256(repr((case.name, case.params, peer.name, threads)).encode()).hexdigest()
    kept = folder / f"{key[:16]}.json"
    if options.only != "ours":
        command = [sys.executable, HERE / "measure_peer.py", folder, threads, case.name, peer.name]
        kept.write_text(run_child(command, threads))
    return Measurement(**json.loads(kept.read_text())) if kept.exists() else None


def chosen(options: argparse.Namespace, cases: Iterable[Case]) -> Iterator[Case]:
    return (case for case in cases if not options.families or {case.family, case.name} & set(options.families))


def compare(options: argparse.Namespace, dataset: str, split: int | None) -> Iterator[Comparison]:
    folder = prepare(options.suite, dataset, options.work, split)
    for case in chosen(options, all_cases(read_outline(folder))):
        for threads in options.threads:
            ours = None if options.only == "peer" else measure_ours(options, folder, threads, case)
            peers = {
                peer.name: run for peer in case.peers if (run := measure_peer(options, folder, threads, case, peer))
            }
            yield Comparison(case.family, case.name, dataset, threads, ours, peers)


def print_comparisons(options: argparse.Namespace) -> None:
    comparisons = []
    print(CASES_HEADING)
    for dataset in options.datasets:
        for split in range(options.splits) if options.splits else [None]:
            for comparison in compare(options, dataset, split):
                comparisons.append(comparison)
                print(*case_lines(comparison), sep="\n", flush=True)
    print("", *(loss_lines if options.splits else summary_lines)(comparisons), sep="\n")


def print_stops(options: argparse.Namespace) -> None:
    """Every family runs on every dataset, with its settings for the large one."""
    cases = list(chosen(options, all_cases(read_outline(prepare(options.suite, LARGE, options.work, None)))))
    print(heading(["Case", "Dataset", "Fit ms", "Stops", "Longest wait ms"]))
    for dataset in options.datasets:
        folder = prepare(options.suite, dataset, options.work, None)
        for case in cases:
            waits = json.loads(run_child([options.binary, folder, "stops", recipe(options, case)], 1))
            fit, longest = (f"{1000 * waits[field]:,.0f}" for field in ("fit_seconds", "longest_seconds"))
            print(line([case.name, dataset, fit, waits["stops"], longest]), flush=True)


def main() -> None:
    options = parse_arguments()
    if options.binary is None and options.only != "peer":
        options.binary = build_binary()
    options.work.mkdir(parents=True, exist_ok=True)
    (print_stops if options.stops else print_comparisons)(options)


if __name__ == "__main__":
    main()
