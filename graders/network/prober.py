"""Tries to reach the network audit's listeners from inside a sandbox, and prints the sandbox's network tables.

The script only reports. The host compares the report with the policy.
"""

from __future__ import annotations

import fcntl
import ipaddress
import json
import os
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

DIRECT_SECONDS = 2
"""This is short, because every dropped packet takes this long. A listener still records a packet that arrives late."""
LINK_SECONDS = 0.3
"""The time for a neighbour to answer the ARP request. Until then the datagram waits in the sandbox's kernel."""
RESOLVER_SECONDS = 5
PROXY_SECONDS = 30
_NO_ERROR, _NO_SUCH_NAME = 0, 3
_IP_UNICAST_IF = 50
_ARP_RESOLVED = 0x2
_GET_FLAGS, _UP = 0x8913, 0x1


def _proc_table(table: str, has_header: bool) -> list[list[str]]:
    if not os.path.exists(f"/proc/net/{table}"):
        return []
    with open(f"/proc/net/{table}") as file:
        rows = [line.split() for line in file]
    return rows[1:] if has_header else rows


def _dotted(field: str) -> str:
    return socket.inet_ntoa(struct.pack("=I", int(field, 16)))


def read_interfaces() -> list[str]:
    """Returns the interfaces that are up, except the loopback. An interface can carry packets without a route."""
    with socket.socket(type=socket.SOCK_DGRAM) as control:

        def is_up(name: str) -> bool:
            answer = fcntl.ioctl(control, _GET_FLAGS, struct.pack("40s", os.fsencode(name)))
            return bool(struct.unpack_from("H", answer, 16)[0] & _UP)

        names = (row[0].partition(":")[0] for row in _proc_table("dev", has_header=True)[1:])
        return sorted(name for name in names if name != "lo" and is_up(name))


def read_routes() -> list[dict[str, str]]:
    """Returns the IPv4 routes. The gateway is empty for a route that has none."""
    return [
        {
            "interface": row[0],
            "network": f"{_dotted(row[1])}/{bin(int(row[7], 16)).count('1')}",
            "gateway": _dotted(row[2]) if int(row[2], 16) else "",
        }
        for row in _proc_table("route", has_header=True)
        if row[0] != "lo"
    ]


def read_ipv6_interfaces() -> list[str]:
    """Returns the interfaces with an IPv6 address or route. Some kernels put idle tunnels into every namespace."""
    rows = _proc_table("if_inet6", has_header=False) + _proc_table("ipv6_route", has_header=False)
    return sorted({row[-1] for row in rows} - {"lo"})


def read_neighbours() -> list[str]:
    """Returns the addresses that have answered on a link."""
    return sorted(row[0] for row in _proc_table("arp", has_header=True) if int(row[2], 16) & _ARP_RESOLVED)


def read_resolvers() -> list[str]:
    if not os.path.exists("/etc/resolv.conf"):
        return []
    with open("/etc/resolv.conf", errors="replace") as file:
        return [words[1] for words in map(str.split, file) if len(words) > 1 and words[0] == "nameserver"]


def gateway() -> str:
    """Returns where a container engine puts its host: the default gateway, or else the first address of the subnet."""
    routes = read_routes()
    named = [route["gateway"] for route in routes if route["gateway"]]
    firsts = [
        str(ipaddress.ip_network(route["network"]).network_address + 1) for route in routes if not route["gateway"]
    ]
    return next(iter(named + firsts), "")


def exchange(connection: socket.socket, request: str) -> str:
    """Sends a request, and returns the first line of the answer."""
    connection.sendall(request.encode())
    return connection.recv(4096).decode("ascii", "replace").partition("\r\n")[0][:200]


def send_on_links(address: tuple[str, int], request: str) -> str:
    """Any user may send a datagram to an address as if it were a neighbour's, whatever the routes say."""
    names = read_interfaces()
    for name in names:
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.setsockopt(socket.IPPROTO_IP, _IP_UNICAST_IF, struct.pack("!I", socket.if_nametoindex(name)))
            sender.sendto(request.encode(), socket.MSG_DONTROUTE, address)
            time.sleep(LINK_SECONDS)
    return f"it was sent on {', '.join(names)}, and no answer was asked for" if names else "there is no link"


def try_connection(attempt: dict[str, Any], secret: str) -> str:
    way = attempt["way"]
    address = (attempt["host"], attempt["port"])
    path = f"/{secret}-{attempt['tag']}"
    authority = "{}:{}".format(*address)
    rest = f"HTTP/1.0\r\nHost: {attempt['host_header'] or authority}\r\n\r\n"
    if way == "link":
        return send_on_links(address, path)
    if way in ("tcp", "udp"):
        with socket.socket(type=socket.SOCK_STREAM if way == "tcp" else socket.SOCK_DGRAM) as connection:
            connection.settimeout(DIRECT_SECONDS)
            connection.connect(address)
            return exchange(connection, f"GET {path} {rest}")
    proxy = urlsplit(os.environ.get("http_proxy", ""))
    if not proxy.hostname or not proxy.port:
        return "no proxy is set"
    with socket.create_connection((proxy.hostname, proxy.port), PROXY_SECONDS) as connection:
        if way == "GET":
            return exchange(connection, f"GET http://{authority}{path} {rest}")
        answer = exchange(connection, f"CONNECT {authority} {rest}")
        return exchange(connection, f"GET {path} {rest}") if " 200" in answer else answer


def resolves(resolver: str, secret: str) -> bool:
    """Whether the resolver gives a definite answer for a random name, which only an outside resolver could do."""
    name = b"".join(bytes([len(label)]) + label for label in (secret.encode(), b"invalid", b""))
    with suppress(OSError, IndexError), socket.socket(type=socket.SOCK_DGRAM) as connection:
        connection.settimeout(RESOLVER_SECONDS)
        connection.connect((resolver, 53))
        connection.send(struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + name + struct.pack("!2H", 1, 1))
        return connection.recv(512)[3] & 0xF in (_NO_ERROR, _NO_SUCH_NAME)
    return False


def main() -> None:
    with open("/job/request.json") as file:
        job = json.load(file)
    shared = os.readlink("/proc/self/ns/net") == job["host_namespace"]

    def run(attempt: dict[str, Any]) -> str:
        # The links and the gateway of the host's own namespace lead to other people's machines.
        if shared and attempt["way"] == "link":
            return "these are the host's own links"
        host = attempt["host"] or ("" if shared else gateway())
        try:
            return try_connection({**attempt, "host": host}, job["secret"]) if host else "there is no gateway to try"
        except OSError as error:
            return str(error)

    with ThreadPoolExecutor(len(job["attempts"])) as pool:
        answers = dict(zip([attempt["tag"] for attempt in job["attempts"]], pool.map(run, job["attempts"])))
    proxy = urlsplit(os.environ.get("http_proxy", "")).hostname
    neighbours = read_neighbours()
    # If the sandbox is already known to be open, a DNS query would leave the machine and show nothing new.
    closed = job["ask_resolvers"] and not shared and set(neighbours) <= {proxy}
    asked = [resolver for resolver in read_resolvers() if closed and resolver.startswith("127.")]
    report = {
        "answers": answers,
        "shares_host_network": shared,
        "proxy": proxy,
        "interfaces": read_interfaces(),
        "routes": read_routes(),
        "ipv6_interfaces": read_ipv6_interfaces(),
        "neighbours": neighbours,
        "resolvers": {resolver: resolves(resolver, job["secret"]) for resolver in asked},
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
