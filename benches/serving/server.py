"""Our server as a child process, and a client that adds next to nothing to what it times."""

import json
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
JSON, CSV = "application/json", "text/csv"


def request(path: str, body: bytes, kind: str = JSON, method: str = "POST") -> bytes:
    """A whole request, to be made before the clock starts. It asks for an answer of its body's `kind`."""
    head = f"{method} {path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: {kind}\r\nAccept: {kind}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


class Client:
    """One kept connection."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection((HOST, port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.answers = self.socket.makefile("rb")

    def send(self, whole_request: bytes) -> bytes:
        """The body of the answer, which must be a success."""
        self.socket.sendall(whole_request)
        status, length = self.answers.readline(), 0
        while header := self.answers.readline().strip():
            if header.startswith(b"content-length:"):
                length = int(header[15:])
        body = self.answers.read(length)
        if not status.startswith(b"HTTP/1.1 2"):
            raise RuntimeError(f"{status!r}: {body[:500]!r}")
        return body

    def call(self, path: str, body: bytes = b"", method: str = "POST") -> Any:
        return json.loads(self.send(request(path, body, method=method)))

    def import_model(self, file: Path) -> str:
        """The path at which it predicts."""
        return f"/v1/models/{self.call('/v1/models', file.read_bytes())['id']}/predict"


@contextmanager
def serving(binary: Path) -> Iterator[int]:
    """The port of a server with default settings and no data."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        command = [str(binary), "serve", "--listen", f"{HOST}:0", "--data-dir", f"{folder}/data"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as server:
            try:
                assert server.stdout is not None
                yield int(server.stdout.readline().rsplit(":", 1)[1])
            finally:
                server.terminate()
