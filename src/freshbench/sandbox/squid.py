"""What squid is told, and what it tells."""

import re
from collections import Counter
from collections.abc import Sequence

from freshbench.host.shipped import shipped
from freshbench.model.network import Destination, Refusal
from freshbench.sandbox.runtime import JOB

PORT = 3128
COMMAND = ("/usr/sbin/squid", "-N", "-d", "1", "-f", f"{JOB}/squid.conf")
READY = b"Accepting HTTP Socket connections"
KINDS_KEPT = 1000
"""A sandbox can ask for any number of hosts. Those past this many are only counted, under OTHERS."""
OTHERS = "(other hosts)"

_DENIED = re.compile(r"TCP_DENIED\S* (\S+) (\S+) (?:([0-9]{1,5})|\S+)")


def configuration(allow: Sequence[Destination], subnet: str) -> dict[str, bytes]:
    lines = [f"acl sandbox src {subnet}"]
    for number, entry in enumerate(allow):
        lines += [
            # Without -n, an address would pass if its reverse look-up gave a listed name.
            f"acl host{number} dstdomain -n {entry.host}",
            f"acl port{number} port {' '.join(map(str, entry.ports))}",
            f"acl listed all-of host{number} port{number}",
        ]
    policy = "".join(f"{line}\n" for line in lines)
    return {"squid.conf": shipped("infra/proxy/squid.conf").read_bytes(), "policy.conf": policy.encode()}


class AccessLog:
    """Counts the refusals in squid's log as it arrives, in bounded memory."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str, int | None]] = Counter()
        self._unfinished = b""

    def take(self, data: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        for line in lines:
            if denied := _DENIED.fullmatch(line.decode("ascii", errors="backslashreplace")):
                kind = (denied[1][:32], denied[2][:256], int(denied[3] or 0) or None)
                self._counts[
                    kind if kind in self._counts or len(self._counts) < KINDS_KEPT else ("-", OTHERS, None)
                ] += 1

    def refusals(self) -> tuple[Refusal, ...]:
        """In the order in which each was first seen."""
        return tuple(
            Refusal(method=method, host=host, port=port, count=count)
            for (method, host, port), count in self._counts.items()
        )
