"""Packages unpacked on the host, made fit to run at another path and under another interpreter."""

import re
from pathlib import Path

from freshbench.model.errors import Rejection
from freshbench.model.status import Reason
from freshbench.seal.uv import Refused, Uv

# uv writes the second form when the interpreter's path is long or has a space.
_SHEBANG = re.compile(rb"#![^\n]*python[^\n/]*\n|#!/bin/sh\n'''exec' [^\n]*\n' '''\n")


def install_lock(uv: Uv, lock: str, folder: Path, python: str) -> None:
    try:
        uv.install(lock, folder)
    except Refused as refusal:
        raise Rejection(Reason.ENVIRONMENT, "The locked packages cannot be installed.", str(refusal)) from None
    _relocate(folder, python)


def install_wheel(uv: Uv, wheel: Path, folder: Path, python: str) -> None:
    try:
        uv.install_wheel(wheel, folder)
    except Refused as refusal:
        raise Rejection(Reason.ENVIRONMENT, "The project's wheel cannot be installed.", str(refusal)) from None
    _relocate(folder, python)


def _relocate(folder: Path, python: str) -> None:
    """Leave nothing that depends on the host, so that the same lock gives the same layer anywhere."""
    (folder / ".lock").unlink(missing_ok=True)
    for script in folder.glob("bin/*"):
        if script.is_file() and not script.is_symlink() and (found := _SHEBANG.match(text := script.read_bytes())):
            script.write_bytes(f"#!{python}\n".encode() + text[found.end() :])
    for record in folder.glob("*.dist-info/RECORD"):
        record.write_bytes(re.sub(rb"(?m)^bin/([^,\n]*),.*$", rb"../../../bin/\1,,", record.read_bytes()))
