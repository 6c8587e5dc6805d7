"""Files that live beside the source in a checkout, and inside the package in a wheel."""

from functools import cache
from pathlib import Path
from types import ModuleType

from freshbench.model.record import digest_of

_PACKAGE = Path(__file__).resolve().parents[1]


def shipped(name: str) -> Path:
    packed = _PACKAGE / "_shipped"
    return (packed if packed.is_dir() else _PACKAGE.parents[1]) / name


def grader_module(name: str) -> ModuleType:
    """A file of graders/grading, which is not a package because it also runs where freshbench is not installed."""
    path = shipped(f"graders/grading/{name}.py")
    module = ModuleType(name)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


@cache
def scripts(kind: str) -> dict[str, bytes]:
    """The scripts of one folder of graders/, by relative path."""
    folder = shipped("graders") / kind
    paths = (path for path in sorted(folder.rglob("*")) if path.suffix in (".py", ".cjs", ".mjs"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def scripts_digest(kind: str) -> str:
    return digest_of(scripts(kind))
