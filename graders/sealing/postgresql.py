"""Send out an empty PostgreSQL cluster, and a cache for the dynamic linker that also lists libpq."""

from __future__ import annotations

import os
import subprocess

from outbox import Outbox

PREFIX = "/opt/postgresql"
LINKER_CACHE = "/etc/ld.so.cache"


def send_cluster(outbox: Outbox) -> None:
    options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--wal-segsize=1"]
    subprocess.check_call([f"{PREFIX}/bin/initdb", "--no-sync", *options, "/tmp/cluster"])
    for parent, folders, files in os.walk("/tmp/cluster"):
        for path in (os.path.join(parent, name) for name in (*folders, *files)):
            outbox.add_file(path, "files/opt/services/" + os.path.relpath(path, "/tmp"))


def send_linker_cache(outbox: Outbox) -> None:
    """ctypes looks for libpq there. PostgreSQL's libraries come last, so that they replace none of the system's."""
    with open("/tmp/ld.so.conf", "w", encoding="utf-8") as file:
        file.write(f"include /etc/ld.so.conf\n/lib64\n/usr/lib64\n/lib\n/usr/lib\n{PREFIX}/lib\n")
    subprocess.check_call(["/sbin/ldconfig", "-X", "-f", "/tmp/ld.so.conf", "-C", "/tmp/ld.so.cache"])
    outbox.add_file("/tmp/ld.so.cache", "files" + LINKER_CACHE)


def main() -> None:
    outbox = Outbox()
    send_cluster(outbox)
    has_linker_cache = os.path.exists(LINKER_CACHE) and os.path.exists("/sbin/ldconfig")
    if has_linker_cache:
        send_linker_cache(outbox)
    outbox.close({"roots": [LINKER_CACHE] if has_linker_cache else []})


if __name__ == "__main__":
    main()
