"""The name of a release, which is also that of its folder and of its `datasets` configuration."""

import re

from freshbench.model.errors import InputError

_REMEDY = "Use up to 64 letters and digits, with single dots, hyphens or underscores between, as in 2026.1."


def is_version(name: str) -> bool:
    return len(name) <= 64 and re.fullmatch(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", name) is not None


def check_version(version: str) -> None:
    if not is_version(version):
        raise InputError(f"{version!r} cannot name a release.", _REMEDY)
    if version.endswith(".py"):
        raise InputError(f"{version!r} cannot name a release: datasets would take it for a script.", "Drop the .py.")
