"""Report what a solver would find in a finished snapshot. The host judges the answer."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess

from copies import find_copies
from outbox import Outbox, orders

# Run in the environment's interpreter, with its start-up files, but importing nothing of the project.
WHERE = """
import importlib.util, json, sys
specs = {name: importlib.util.find_spec(name) for name in sys.argv[1:]}
print(json.dumps({n: [s.origin] if s.has_location else list(s.submodule_search_locations or ["built in"])
                  for n, s in specs.items() if s}))
"""


def git(*args: str) -> list[str]:
    return subprocess.check_output(["git", *args]).decode(errors="replace").splitlines()


def interfaces() -> list[str]:
    """Some kernels put idle tunnel devices into every namespace. One with no address leads nowhere."""
    found: set[str] = set()
    for table, column, first in (("route", 0, 1), ("if_inet6", -1, 0), ("ipv6_route", -1, 0)):
        if os.path.exists(f"/proc/net/{table}"):
            with open(f"/proc/net/{table}") as file:
                found.update(line.split()[column] for line in file.readlines()[first:])
    return sorted(found | {"lo"})


def main() -> None:
    job, outbox = orders(), Outbox()
    objects = sorted(git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)"))
    where = subprocess.check_output(["python", "-c", WHERE, *job["imports"]], cwd="/tmp") if job["project"] else b"{}"
    outbox.close(
        {
            "uid": os.getuid(),
            "interfaces": interfaces(),
            "objects": hashlib.sha256("\n".join(objects).encode()).hexdigest(),
            "head": git("rev-parse", "HEAD")[0],
            "remotes": git("remote"),
            "dirty": git("status", "--porcelain")[:20],
            "imports": json.loads(where.splitlines()[-1]),
            "copies": find_copies("/", job["project"], job["skip"]) if job["project"] else None,
        }
    )


if __name__ == "__main__":
    main()
