"""Measures serving beside its rivals, on an otherwise idle machine, and prints Markdown tables.

Models that are absent from their folders are trained first, which takes far longer than the measuring.
"""

import argparse
import subprocess
import sys
import warnings
from pathlib import Path

import ensembles
import latency
import load
from suite import read_suite

BENCHES = Path(__file__).resolve().parent.parent
TARGET = BENCHES.parent / "target"
PARTS = ["ensembles", "boosters", "load", "latency"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the folder that holds manifest.json")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--datasets", nargs="+", help="for ensembles and boosters (default: all)")
    parser.add_argument("--served", default="credit-g", help="the dataset whose rows load and latency send")
    parser.add_argument("--training", default="adult", help="the dataset that trains during latency")
    parser.add_argument("--binary", type=Path, default=TARGET / "release" / "menagerie")
    parser.add_argument("--learners", type=Path, help="the built `learners` bench (default: build it with cargo)")
    parser.add_argument("--models", type=Path, default=TARGET / "serving" / "models", help="holds NAME.model")
    parser.add_argument("--predictors", type=Path, default=TARGET / "serving" / "autogluon", help="holds NAME/")
    parser.add_argument("--work", type=Path, default=TARGET / "learners", help="for the boosters' data and rivals")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    suite = read_suite(options.suite)
    names = options.datasets or list(suite)
    for part in options.parts:
        if part == "ensembles":
            ensembles.compare(options.binary, [suite[name] for name in names], options.models, options.predictors)
        elif part == "boosters":
            command = [sys.executable, BENCHES / "learners" / "scoring.py", options.suite, *names]
            command += ["--work", options.work, *(["--binary", options.learners] if options.learners else [])]
            subprocess.run(list(map(str, command)), check=True)
        elif part == "load":
            load.compare(options.binary, suite[options.served], options.models)
        else:
            latency.measure(options.binary, suite[options.served], suite[options.training], options.models)
        print(flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
