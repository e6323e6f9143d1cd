"""API replicas and workers as real processes on one database and one blob store, and short ways to talk to them."""

import json
import os
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")

TOKEN = "the-cluster-token"
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def until(what: str, look: Callable[[], T | None], patience_s: float = 120, pause_s: float = 0.05) -> T:
    deadline = time.monotonic() + patience_s
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {patience_s} s for {what}")
        time.sleep(pause_s)
    return found


class Node:
    """One process, with a data folder that no other can see."""

    def __init__(self, command: list[str], folder: Path, environment: dict[str, str]) -> None:
        self.name, self.log_file, self.address = folder.name, folder.with_suffix(".log"), ""
        command = [*command, "--listen", "127.0.0.1:0", "--data-dir", str(folder)]
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log, text=True)

    def wait_to_listen(self) -> None:
        assert self.process.stdout
        self.address = self.process.stdout.readline().removeprefix("Listening on ").strip()
        assert self.address, self.log_file.read_text()

    def open(self, method: str, path: str, body: Any = None, token: str = TOKEN) -> Any:
        headers = {"Authorization": f"Bearer {token}"}
        if body is not None:
            headers["Content-Type"] = "text/csv" if isinstance(body, bytes) else "application/json"
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
        try:
            return OPENER.open(urllib.request.Request(self.address + path, body, headers, method=method), timeout=120)
        except urllib.error.HTTPError as refusal:
            return refusal

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """The answer to a request that must succeed: parsed if it is JSON, and otherwise its bytes."""
        with self.open(method, path, body) as response:
            answer = response.read()
            assert response.status < 300, (self.name, method, path, response.status, answer)
            return json.loads(answer) if response.headers.get_content_type() == "application/json" else answer

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def items(self, path: str) -> list[Any]:
        page = self.get(f"{path}?limit=100")
        found = list(page["items"])
        while page["next"]:
            page = self.get(f"{path}?limit=100&after={page['next']}")
            found += page["items"]
        return found

    def events(self, experiment: str) -> Iterator[tuple[int, str, Any]]:
        """The number, kind and data of each event, from a single connection."""
        with self.open("GET", f"/v1/experiments/{experiment}/events") as stream:
            fields: dict[str, str] = {}
            for line in stream:
                name, _, value = line.decode().strip().partition(": ")
                fields[name] = value
                if line == b"\n" and "data" in fields:
                    yield int(fields["id"]), fields["event"], json.loads(fields.pop("data"))

    def upload_example(self) -> str:
        return str(self.call("POST", "/v1/datasets", (EXAMPLES / "breast-cancer.csv").read_bytes())["id"])

    def wait_for_sweeps(self, patience_s: float = 120) -> None:
        def have_ended() -> bool:
            return all(sweep["status"] not in ("queued", "running") for sweep in self.items("/v1/sweeps"))

        until("the sweeps to end", have_ended, patience_s, pause_s=0.5)

    def models_by_seed(self, sweep: str) -> dict[int, bytes]:
        members = self.get(f"/v1/sweeps/{sweep}")["experiments"]
        assert all(member["status"] == "succeeded" for member in members), members
        return {member["settings"]["seed"]: self.get(f"/v1/models/{member['model_id']}/file") for member in members}

    def logged(self, message: str) -> list[str]:
        """The experiments of which the log has said something that begins so."""
        lines = [json.loads(line) for line in self.log_file.read_text().split("\n")[:-1]]
        about = [line for line in lines if "experiment_id" in line.get("span", {})]
        return [line["span"]["experiment_id"] for line in about if line["message"].startswith(message)]


class Cluster:
    def __init__(self, binary: str, folder: Path, database_url: str, blob_url: str, keys: dict[str, str]) -> None:
        self.binary, self.folder = binary, folder
        self.nodes: list[Node] = []
        ours = {"MENAGERIE_DATABASE_URL": database_url, "MENAGERIE_BLOB_URL": blob_url, "MENAGERIE_TOKEN": TOKEN}
        self.environment = {"PATH": os.environ["PATH"]} | ours | keys

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        for node in self.nodes:
            node.process.kill()
            node.process.wait()
            if failure:
                print(f"--- {node.name}", *node.log_file.read_text().splitlines()[-15:], sep="\n")

    def start(self, apis: int = 0, workers: int = 0) -> list[Node]:
        """All at the same moment. Each worker has one thread."""
        commands = apis * [["serve", "--workers", "0"]] + workers * [["worker", "--threads", "1"]]
        first = len(self.nodes)
        for number, command in enumerate(commands, first):
            self.nodes.append(Node([self.binary, *command], self.folder / f"{command[0]}-{number}", self.environment))
        for node in self.nodes[first:]:
            node.wait_to_listen()
        return self.nodes[first:]

    def command(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        environment = self.environment | {"MENAGERIE_DATA_DIR": str(self.folder / "command")}
        return subprocess.run([self.binary, *arguments], env=environment, capture_output=True, text=True, check=False)
