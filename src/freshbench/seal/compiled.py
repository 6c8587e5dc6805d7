"""Bytecode for a folder that is about to become a read-only layer."""

from collections.abc import Callable, Mapping
from pathlib import Path

from freshbench.model.snapshot import PYTHON, Stack
from freshbench.sandbox import Archive
from freshbench.seal.context import Context, Reply

_FOLDER = "/job/folder"


def compile_folder(
    context: Context,
    stack: Stack,
    folder: Path,
    destination: str,
    *,
    keep: Callable[[str], bool] = lambda _: True,
    fingerprint: Mapping[str, object] | None = None,
    own_python: bool = False,
) -> Reply:
    """Given a project's fingerprint, the reply's answer also lists the `copies` of it in the folder."""
    with context.layers.scratch() as packed:
        with Archive(packed) as archive:
            archive.add_tree(folder, _FOLDER, keep)
        return context.call(
            "bytecode.py",
            {"folder": _FOLDER, "destination": destination, "project": fingerprint},
            stack,
            failure=None,
            archives=[packed],
            python=_FOLDER if own_python else PYTHON,
        )
