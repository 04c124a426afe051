"""Loopback ports."""

import socket
from random import SystemRandom

HOST = "127.0.0.1"
UI_OFFSET = 1000
# Below the ports that the kernel gives to outgoing connections, one of which could otherwise
# take a server's port in the moment between its death and its restart.
_PORTS = range(12_000, 31_000)


def free_port() -> int:
    """A port that is free, as is the one where Temporal would put its web UI."""
    while True:
        port = SystemRandom().choice(_PORTS)
        if is_free(port) and is_free(port + UI_OFFSET):
            return port


def is_free(port: int, host: str = HOST) -> bool:
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return False
    return True
