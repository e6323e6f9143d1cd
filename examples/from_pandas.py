"""Trains on a pandas frame through the API, and gets predictions back as a frame.

With a server running: `pip install pandas requests`, then `python examples/from_pandas.py [URL]`.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import pandas as pd
import requests

SERVER = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8080"
TOKEN = os.environ.get("MENAGERIE_TOKEN")


def call(method: str, path: str, **body: Any) -> Any:
    headers = {"Authorization": f"Bearer {TOKEN}"} if TOKEN else {}
    answer = requests.request(method, f"{SERVER}/v1/{path}", headers=headers, timeout=600, **body)
    if not answer.ok:
        raise RuntimeError(answer.json()["detail"])
    return answer.json()


def train(frame: pd.DataFrame, target: str, seconds: float) -> Any:
    """The model, with its members and its expected scores."""
    dataset = call("POST", "datasets", data=frame.to_csv(index=False).encode())
    settings = {"dataset_id": dataset["id"], "target": target, "time_limit_s": seconds}
    experiment = call("POST", "experiments", json=settings)
    while experiment["status"] in ("queued", "running"):
        time.sleep(0.5)
        experiment = call("GET", f"experiments/{experiment['id']}")
    if experiment["status"] != "succeeded":
        raise RuntimeError(experiment["error"] or experiment["status"])
    return call("GET", f"models/{experiment['model_id']}")


def predict(model: Any, frame: pd.DataFrame) -> pd.DataFrame:
    """A label and each class's probability, on the frame's index."""
    rows = call("POST", f"models/{model['id']}/predict", data=frame.to_csv(index=False).encode())["predictions"]
    return pd.json_normalize(rows).set_index(frame.index)


def main() -> None:
    biopsies = pd.read_csv(Path(__file__).with_name("breast-cancer.csv"))
    new = biopsies.sample(100, random_state=0)
    model = train(biopsies.drop(new.index), target="Class", seconds=2)
    print(pd.DataFrame(model["evaluation"]["metrics"]).T.round(3), end="\n\n")

    predicted = predict(model, new.drop(columns="Class"))
    print(predicted.head(), end="\n\n")
    print(f"Right on {(predicted['label'] == new['Class']).sum()} of {len(new)} new biopsies")


if __name__ == "__main__":
    main()
