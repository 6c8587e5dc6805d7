"""Send out the files that a build wrote into the work tree. Run as a script, it runs the build step first."""

from __future__ import annotations

import os
import subprocess
import sys

from outbox import Outbox, orders


def send_generated(outbox: Outbox) -> None:
    """Changes to tracked files are left behind: the work tree must equal the base commit."""
    for path in subprocess.check_output(["git", "ls-files", "--others", "-z"]).split(b"\0")[:-1]:
        name = os.fsdecode(path)
        if "__pycache__" not in name.split("/") and not name.endswith("/"):
            outbox.add_file(name, "files/" + name)


def main() -> None:
    outbox = Outbox()
    status = subprocess.call(orders()["command"], shell=True)
    if status != 0:
        sys.exit(f"the build step exited with status {status}")
    send_generated(outbox)
    outbox.close({})


if __name__ == "__main__":
    main()
