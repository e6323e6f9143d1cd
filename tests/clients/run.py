"""Checks that tritonclient, mlserver's pandas codec and MLflow's requests get the native route's probabilities.

Usage: run.py BINARY, with requirements.txt installed by `pip install --no-deps`
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np
import pandas as pd
import requests
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

# Each of these imports its whole server in its __init__. Its encoders need only the package to exist.
for package in ["mlflow", "mlserver"]:
    specification = importlib.util.find_spec(package)
    assert specification is not None
    sys.modules[package] = importlib.util.module_from_spec(specification)
dump_input_data = importlib.import_module("mlflow.utils.proto_json_utils").dump_input_data
PandasCodec = importlib.import_module("mlserver.codecs").PandasCodec
InferenceResponse = importlib.import_module("mlserver.types").InferenceResponse

CLASSES = ["hög", "low", "mid"]
COLUMNS = [f"probability_{name}" for name in CLASSES]


def patients(rows: int, seed: int) -> pd.DataFrame:
    """A column of each kind, all of which bear on `risk`."""
    chance = np.random.default_rng(seed)
    dose, visits, smoker = (chance.normal(5, 2, rows).round(3), chance.integers(0, 30, rows), chance.random(rows) < 0.4)
    city, days = (chance.choice(["Zürich", "Köln", "NaN town"], rows), chance.integers(0, 900, rows))
    risk = dose / 2 + visits / 8 + 2 * smoker + 2 * (city == "Köln") + days / 300 + chance.normal(0, 1, rows)
    columns = {
        "dose, mg": np.where(chance.random(rows) < 0.1, np.nan, dose),
        "visits": visits,
        "smoker": smoker,
        "city": city,
        "seen": (np.datetime64("2022-01-01") + days).astype(str),
        "risk": np.array(["low", "mid", "hög"])[np.digitize(risk, [6, 8.5])],
    }
    return pd.DataFrame(columns).astype({"city": object, "seen": object})


class Server:
    """Has a model under the alias `risk`. All that follows uses a token that can only predict."""

    def __init__(self, url: str) -> None:
        self.url, self.headers = url, {"Authorization": "Bearer clients"}
        dataset = self.call("POST", "/v1/datasets", data=patients(400, 1).to_csv(index=False).encode()).json()
        quick = {"time_limit_s": None, "generations": 1, "population_size": 4, "folds": 2, "seed": 1}
        settings = {"dataset_id": dataset["id"], "target": "risk", "learners": ["logistic", "gbdt"]} | quick
        experiment = "/v1/experiments/" + self.call("POST", "/v1/experiments", json=settings).json()["id"]
        self.call("GET", f"{experiment}/events")
        self.call("PUT", "/v1/aliases/risk", json={"model_id": self.call("GET", experiment).json()["model_id"]})
        token = self.call("POST", "/v1/tokens", json={"name": "app", "scope": "predict"}).json()["token"]
        self.headers = {"Authorization": f"Bearer {token}"}

    def call(self, method: str, path: str, kind: str = "application/json", **body: Any) -> requests.Response:
        headers = self.headers | {"Content-Type": kind}
        answer = requests.request(method, self.url + path, headers=headers, timeout=120, **body)
        assert answer.ok, answer.text
        return answer


def native(server: Server, frame: pd.DataFrame) -> pd.DataFrame:
    answer = server.call("POST", "/v1/models/risk/predict", data=frame.to_csv(index=False).encode()).json()
    assert answer["classes"] == CLASSES and not answer["notes"], answer["notes"]
    rows = [[row["label"], *row["probabilities"].values()] for row in answer["predictions"]]
    return pd.DataFrame(rows, columns=["label", *COLUMNS])


def assert_same(what: str, labels: Any, probabilities: Any, expected: pd.DataFrame) -> None:
    assert [label.decode() if isinstance(label, bytes) else label for label in labels] == list(expected["label"]), what
    shares = [np.asarray(one, dtype=np.float32) for one in (probabilities, expected[COLUMNS])]
    np.testing.assert_array_equal(shares[0], shares[1], err_msg=what)
    print(f"same as the native route: {what}")


def tensor(name: str, values: Any, binary: bool) -> Any:
    made = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return made.set_data_from_numpy(values, binary_data=binary)


def check_triton(server: Server, frame: pd.DataFrame, expected: pd.DataFrame) -> None:
    client, headers = (triton.InferenceServerClient(server.url.removeprefix("http://")), server.headers)
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("risk", headers=headers) and not client.is_model_ready("other", headers=headers)
    assert "binary_tensor_data" in client.get_server_metadata(headers=headers)["extensions"]
    metadata = client.get_model_metadata("risk", headers=headers)
    assert [one["name"] for one in metadata["inputs"]] == list(frame)
    assert [one["name"] for one in metadata["outputs"]] == ["label", *COLUMNS, "probabilities"]

    # `infer` writes into the headers that it is given, so each call gets a copy.
    for integers in ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32"]:
        inputs = [tensor(name, cells.to_numpy(), True) for name, cells in frame.astype({"visits": integers}).items()]
        result = client.infer("risk", inputs, headers=dict(headers))
        found = result.as_numpy("label").ravel(), result.as_numpy("probabilities")
        assert_same(f"tritonclient, binary, with {integers}", *found, expected)

    inputs = [tensor(name, cells.to_numpy().reshape(-1, 1), False) for name, cells in frame.items()]
    outputs = [triton.InferRequestedOutput(name, binary_data=name == COLUMNS[1]) for name in ["label", *COLUMNS]]
    result = client.infer("risk", inputs, outputs=outputs, headers=dict(headers), response_compression_algorithm="gzip")
    shares = np.hstack([result.as_numpy(name) for name in COLUMNS])
    assert_same("tritonclient, JSON, with chosen outputs", result.as_numpy("label").ravel(), shares, expected)

    try:
        client.infer("risk", inputs[1:], headers=dict(headers))
    except InferenceServerException as error:
        assert error.message().startswith("the model needs columns"), error
    else:
        raise AssertionError("an absent column was not refused")
    client.close()


def check_mlserver(server: Server, frame: pd.DataFrame, expected: pd.DataFrame) -> None:
    for what, sent in [("typed columns", frame), ("a column as pd_json", frame.astype({"visits": object}))]:
        request = PandasCodec.encode_request(sent, use_bytes=False)
        answer = server.call("POST", "/v2/models/risk/infer", json=request.model_dump(mode="json"))
        found = PandasCodec.decode_response(InferenceResponse.model_validate_json(answer.content))
        assert_same(f"mlserver's codec, {what}", found["label"], found[COLUMNS], expected)


def check_mlflow(server: Server, frame: pd.DataFrame, expected: pd.DataFrame) -> None:
    for what, kind, body in [
        ("dataframe_split", "application/json", dump_input_data(frame)),
        ("dataframe_records", "application/json", json.dumps({"dataframe_records": frame.to_dict("records")})),
        ("CSV", "text/csv", frame.to_csv(index=False)),
    ]:
        answer = server.call("POST", "/v1/models/risk/invocations", kind, data=body.encode())
        found = pd.DataFrame(answer.json()["predictions"])
        assert_same(f"MLflow, {what}", found["label"], found[COLUMNS], expected)


def main() -> None:
    os.environ |= {"no_proxy": "*", "RUST_LOG": "error"}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.argv[1], "serve", "--listen", "127.0.0.1:0", "--token", "clients", "--data-dir", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout is not None
                server, frame = (Server(process.stdout.readline().split()[-1]), patients(300, 2).drop(columns="risk"))
                expected = native(server, frame)
                assert expected["label"].nunique() == len(CLASSES)
                for check in [check_triton, check_mlserver, check_mlflow]:
                    check(server, frame, expected)
            finally:
                process.terminate()


if __name__ == "__main__":
    main()
