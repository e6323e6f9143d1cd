"""A real S3 server for tests: SeaweedFS, on loopback only, with fixed keys and one bucket.

The program is `$WEED`, or `weed` on the path. Run as a script, this runs the command that follows with the
server's keys and MENAGERIE_TEST_BLOB_URL in its environment.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Self

from ports import free_port

HOST = "127.0.0.1"
BUCKET = "menagerie"
PREFIX = "tests"
KEY_ID = "test-key-id"
SECRET = "test-secret-key"
PORT_FLAGS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


class S3:
    """Keeps its ports and its objects from one `start` to the next."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.ports = {flag: free_port() for flag in PORT_FLAGS}
        self.process: subprocess.Popen[bytes] | None = None
        self.url = f"s3://{BUCKET}/{PREFIX}"
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        keys = {"accessKey": KEY_ID, "secretKey": SECRET}
        user = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user]}))

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        command = [os.environ.get("WEED", "weed"), "-logtostderr", "server", "-s3", f"-dir={self.folder}"]
        command += [f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false", "-s3.port.iceberg=0"]
        command += ["-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0"]
        command += ["-s3.config=s3.json", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
        command += [f"-{flag}={port}" for flag, port in self.ports.items()]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + 90
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"SeaweedFS did not start:\n{(self.folder / 'log').read_text()[-3000:]}")
            time.sleep(0.2)

    def is_ready(self) -> bool:
        """To the filer a bucket is a folder. Writing in it makes the bucket, and shows that a volume takes data."""
        try:
            self.filer("ready", "PUT", bytes(4096))
            socket.create_connection((HOST, self.ports["s3.port"]), timeout=5).close()
        except OSError:
            return False
        return True

    def filer(self, key: str, method: str = "GET", body: bytes | None = None) -> bytes:
        """Reaches an object behind S3's back, with no signature."""
        url = f"http://{HOST}:{self.ports['filer.port']}/buckets/{BUCKET}/{key}"
        request = urllib.request.Request(url, body, {"Accept": "application/json"}, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=20) as response:
            return bytes(response.read())

    def stop(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()
        # It has no flag for where these go.
        for flag, port in self.ports.items():
            Path(f"/tmp/seaweedfs-{flag.partition('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, S3(Path(scratch)) as s3:
        variables = os.environ | s3.environment | {"MENAGERIE_TEST_BLOB_URL": s3.url}
        sys.exit(subprocess.run(sys.argv[1:], env=variables, check=False).returncode)
