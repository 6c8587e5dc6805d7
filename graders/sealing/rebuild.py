"""Compiles the project's extension modules again, if their sources have changed since they were last compiled."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shutil
import sys
import zipfile
from functools import partial
from pathlib import Path
from typing import Any, Container

from compiling import SCRATCH, run_backend, work_tree_files
from opened_files import count_opens

FOLDER = os.path.dirname(os.path.abspath(__file__))
PROJECT = os.path.dirname(FOLDER)
STAMP = Path(FOLDER, "compiled-from.json")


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


def source_ids(pattern: str, others: Container[str]) -> dict[str, str]:
    """The id that git would give to the content of each source."""
    ids = {}
    for name in work_tree_files():
        if name in others or re.fullmatch(pattern, name, re.DOTALL):
            content = Path(name).read_bytes()
            ids[name] = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    return ids


def remove_generated(names: list[str]) -> None:
    for name in names:
        with contextlib.suppress(OSError):
            os.unlink(name)
            os.removedirs(os.path.dirname(name))


def main() -> None:
    settings = json.loads(Path(FOLDER, "packages.json").read_bytes())
    os.chdir(settings["work_tree"])
    built = json.loads(STAMP.read_bytes())
    now = source_ids(settings["sources"], built)
    changed = [name for name in {*built, *now} if built.get(name) != now.get(name)]
    if not changed:
        return
    # Until a build succeeds these count as changed, even if the edit is undone.
    STAMP.write_text(json.dumps({**built, **dict.fromkeys(changed, "")}), encoding="ascii")
    before = outputs(settings)
    files = work_tree_files()
    build = partial(count_opens, files, lambda: list(map(rebuild, settings["packages"])))
    # Compilers tell a build what they read. A generator does not, so its old output could pass for up to date.
    is_current = all(re.fullmatch(settings["compiled_language"], name, re.DOTALL) for name in changed)
    if is_current:
        _, opened = build()
        # Some builds do not run Cython at all if its output is there.
        is_current = set(changed) <= set(opened or ()) and outputs(settings) != before
    if not is_current:
        remove_generated(settings["generated"])
        _, opened = build()
    if outputs(settings) == before:
        print("The compiled code is the same as before.")
    shutil.rmtree(SCRATCH)
    # The edit may have given the build further inputs.
    inputs = {*built, *(opened or files)}.difference(settings["not_sources"])
    STAMP.write_text(json.dumps(source_ids(settings["sources"], inputs)), encoding="ascii")


if __name__ == "__main__":
    main()
