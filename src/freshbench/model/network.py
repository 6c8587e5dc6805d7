"""Network policies for a sandbox, and the record of a refused request."""

import ipaddress
import re
from collections.abc import Iterable
from typing import Literal, Self, get_args

from pydantic import ConfigDict, model_validator

from freshbench.model.errors import InputError
from freshbench.model.record import Value

Mode = Literal["none", "allowlist", "open"]
WEB_PORTS = (80, 443)

_LABEL = r"[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9_])?"
_NAME = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")


class Destination(Value):
    """One entry of an allowlist: an exact name or IPv4 address. With no port, it stands for 80 and 443."""

    model_config = ConfigDict(extra="forbid")

    host: str
    port: int | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        # Both are written into the proxy's configuration.
        problem = _problem(self.host, self.port)
        if problem:
            raise ValueError(problem)
        return self

    @classmethod
    def parse(cls, text: str) -> Self:
        host, colon, digits = text.strip().lower().partition(":")
        host = host.removesuffix(".")
        port = None
        if colon:
            port = int(digits) if re.fullmatch("[0-9]{1,5}", digits) else 0  # `_problem` refuses 0.
        if "/" in text:
            problem = "it is a URL or a range, not a host"
        elif ":" in digits:
            problem = "it has more than one colon, and an IPv6 host can be given only by its name"
        else:
            problem = _problem(host, port)
        if problem:
            raise InputError(
                f"Cannot allow {text!r}: {problem}.",
                "Give --allow one HOST or HOST:PORT, such as api.example.com or llm.example.com:8000.",
            )
        return cls(host=host, port=port)

    @property
    def ports(self) -> tuple[int, ...]:
        return (self.port,) if self.port else WEB_PORTS

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host


def _problem(host: str, port: int | None) -> str:
    if "*" in host or host.startswith("."):
        return "patterns are not read, so name each host in full"
    if not host.isascii():
        return "a name must be in its ASCII form (xn--)"
    if len(host) > 253 or not _NAME.fullmatch(host):
        return "it is not a host's name"
    if port is not None and not 0 < port < 2**16:
        return "a port is a number from 1 to 65535"
    last = host.rpartition(".")[2]
    if _NUMBER.fullmatch(last):
        try:
            address = ipaddress.IPv4Address(host)
        except ValueError:
            return "it is neither a name nor an IPv4 address in its usual form"
        if address.is_link_local or address.is_multicast:
            return "link-local and multicast addresses are never reached"
        if not (address.is_loopback or address.is_unspecified):
            return ""
    elif last != "localhost":
        return ""
    return "that would be the proxy itself; for a server on this machine, give an address that a container can reach"


class NetworkPolicy(Value):
    model_config = ConfigDict(extra="forbid")

    mode: Mode = "none"
    allow: tuple[Destination, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.allow) != (self.mode == "allowlist"):
            raise ValueError("an allowlist needs hosts, and no other policy takes any")
        return self

    @classmethod
    def parse(cls, mode: str, allow: Iterable[str] = ()) -> Self:
        """From the values of --network and --allow. Their order and repeats make no difference."""
        name = mode.strip().lower()
        if name not in get_args(Mode):
            raise InputError(f"There is no network policy {mode!r}.", "Give --network none, allowlist or open.")
        hosts = sorted(set(map(Destination.parse, allow)), key=str)
        if name == "allowlist" and not hosts:
            raise InputError("The allowlist is empty.", "Add --allow HOST[:PORT] for each host, or use --network none.")
        if name != "allowlist" and hosts:
            raise InputError(f"--allow means nothing under the policy {name}.", "Add --network allowlist.")
        return cls.model_validate({"mode": name, "allow": hosts})

    def __str__(self) -> str:
        return f"{self.mode} ({', '.join(map(str, self.allow))})" if self.allow else self.mode


NO_NETWORK = NetworkPolicy()
OPEN_NETWORK = NetworkPolicy(mode="open")


class Refusal(Value):
    """Requests of one kind that the proxy refused. The text comes from the sandbox, and is untrusted."""

    method: str
    host: str
    port: int | None
    count: int

    def __str__(self) -> str:
        request = f"{self.method} {self.host}:{self.port}" if self.port else f"{self.method} {self.host}"
        return f"{request}, {self.count} times" if self.count > 1 else request
