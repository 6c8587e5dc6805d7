"""Enforce a network allowlist in Docker. The sandbox shares a closed network with one squid proxy."""

import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import docker
from docker.errors import DockerException
from docker.utils import version_lt

from freshbench.host.shipped_files import shipped
from freshbench.model.errors import InfrastructureError
from freshbench.model.network import Destination, Refusal
from freshbench.sandbox.docker.containers import DockerResources, send_files
from freshbench.sandbox.docker.engine import engine_errors
from freshbench.sandbox.runtime import JOB, Job, RefusalCallback

TIMEOUT_SECONDS = 60
# `internal` alone leaves the engine's host an address on the bridge, and all its servers within reach.
CLOSED_NETWORK: dict[str, Any] = {
    "internal": True,
    "enable_ipv6": False,
    "options": {"com.docker.network.bridge.inhibit_ipv4": "true"},
}
# Some engines forward DNS queries from the host's side even for an internal network. This address answers none.
NO_RESOLVER = ["127.0.0.1"]
# The proxy must forward no packets, and must answer ARP for each of its addresses only on that address's link.
_PROXY_SYSCTLS = {"net.ipv4.ip_forward": "0", "net.ipv4.conf.all.arp_ignore": "1"}
_PROXY_LIMITS = {"mem_limit": "256m", "memswap_limit": "256m", "pids_limit": 32}
PORT = 3128
COMMAND = ("/usr/sbin/squid", "-N", "-d", "1", "-f", f"{JOB}/squid.conf")
READY = b"Accepting HTTP Socket connections"
KINDS_KEPT = 1000
"""A sandbox can ask for any number of hosts. After this many, refusals are only counted, under OTHERS."""
OTHERS = "(other hosts)"

_DENIED = re.compile(r"TCP_DENIED\S* (\S+) (\S+) (?:([0-9]{1,5})|\S+)")


def check_engine(api: docker.APIClient) -> None:
    if version_lt(api.api_version, "1.41"):
        raise InfrastructureError(
            "This Docker engine cannot keep its own host off a network, so it cannot enforce an allowlist.",
            "Use Docker 20.10 or later, or --network none.",
        )
    with engine_errors("describe itself"):
        is_rootless = "name=rootless" in (api.info().get("SecurityOptions") or ())
    if is_rootless:
        raise InfrastructureError(
            "Docker does not support macvlan networks in rootless mode, so this engine cannot enforce an allowlist.",
            "Use an engine that runs as root, or --network none.",
        )


@contextmanager
def networks(owned: DockerResources) -> Iterator[tuple[str, str]]:
    """Yield the sandbox's network, and the bridge under it, which carries nothing until it has a member of its own.

    The sandbox is not on the bridge itself. Even with no address there, a host whose `rp_filter` is 0 takes datagrams
    for its other addresses from it, and broadcasts. What a macvlan interface sends never goes up into the host.
    """
    with owned.network(**CLOSED_NETWORK) as bridge:
        with engine_errors("describe a network"):
            options = {"parent": f"br-{owned.api.inspect_network(bridge)['Id'][:12]}"}
        with owned.network(driver="macvlan", internal=True, enable_ipv6=False, options=options) as network:
            yield network, bridge


@contextmanager
def start_proxy(
    owned: DockerResources, image: str, job: Job, told: RefusalCallback
) -> Iterator[tuple[dict[str, Any], dict[str, str]]]:
    """Yield the host configuration and the environment variables for the sandbox that uses the proxy."""
    api = owned.api
    host = {"network_mode": "bridge", "sysctls": _PROXY_SYSCTLS, "extra_hosts": dict(job.hosts)}
    with (
        networks(owned) as (network, bridge),
        owned.container(image, COMMAND, host | _PROXY_LIMITS, working_dir="/") as container,
    ):
        subnet = api.inspect_network(network)["IPAM"]["Config"][0]["Subnet"]
        send_files(api, container, configuration(job.network.allow, subnet))
        api.connect_container_to_network(container, bridge)
        api.connect_container_to_network(container, network)
        with _running_squid(owned, container, told):
            address = api.inspect_container(container)["NetworkSettings"]["Networks"][network]["IPAddress"]
            url = f"http://{address}:{PORT}"
            env = {"http_proxy": url, "https_proxy": url, "no_proxy": "localhost,127.0.0.1,::1"}
            env |= {name.upper(): value for name, value in env.items()}
            yield {"network_mode": network, "dns": NO_RESOLVER}, env


@contextmanager
def _running_squid(owned: DockerResources, container: str, told: RefusalCallback) -> Iterator[None]:
    """Its output is read as it comes, so that no amount of it displaces an earlier refusal."""
    log, messages = AccessLog(), bytearray()
    settled, ended = threading.Event(), threading.Event()

    def read() -> None:
        try:
            # Reading a stream that another thread has closed raises ValueError.
            with suppress(DockerException, OSError, ValueError):
                for stdout, stderr in squid.output:
                    log.take(stdout)
                    messages[:] = messages[-1000:] + stderr
                    if READY in messages:
                        settled.set()
        finally:
            ended.set()
            settled.set()

    def failure(how: str) -> InfrastructureError:
        owned.refuse_if_stopped()
        return InfrastructureError(
            f"The allowlist's proxy {how}. {messages.decode(errors='replace')[-1000:].strip()}",
            "Run the command again. If you set FRESHBENCH_PROXY_IMAGE, it needs squid 5 or later.",
        )

    with owned.started(container) as squid:
        threading.Thread(target=read, daemon=True).start()
        if not settled.wait(TIMEOUT_SECONDS) or ended.is_set():
            raise failure("did not start")
        yield
        if ended.is_set():
            raise failure("ended before the sandbox did")
        owned.kill(container, "SIGINT")
        if not ended.wait(TIMEOUT_SECONDS):
            raise failure("did not end")
        told(log.refusals())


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
            denied = _DENIED.fullmatch(line.decode("ascii", errors="backslashreplace"))
            if denied:
                kind = (denied[1][:32], denied[2][:256], int(denied[3] or 0) or None)
                if kind not in self._counts and len(self._counts) >= KINDS_KEPT:
                    kind = ("-", OTHERS, None)
                self._counts[kind] += 1

    def refusals(self) -> tuple[Refusal, ...]:
        """Return the refusals in the order in which each first occurred."""
        return tuple(
            Refusal(method=method, host=host, port=port, count=count)
            for (method, host, port), count in self._counts.items()
        )
