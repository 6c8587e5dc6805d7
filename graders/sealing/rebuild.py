"""Compiles the project's extension modules again, if their sources have changed since they were last compiled."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import sys
import zipfile
from pathlib import Path
from typing import Any

from compiling import SCRATCH, run_backend, source_ids

FOLDER = os.path.dirname(os.path.abspath(__file__))
PROJECT = os.path.dirname(FOLDER)
STAMP = f"{FOLDER}/compiled-from.json"


def rebuild(package: dict[str, Any]) -> None:
    """Many projects go on without an extension that does not compile. Its old version must not pass for the new."""
    for path in package["extensions"]:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
    answer = run_backend(package)
    if answer is None or "wheel" not in answer:
        sys.exit(f"The build fails in {package['folder']}.")
    install(answer["wheel"])
    missing = [path for path in package["extensions"] if not os.path.exists(path)]
    if missing:
        sys.exit(f"The build did not make {missing[0]}.")


def install(wheel: str) -> None:
    """The metadata stays as it is."""
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            top, _, rest = name.partition("/")
            is_script = top.endswith(".data") and rest.startswith("scripts/")
            content = archive.read(name)
            if is_script and content.startswith(b"\x7fELF"):
                path = f"{PROJECT}/bin/{os.path.basename(name)}"
            elif top.endswith((".data", ".dist-info")) or name.endswith("/"):
                continue
            else:
                path = f"{PROJECT}/lib/{name}"
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(content)
            os.chmod(path, 0o755)


def outputs(settings: dict[str, Any]) -> list[bytes]:
    paths = (Path(path) for package in settings["packages"] for path in package["extensions"])
    return [path.read_bytes() for path in paths if path.exists()]


def main() -> None:
    with open(f"{FOLDER}/packages.json", encoding="utf-8") as file:
        settings = json.load(file)
    os.chdir(settings["work_tree"])
    with open(STAMP, "r+", encoding="ascii") as stamp:
        if json.loads(stamp.read() or "null") == source_ids(settings["sources"]):
            return
        stamp.truncate(stamp.seek(0))
        before = outputs(settings)
        for package in settings["packages"]:
            rebuild(package)
        if outputs(settings) == before:
            print("The compiled code is the same as before.")
        shutil.rmtree(SCRATCH)
        json.dump(source_ids(settings["sources"]), stamp)


if __name__ == "__main__":
    main()
