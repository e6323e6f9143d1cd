"""Ports of loopback for servers that must be told theirs, and that keep them over a restart."""

import itertools
import os
import socket

# Below those that the system hands out, and in a block of this process's own, so that no other test takes one.
BLOCK = 20
CANDIDATES = itertools.count(10_000 + os.getpid() % 1000 * BLOCK)


def free_port() -> int:
    while True:
        port = next(CANDIDATES)
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port
