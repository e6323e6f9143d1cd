"""Datasets as both sides read them: raw f32 columns, with category codes and NaN for a gap.

A prepared folder holds `outline.json`, and for each of train and test a `.values` and a `.labels` file.
"""

import json
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float32]
Labels = NDArray[np.uint32]

SMALL, MEDIUM, WIDE, LARGE, MILLION = "credit-g", "spambase", "hiva", "adult", "million"
STANDARD = (SMALL, MEDIUM, WIDE, LARGE)


@dataclass(frozen=True)
class Outline:
    """What a case may know of a dataset when it chooses its settings."""

    name: str
    rows: int
    classes: int
    levels: list[int | None]
    """The level count of each feature, or None for a number."""

    @property
    def numeric(self) -> list[int]:
        return [column for column, levels in enumerate(self.levels) if levels is None]

    @property
    def categorical(self) -> list[int]:
        return [column for column, levels in enumerate(self.levels) if levels is not None]


@dataclass(frozen=True)
class Part:
    values: Values
    labels: Labels

    def take(self, rows: NDArray[np.bool_]) -> "Part":
        return Part(self.values[rows], self.labels[rows])


def read_outline(folder: Path) -> Outline:
    return Outline(**json.loads((folder / "outline.json").read_text()))


def read_part(folder: Path, part: str) -> Part:
    labels = np.fromfile(folder / f"{part}.labels", dtype="<u4")
    return Part(np.fromfile(folder / f"{part}.values", dtype="<f4").reshape(-1, len(labels)).T, labels)


def prepare(suite: Path, name: str, work: Path, split: int | None) -> Path:
    """The dataset's folder, written on first use. In a numbered split, a third of the training rows are the test."""
    folder = work / (name if split is None else f"{name}-{split}")
    if folder.exists():
        return folder
    train, test, levels = _generate() if name == MILLION else _read_suite(suite, name)
    classes = int(train.labels.max()) + 1
    if split is not None:
        held_out = _every_third(train.labels, split)
        train, test = train.take(~held_out), train.take(held_out)
    draft = Path(tempfile.mkdtemp(dir=work))
    for stem, part in (("train", train), ("test", test)):
        np.ascontiguousarray(part.values.T, dtype="<f4").tofile(draft / f"{stem}.values")
        part.labels.astype("<u4").tofile(draft / f"{stem}.labels")
    (draft / "outline.json").write_text(json.dumps(asdict(Outline(name, len(train.labels), classes, levels))))
    return draft.rename(folder)


def _every_third(labels: Labels, seed: int) -> NDArray[np.bool_]:
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    chosen = np.zeros(len(labels), dtype=bool)
    chosen[order[::3]] = True
    return chosen


def _read_suite(suite: Path, name: str) -> tuple[Part, Part, list[int | None]]:
    import pandas as pd

    target = {entry["name"]: entry["target"] for entry in json.loads((suite / "manifest.json").read_text())}[name]
    train, test = (pd.read_csv(suite / name / f"{part}.csv.gz", dtype={target: str}) for part in ("train", "test"))
    levels: dict[str, int] = {}
    for column in train.select_dtypes(exclude="number"):
        codes = {level: code for code, level in enumerate(sorted(train[column].dropna().unique()))}
        train[column], test[column] = train[column].map(codes), test[column].map(codes)
        levels[column] = len(codes)
    features = [column for column in train if column != target]
    first, second = (
        Part(rows[features].to_numpy(np.float32), rows[target].to_numpy(np.uint32)) for rows in (train, test)
    )
    return first, second, [levels.get(column) for column in features]


def _generate() -> tuple[Part, Part, list[int | None]]:
    """1,000,000 x 50 and 100,000 test rows: linear terms, products, a wave and a step; half the columns are noise."""
    random = np.random.default_rng(0)

    def part(rows: int) -> Part:
        x = random.standard_normal((50, rows), dtype=np.float32)
        linear = np.linspace(0.8, 0.05, 18, dtype=np.float32) @ x[:18]
        score = linear + x[18] * x[19] + np.abs(x[20]) * x[21] + np.sin(2 * x[22]) + 2 * ((x[23] > 0.5) & (x[24] < 0))
        return Part(x.T, (score > random.logistic(size=rows)).astype(np.uint32))

    return part(1_000_000), part(100_000), [None] * 50
