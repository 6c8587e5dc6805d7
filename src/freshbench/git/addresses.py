"""Decides which addresses from a repository's own files, or from the servers that those name, may be contacted."""

import ipaddress
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from freshbench.host.no_remote import NO_REMOTE, may_contact
from freshbench.model.errors import InfrastructureError

if TYPE_CHECKING:
    import httpx

MAX_REDIRECTS = 5
# These are narrower than git's own rules, so that no program can read another host or an option into an address.
_USER = r"(?:\w[\w.-]*@)?"
_HOST = r"(?P<host>[a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])"
_FORMS = (
    rf"(?P<scheme>https?)://{_HOST}(?::\d{{1,5}})?/(?P<path>[!-~]*)",
    rf"(?P<scheme>ssh|git)://{_USER}{_HOST}(?::\d{{1,5}})?/(?P<path>[\w~][\w.~/+-]*)",
    rf"(?P<scheme>){_USER}{_HOST}:(?P<path>/?[\w~][\w.~/+-]*)",
)


class Unavailable(Exception):
    """Trying again soon would not help. The text is a clause that says why."""


class Address(NamedTuple):
    text: str
    host: str
    scheme: str
    path: str

    @classmethod
    def parse(cls, text: str) -> "Address":
        for form in _FORMS:
            if match := re.fullmatch(form, text, re.ASCII | re.IGNORECASE):
                return cls(text, match["host"].lower().strip("[]"), match["scheme"].lower() or "ssh", match["path"])
        raise Unavailable("its address is not a plain https, http or ssh address")

    @property
    def on_the_web(self) -> "Address":
        """Forges serve a repository over https too, under the same path."""
        if self.scheme in ("http", "https"):
            return self
        host = f"[{self.host}]" if ":" in self.host else self.host
        return Address.parse(f"https://{host}/{self.path.lstrip('/')}")


def resolve_relative(url: str, base: str) -> str:
    """As git does for a submodule: `base` counts as a folder, and each leading ../ removes one part of it."""
    separator = "/"
    base = base.rstrip("/")
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            cut = base.rfind("/") if "/" in base else base.rfind(":")
            if cut < 0 or base[:cut].endswith(":/"):
                raise Unavailable("its relative address leads above the top folder")
            base, separator = base[:cut], base[cut]
    return f"{base}{separator}{url}"


@dataclass(frozen=True)
class AddressPolicy:
    own_host: str | None
    """The host of the repository that the user named. Only it may be private, and only it gets their credentials."""

    def check(self, address: Address) -> None:
        host = address.host
        if not may_contact(host):
            raise Unavailable(f"{NO_REMOTE} rules out {host}")
        if host != self.own_host and _is_private(host):
            raise Unavailable(f"{host} is a private address, and the repository is not on it")

    def failure(self, address: Address, cause: str) -> Exception:
        """A connection that fails is an outage, unless the name is gone while the repository's own is still known."""
        if self.own_host and _is_unknown(address.host) and _lookup(self.own_host):
            return Unavailable(f"the host {address.host} does not exist")
        return InfrastructureError(
            f"Cannot get a submodule or Git LFS file from {address.host}: {cause}",
            f"Check the network, give a clone that has it, or set {NO_REMOTE}=1 to go without it.",
        )

    @contextmanager
    def request(self, url: str, headers: Mapping[str, str], json: object = None) -> Iterator["httpx.Response"]:
        """A GET, or a POST of `json`. Each redirect is checked, and the headers stay with the first server."""
        import httpx  # It is slow to load, and few commands need it.

        from freshbench.host.web import http_client

        for _ in range(1 + MAX_REDIRECTS):
            address = Address.parse(url).on_the_web
            self.check(address)
            try:
                with http_client(address.text, timeout=60) as client:
                    method = "GET" if json is None else "POST"
                    request = client.build_request(method, address.text, headers=headers, json=json)
                    with closing(client.send(request, stream=True)) as reply:
                        if reply.next_request is None:
                            self.require_success(address, reply.status_code)
                            yield reply
                            return
                        target = reply.next_request.url
            except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):
                raise Unavailable(f"{address.host} cannot be asked with that address and those headers") from None
            except httpx.HTTPError as error:
                raise self.failure(address, str(error) or type(error).__name__) from None
            if (target.scheme, target.netloc) != (request.url.scheme, request.url.netloc):
                headers = {name: value for name, value in headers.items() if name in ("Accept", "Content-Type")}
            url = str(target)
        raise Unavailable(f"its server redirects more than {MAX_REDIRECTS} times")

    def require_success(self, address: Address, status: int) -> None:
        if status in (408, 429) or (status >= 500 and status != 501):
            raise self.failure(address, f"it answers with status {status}.")
        if status != 200:
            raise Unavailable(f"{address.host} answers with status {status}")


def _is_private(host: str) -> bool:
    """A name that this machine cannot look up is left to the proxy, if there is one."""
    found = [ipaddress.ip_address(number) for number in _lookup(host)]
    unwrapped = [getattr(number, "ipv4_mapped", None) or number for number in found]
    return host.rstrip(".").rpartition(".")[2] == "localhost" or not all(number.is_global for number in unwrapped)


def _lookup(host: str) -> list[str]:
    try:
        return [str(row[4][0]) for row in socket.getaddrinfo(host, None)]
    except (OSError, UnicodeError):
        return []


def _is_unknown(host: str) -> bool:
    try:
        socket.getaddrinfo(host, None)
    except socket.gaierror as error:
        return error.errno == socket.EAI_NONAME
    except UnicodeError:
        return True
    return False
