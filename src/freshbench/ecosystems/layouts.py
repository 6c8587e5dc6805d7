"""Patterns of paths, from which each ecosystem makes its `Layout`, and the folders of projects."""

import re
import shlex
from collections.abc import Container, Iterable, Iterator, Sequence

from freshbench.ecosystems.base import is_utf8_path
from freshbench.model.change import Layout

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}


def layout_of(
    *,
    test_files: str,
    folders: Iterable[str],
    settings: str,
    test_paths: Sequence[str],
    runner_files: Sequence[str],
) -> Layout:
    """`test_files` and `settings` match the paths of tests and of the runner's settings.

    The recipe's `test_paths` replace the detected `folders`, and its `runner_files` add to the settings.
    """
    named = outermost(test_paths or filter(is_utf8_path, folders))
    tests = [paths_pattern(named, wildcards=bool(test_paths)), test_files] if named else [test_files]
    return Layout(
        test_dirs=tuple(path for path in named if "*" not in path),
        pattern="|".join(tests),
        runner=f"{settings}|{runner_files_pattern(runner_files)}" if runner_files else settings,
    )


def runner_files_pattern(names: Sequence[str]) -> str:
    """A name without a slash matches in any folder."""
    return paths_pattern([name if "/" in name else f"**/{name}" for name in names])


def paths_pattern(paths: Sequence[str], *, wildcards: bool = True) -> str:
    """Return a regular expression for these paths and all below them.

    `*` matches within one name, and `**` across folders. A wildcard pattern with no slash matches in any folder.
    """

    def translate(path: str) -> str:
        if not (wildcards and "*" in path):
            return re.escape(path)
        parts = re.split(r"(\*\*/?|\*)", path if "/" in path else f"**/{path}")
        return "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts)

    return f"(?:{'|'.join(map(translate, paths))})(?:/.*)?"


def ancestors(path: str) -> Iterator[str]:
    """The folders above a path, innermost first, without the top folder."""
    while path := path.rpartition("/")[0]:
        yield path


def outermost(folders: Iterable[str]) -> list[str]:
    found = set(folders)
    return sorted(folder for folder in found if found.isdisjoint(ancestors(folder)))


def project_folder(path: str, name: str, files: Container[str]) -> str | None:
    """The nearest folder above `path` that holds a file of this name. It ends in a slash, unless it is the top."""
    folders = (*(f"{folder}/" for folder in ancestors(path)), "")
    return next((folder for folder in folders if folder + name in files), None)


def command_in(folder: str, command: str) -> str:
    """The shell command that runs `command` in a folder as `project_folder` gives it."""
    return f"cd {shlex.quote(f'./{folder[:-1]}')} && {command}" if folder else command
