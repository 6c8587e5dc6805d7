"""HTTP clients that use the proxies of the environment, except to reach this machine."""

import ipaddress
import os
from typing import Any

import httpx

from freshbench.model.errors import InfrastructureError


def http_client(url: str, **options: Any) -> httpx.Client:
    """A client for the server of `url`."""
    address = httpx.URL(url)
    if address.scheme == "http" and is_loopback(address.host):
        return httpx.Client(trust_env=False, **options)
    require_usable_proxies()
    return httpx.Client(**options)


def require_usable_proxies() -> None:
    """httpx sets up every proxy of the environment for each client, also one that `no_proxy` rules out."""
    try:
        httpx.Client().close()
    except (ValueError, httpx.InvalidURL) as error:
        raise InfrastructureError(
            f"A proxy that the environment names cannot be used: {error}.",
            "In all_proxy, http_proxy and https_proxy, give an address that starts with http://, https:// or socks5://.",
        ) from None


NO_REMOTE = "FRESHBENCH_NO_REMOTE"


def may_contact(host: str) -> bool:
    return os.environ.get(NO_REMOTE, "").strip().lower() in ("", "0", "false", "no") or is_loopback(host)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
