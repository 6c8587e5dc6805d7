"""Finds the test files of the JavaScript runners that cannot list them, and the sources of built tests."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Collection, Sequence

_CODE = "{js,cjs,mjs,ts,cts,mts}"
_NODE_TEST_DEFAULTS = [f"**/{name}.{_CODE}" for name in ("*[._-]test", "test-*", "test", "test/**/*")]
_GLOB_PART = re.compile(r"\*\*/|\*\*|[?@+*!]\(|\[[^\]/]+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:[^/.][^/]*/)*", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_GROUP_ENDS = {"{": ")", "@(": ")", "?(": ")?", "+(": ")+", "*(": ")*", "!(": ")[^/]*"}


def authored_files() -> list[str]:
    """The files of the work tree, without those that git ignores, such as dependencies and the output of a build."""
    listed = subprocess.check_output(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"])
    return sorted(set(map(os.fsdecode, listed.split(b"\0")[:-1])))


def files_matching(folder: str, patterns: Sequence[str]) -> list[str]:
    """Without a pattern, the files that `node --test` takes. A folder stands for all the code in it."""
    globs = []
    for pattern in patterns or _NODE_TEST_DEFAULTS:
        path = os.path.normpath(os.path.join(folder, pattern))
        globs.append(os.path.normpath(f"{path}/**/*.{_CODE}") if os.path.isdir(path) else path)
    wanted = re.compile("|".join(map(_glob_pattern, globs)), re.DOTALL)
    found = []
    for parent, folders, names in os.walk("."):
        folders[:] = [name for name in folders if name not in ("node_modules", ".git")]
        paths = (os.path.normpath(f"{parent}/{name}") for name in names if not re.search(r"\.d\.[cm]?ts$", name))
        found += [path for path in paths if wanted.fullmatch(path) or path in globs]
    return sorted(found)


def source_of(built: str, tests: Collection[str]) -> str | None:
    """The test file from which a build made this one: that of the same name whose folders agree best."""

    def parts(path: str) -> list[str]:
        return os.path.splitext(path)[0].split("/")

    def agreement(test: str) -> tuple[int, int]:
        ours, theirs = parts(built), parts(test)
        return _in_common(ours, theirs), _in_common(ours[::-1], theirs[::-1])

    named = (test for test in sorted(tests) if parts(test)[-1] == parts(built)[-1] and re.search(r"[jt]sx?$", test))
    return max(named, key=agreement, default=None)


def _in_common(first: Sequence[str], second: Sequence[str]) -> int:
    return next((at for at, (one, other) in enumerate(zip(first, second)) if one != other), len(first))


def _glob_pattern(glob: str) -> str:
    """It knows braces and the groups of extended globs. A glob that is not well formed stands for itself."""
    pattern, groups = "", []
    for part in _GLOB_PART.findall(glob):
        if part in _GROUP_ENDS:
            groups.append(part)
            pattern += "(?!" if part == "!(" else "(?:"
        elif groups and part in ("," if groups[-1] == "{" else "|"):
            pattern += "|"
        elif groups and part == ("}" if groups[-1] == "{" else ")"):
            pattern += _GROUP_ENDS[groups.pop()]
        elif part.startswith("[") and len(part) > 1:
            members = re.escape(part[1:-1].lstrip("!^")).replace("\\-", "-")
            pattern += f"[{'^' if part[1] in '!^' else ''}{members}]"
        else:
            pattern += _WILDCARDS.get(part) or re.escape(part)
    try:
        return re.compile(pattern).pattern
    except re.error:
        return re.escape(glob)
