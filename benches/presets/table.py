"""A suite dataset, as the rivals need it."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass
class Table:
    """Dense and standardised once, outside the rivals' time. Trees lose nothing by that."""

    folder: Path
    target: str
    classes: list[str]
    x: NDArray[np.float64]
    y: NDArray[np.int64]
    x_test: NDArray[np.float64]
    y_test: NDArray[np.int64]


def load(suite: Path, name: str) -> Table:
    manifest = json.loads((suite / "manifest.json").read_text())
    target = next(dataset["target"] for dataset in manifest if dataset["name"] == name)
    train, test = (pd.read_csv(suite / name / f"{part}.csv.gz", dtype={target: str}) for part in ("train", "test"))
    rows = pd.concat([train, test], ignore_index=True)
    y, classes = pd.factorize(rows.pop(target), sort=True)
    dense, cut = pd.get_dummies(rows).astype(float), len(train)
    x = ((dense - dense[:cut].mean()) / dense[:cut].std(ddof=0).replace(0, 1)).fillna(0).to_numpy()
    return Table(suite / name, target, list(classes), x[:cut], y[:cut], x[cut:], y[cut:])
