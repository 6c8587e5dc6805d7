"""Files that live beside the source in a checkout, and inside the package in a wheel."""

import sys
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from freshbench.model.record import digest_of

_PACKAGE = Path(__file__).resolve().parents[1]


def shipped(name: str) -> Path:
    packed = _PACKAGE / "_shipped"
    return (packed if packed.is_dir() else _PACKAGE.parents[1]) / name


@cache
def grader_module(name: str) -> ModuleType:
    """A module of graders/grading, which is not a package because it also runs where freshbench is not installed."""
    spec = PathFinder.find_spec(f"freshbench_grading.{name}", [str(shipped("graders/grading"))])
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def scripts(kind: str) -> dict[str, bytes]:
    """The scripts of one folder of graders/, by relative path."""
    folder = shipped("graders") / kind
    paths = (path for path in sorted(folder.rglob("*")) if path.suffix in (".py", ".cjs", ".mjs"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def scripts_digest(kind: str) -> str:
    return digest_of(scripts(kind))
