"""HTTP clients that use the proxies of the environment, except to reach this machine."""

from typing import Any

import httpx

from freshbench.host.no_remote import is_loopback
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
    except OSError as error:
        raise InfrastructureError(
            f"The certificates for HTTPS cannot be read: {error}.", "Check SSL_CERT_FILE."
        ) from None
    except (ValueError, httpx.InvalidURL) as error:
        raise InfrastructureError(
            f"A proxy that the environment names cannot be used: {error}.",
            "In all_proxy, http_proxy and https_proxy, give an address that starts with http://, https:// or socks5://.",
        ) from None
