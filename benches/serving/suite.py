"""A dataset of the suite, in the forms that each side reads."""

import gzip
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

VARIED_ROWS = 200


@dataclass(frozen=True)
class Dataset:
    name: str
    target: str
    folder: Path

    @property
    def training_file(self) -> Path:
        return self.folder / "train.csv.gz"

    def test_file(self) -> bytes:
        return gzip.decompress((self.folder / "test.csv.gz").read_bytes())

    def frames(self) -> tuple[Any, Any, Any]:
        """The training rows, their class numbers and the test rows. Text has pandas' category type."""
        train, test = (pd.read_csv(self.folder / f"{part}.csv.gz") for part in ("train", "test"))
        labels = pd.factorize(train.pop(self.target).astype(str), sort=True)[0]
        for column in train.select_dtypes(exclude="number"):
            kind = pd.CategoricalDtype(sorted(train[column].dropna().unique()))
            train[column], test[column] = train[column].astype(kind), test[column].astype(kind)
        return train, labels, test.drop(columns=self.target)

    def row_bodies(self) -> list[bytes]:
        """The first test rows, each as the JSON body of a request of its own."""
        rows = pd.read_csv(self.folder / "test.csv.gz", nrows=VARIED_ROWS).drop(columns=self.target)
        return [b'{"rows":[%s]}' % line.encode() for line in rows.to_json(orient="records", lines=True).splitlines()]

    def model(self, binary: Path, file: Path, settings: dict[str, object]) -> Path:
        """`file`, which is trained with these settings if it is absent."""
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            command = [binary, "fit", self.training_file, "--target", self.target, "--params", json.dumps(settings)]
            subprocess.run([*map(str, command), "--out", str(file)], check=True, stdout=subprocess.DEVNULL)
        return file


def read_suite(suite: Path) -> dict[str, Dataset]:
    entries = json.loads((suite / "manifest.json").read_text())
    return {entry["name"]: Dataset(entry["name"], entry["target"], suite / entry["name"]) for entry in entries}
