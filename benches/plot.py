"""Plots test error against fit time, for runs of the suite benchmark (its --jsonl files) and the suite's peers."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

YARDSTICK = "autogluon-default"


def point(rows: pd.DataFrame, yardstick: pd.Series) -> tuple[float, float]:
    """The geometric means of the fit time and of the error over the yardstick's."""
    ratios = rows["error"] / rows["dataset"].map(yardstick)
    return float(np.exp(np.log(rows["fit_s"]).mean())), float(np.exp(np.log(ratios).mean()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("out", type=Path, help="an SVG or PNG file")
    parser.add_argument("runs", type=Path, nargs="+", help="one file for each time limit")
    options = parser.parse_args()
    peers = pd.read_json(options.suite / "peers.jsonl", lines=True)
    yardstick = peers[peers["peer"] == YARDSTICK].set_index("dataset")["error"]
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
    ours = sorted(point(pd.read_json(run, lines=True), yardstick) for run in options.runs)
    axes.plot(*zip(*ours), "o-", color="#0072b2")
    labels = [("Menagerie", ours[0])]
    for name, rows in peers.groupby("peer"):
        if len(rows) == len(yardstick):
            labels.append((str(name), point(rows, yardstick)))
            axes.plot(*labels[-1][1], "s", color="#d55e00")
    for label, place in labels:
        axes.annotate(label, place, xytext=(0, 7), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="Seconds to fit (geometric mean)", ylabel=f"Test error over {YARDSTICK}")
    axes.margins(0.2)
    axes.grid(alpha=0.3)
    figure.savefig(options.out, metadata={"Date": None})


if __name__ == "__main__":
    main()
