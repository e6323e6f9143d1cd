"""A LightGBM model behind FastAPI, with our request and our answer. `RIVAL` names the folder that `load.py` wrote.

The handler is a coroutine, so it takes no turn in a thread pool, and it gives LightGBM an array rather than a frame.
"""

import json
import os
from pathlib import Path

import lightgbm
import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

FOLDER = Path(os.environ["RIVAL"])
BOOSTER = lightgbm.Booster(model_file=FOLDER / "booster.txt")
CLASSES: list[str] = json.loads((FOLDER / "classes.json").read_text())
LEVELS: dict[str, dict[str, int] | None] = json.loads((FOLDER / "levels.json").read_text())

app = FastAPI()


class Rows(BaseModel):
    rows: list[dict[str, float | str | None]]


class Prediction(BaseModel):
    label: str
    probabilities: dict[str, float]


class Answer(BaseModel):
    classes: list[str]
    predictions: list[Prediction]


def prediction(scores: list[float]) -> Prediction:
    shares = scores if len(scores) > 1 else [1 - scores[0], scores[0]]
    return Prediction(label=CLASSES[shares.index(max(shares))], probabilities=dict(zip(CLASSES, shares, strict=True)))


@app.post("/predict")
async def predict(body: Rows) -> Answer:
    values = [
        [row[name] if codes is None else codes.get(str(row[name])) for name, codes in LEVELS.items()]
        for row in body.rows
    ]
    scores = np.reshape(BOOSTER.predict(np.array(values, dtype=np.float32), num_threads=1), (len(values), -1))
    return Answer(classes=CLASSES, predictions=[prediction(row) for row in scores.tolist()])
