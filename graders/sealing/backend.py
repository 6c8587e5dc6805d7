"""Build a wheel with the project's own backend: an editable one in the work tree, a plain one from an sdist."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from functools import partial

from compiling import CACHE, run_backend, work_tree_files
from generated import send_generated
from opened_files import count_opens
from outbox import Outbox, orders

STAND_INS = "/tmp/stand-ins"
SDIST = "/tmp/sdist"


def add_stand_ins(programs: list[str]) -> None:
    """A build may go on without a word when it finds no compiler. These fail too, but note that they were wanted."""
    os.makedirs(f"{STAND_INS}/called")
    for name in programs:
        with open(f"{STAND_INS}/{name}", "w", encoding="utf-8") as file:
            file.write(f"#!/bin/sh\n: > '{STAND_INS}/called/{name}'\nexit 127\n")
        os.chmod(file.name, 0o755)


def replace_files(texts: dict[str, str]) -> None:
    """Git is told not to notice, because a version that is computed from its state would change."""
    for path, text in texts.items():
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
    paths = b"".join(os.fsencode(path) + b"\0" for path in texts)
    subprocess.run(["git", "update-index", "--assume-unchanged", "-z", "--stdin"], input=paths, check=True)


def main() -> None:
    job, outbox = orders(), Outbox()
    package = job["package"]
    if job["sdist"]:
        shutil.unpack_archive(job["sdist"], SDIST)
        (top,) = os.listdir(SDIST)
        package["folder"] = os.path.join(SDIST, top)
    if job["replaced"]:
        replace_files(job["replaced"])
    add_stand_ins(job["stand_ins"])
    build = partial(run_backend, package, last_on_path=STAND_INS)
    answer, opened = (build(), None) if job["sdist"] else count_opens(work_tree_files(), build)
    called = sorted(os.listdir(f"{STAND_INS}/called"))
    if called:
        answer = {"called": called}
    elif answer is None:
        sys.exit(1)
    elif "wheel" in answer:
        outbox.add_file(answer["wheel"], "wheel/" + os.path.basename(answer["wheel"]))
        answer = {"opened": opened}
        if not job["sdist"]:
            send_generated(outbox)
        if job["send_cache"]:
            for copy_of_project in ("wheels", "maturin"):
                shutil.rmtree(f"{CACHE}/cargo/{copy_of_project}", ignore_errors=True)
            for folder, _, names in os.walk(CACHE):
                for path in (os.path.join(folder, name) for name in names):
                    outbox.add_file(path, "cache/" + os.path.relpath(path, CACHE))
    outbox.close(answer)


if __name__ == "__main__":
    main()
