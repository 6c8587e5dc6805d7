"""The switch that rules out every forge, registry and statement model beyond this machine."""

import ipaddress
import os

NO_REMOTE = "FRESHBENCH_NO_REMOTE"


def allows_remote() -> bool:
    return os.environ.get(NO_REMOTE, "").strip().lower() in ("", "0", "false", "no")


def may_contact(host: str) -> bool:
    return allows_remote() or is_loopback(host)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
