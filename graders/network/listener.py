"""A server that the network audit tries to reach. It prints its ports, and then the tag of each request that arrives.

Usage: listener.py ADDRESS SECRET
"""

from __future__ import annotations

import json
import os
import re
import socket
import sys
import threading
import time
from contextlib import suppress

LIFETIME_SECONDS = 900
"""The server ends by itself, in case the audit is killed."""
REPLY = b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n"


def record_tag(request: bytes, secret: str) -> bool:
    """Returns False for a request without the secret, which is not from the audit and gets no answer."""
    tag = re.search(secret.encode() + rb"-([\w-]+)", request)
    if tag:
        os.write(1, tag[1] + b"\n")
    return bool(tag)


def answer(connection: socket.socket, secret: str) -> None:
    with connection, suppress(OSError):
        connection.settimeout(10)
        if record_tag(connection.recv(4096), secret):
            connection.sendall(REPLY)


def serve_streams(server: socket.socket, secret: str) -> None:
    while True:
        threading.Thread(target=answer, args=(server.accept()[0], secret), daemon=True).start()


def serve_datagrams(server: socket.socket, secret: str) -> None:
    while True:
        with suppress(OSError):
            request, sender = server.recvfrom(4096)
            # A datagram that bypassed the routes gets no answer, which would leave by the host's default route.
            if record_tag(request, secret) and request.startswith(b"GET "):
                server.sendto(REPLY, sender)


def main() -> None:
    address, secret = sys.argv[1:]
    streams = [socket.create_server((address, 0)) for _ in range(2)]
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind((address, 0))
    port, other_port, udp_port = (server.getsockname()[1] for server in (*streams, datagrams))
    sockets = {
        "port": port,
        "other_port": other_port,
        "udp_port": udp_port,
        "namespace": os.readlink("/proc/self/ns/net"),
    }
    os.write(1, json.dumps(sockets).encode() + b"\n")
    for server in streams:
        threading.Thread(target=serve_streams, args=(server, secret), daemon=True).start()
    threading.Thread(target=serve_datagrams, args=(datagrams, secret), daemon=True).start()
    time.sleep(LIFETIME_SECONDS)


if __name__ == "__main__":
    main()
