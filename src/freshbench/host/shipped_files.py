"""Files that live beside the source in a checkout, and inside the package in a wheel."""

from functools import cache
from pathlib import Path

from freshbench.model.record import digest_of

_PACKAGE = Path(__file__).resolve().parents[1]


def shipped(name: str) -> Path:
    packed = _PACKAGE / "_shipped"
    return (packed if packed.is_dir() else _PACKAGE.parents[1]) / name


@cache
def scripts(kind: str) -> dict[str, bytes]:
    """The scripts of one folder of graders/, by relative path."""
    folder = shipped("graders") / kind
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*.py"))}


def scripts_digest(kind: str) -> str:
    return digest_of(scripts(kind))
