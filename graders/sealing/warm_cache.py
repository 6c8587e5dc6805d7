"""Run a command that compiles the base commit, and send out the files that it adds to the compiler's cache."""

from __future__ import annotations

import os
import subprocess
import sys

from outbox import Outbox, orders


def main() -> None:
    job, outbox = orders(), Outbox()
    status = subprocess.call(job["command"], shell=True)
    if status != 0:
        sys.exit(f"the compiler exited with status {status}")
    for folder, _, names in os.walk(job["cache"]):
        for path in (os.path.join(folder, name) for name in names):
            if not os.path.islink(path):
                outbox.add_file(path, "files/" + os.path.relpath(path, job["cache"]))
    outbox.close({})


if __name__ == "__main__":
    main()
