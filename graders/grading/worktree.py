"""Puts a submission and the hidden tests into the work tree.

Each patch is applied to the base commit in an index of its own, so the two cannot conflict, a patch applies
whole or not at all, and git refuses any path that leads out of the tree.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from functools import lru_cache
from typing import Any, Callable, Container

from added_source import added_source
from control_edits import edit, tracked
from inline_tests import Malformed, other_module_file, overlay, tests_of, with_missing_imports
from patch_repair import with_trimmed_end_restored, without_binary_stubs

ABSENT = b"000000"
PYTHON_RUNNERS = ("pytest", "unittest", "django")
RUNNER_MODULES = {"unittest": rb"unittest|doctest", "django": rb"unittest|doctest|django"}
SCRIPT_SUFFIXES = (b".js", b".cjs", b".mjs", b".jsx", b".ts", b".cts", b".mts", b".tsx")
PYTEST_MODULES = rb"_?pytest|pluggy"


class PatchFailed(Exception):
    pass


def lay_out(
    submission: bytes, hidden: bytes, plan: dict[str, Any], before_writing: Callable[[str], None] = lambda _: None
) -> tuple[list[str], list[str]]:
    """Returns the submission's paths that were discarded, and its new source files that are named like tests."""
    expected_files = set(map(os.fsencode, plan["expected_files"]))

    def is_protected(path: bytes) -> bool:
        return path in expected_files or re.fullmatch(plan["protected"], os.fsdecode(path), re.DOTALL) is not None

    def is_mixed(path: bytes) -> bool:
        """Whether the file's code belongs to the submission, and the tests in it to the grader."""
        pattern = plan.get("inline")
        return bool(pattern and re.fullmatch(pattern, os.fsdecode(path), re.DOTALL)) and not is_protected(path)

    with tempfile.TemporaryDirectory() as folder:
        index = os.path.join(folder, "index")

        def read(path: bytes) -> bytes:
            mode, name = theirs[path]
            return _git(index, "cat-file", "blob", name.decode()) if mode.startswith(b"100") else b""

        submission, stubs = without_binary_stubs(submission, is_protected)
        try:
            theirs = _changes(with_trimmed_end_restored(submission) if submission else b"", index)
        except subprocess.CalledProcessError as error:
            raise PatchFailed(error.stderr.decode(errors="replace").strip()[-2000:]) from None
        theirs.update((path, (ABSENT, b"")) for path, is_removal in stubs.items() if is_removal)
        ours = _hidden_changes(hidden)
        allowed = [path for path in theirs if path not in ours or is_mixed(path)]
        allowed = [path for path in allowed if not _shadows(path, plan["runner"])]
        allowed = [path for path in allowed if _module_replaced_by(path) not in expected_files]
        allowed = [path for path in allowed if not any(map(is_protected, _scripts_replaced_by(path, ours)))]
        allowed = [path for path in allowed if not _touches_submodule(path)]
        source = [path for path in allowed if not is_protected(path)]
        added: set[bytes] = set()
        doubtful = [path for path in allowed if is_protected(path) and not os.path.lexists(path)]
        if doubtful and plan["runner"] in PYTHON_RUNNERS:
            test_files = [*ours, *map(os.fsencode, tracked(plan["test_pattern"]))]
            added = added_source(doubtful, source, read, is_protected, test_files)
        kept = {path: theirs[path] for path in (*source, *added)}
        if not plan.get("read"):
            _follow_hidden_tests(kept, ours, is_mixed, index)
        for path in (*kept, *ours, *(change["path"] for change in plan["edits"])):
            before_writing(os.fsdecode(path))
        _write_all(kept, ours, plan, is_mixed, index)
    # A change that the grader makes in the same way is not lost, so it is not reported.
    lost = {path for path in theirs if path not in kept and theirs[path] != ours.get(path)} | (stubs.keys() - kept)
    return sorted(path.decode(errors="replace") for path in lost), sorted(map(os.fsdecode, added))


def _follow_hidden_tests(
    kept: dict[bytes, tuple[bytes, bytes]],
    ours: dict[bytes, tuple[bytes, bytes]],
    is_mixed: Callable[[bytes], bool],
    index: str,
) -> None:
    """Moves a module between `name.rs` and `name/mod.rs` to where its tests are, to keep their ids and snapshots."""

    def exists(path: bytes) -> bool:
        return kept[path][0] != ABSENT if path in kept else os.path.lexists(path)

    for path in filter(is_mixed, sorted({*kept, *ours})):
        other = other_module_file(path)
        if exists(path) or not exists(other) or other in ours or not is_mixed(other):
            continue
        if (os.path.lexists(path) and os.path.lexists(other)) or not (path in ours or _text_with_tests(path)):
            continue
        mode, name = kept.get(other) or (b"120000" if os.path.islink(other) else b"100644", b"HEAD:" + other)
        if mode.startswith(b"100") and (other in kept or os.path.isfile(other)):
            code = _with_paths_from(_git(index, "cat-file", "blob", os.fsdecode(name)), other, path)
            kept.update({path: (mode, _stored(code, index)), other: (ABSENT, b"")})


def _with_paths_from(code: bytes, old: bytes, new: bytes) -> bytes:
    """`include!` and `#[path]` are relative to the file."""

    def moved(found: re.Match[bytes]) -> bytes:
        return found[1] + os.path.relpath(os.path.join(os.path.dirname(old), found[2]), os.path.dirname(new) or b".")

    return re.sub(rb'(?m)((?:\binclude(?:_str|_bytes)?!\s*\(|^#\[path\s*=)\s*")([^"/\0][^"\0]*)', moved, code)


def _stored(text: bytes, index: str) -> bytes:
    return _git(index, "hash-object", "-w", "--no-filters", "--stdin", stdin=text).strip()


def _write_all(
    kept: dict[bytes, tuple[bytes, bytes]],
    ours: dict[bytes, tuple[bytes, bytes]],
    plan: dict[str, Any],
    is_mixed: Callable[[bytes], bool],
    index: str,
) -> None:
    """Takes out of `kept` each link that would stand in for a file with inline tests."""
    mixed = {path: entry for path, entry in ours.items() if is_mixed(path)}
    # The hidden versions come first, because the offsets of the edits refer to them.
    _write(mixed, index)
    _edit_inline_tests([change for change in plan["edits"] if is_mixed(os.fsencode(change["path"]))])
    for path, (mode, name) in list(kept.items()):
        if not is_mixed(path) or mode == ABSENT:
            continue
        hidden = _text_with_tests(path)
        if mode.startswith(b"100"):
            text = _with_hidden_tests(_git(index, "cat-file", "blob", name.decode()), hidden)
            kept[path] = mode, _stored(text, index)
        elif hidden:
            del kept[path]
    _write(kept, index)
    _write({path: entry for path, entry in ours.items() if path not in mixed}, index)
    edit([change for change in plan["edits"] if not is_mixed(os.fsencode(change["path"]))])
    for path in () if plan.get("read") else mixed.keys() - kept.keys():
        hidden = _text_with_tests(path)
        if hidden:
            with open(path, "wb") as file:
                file.write(with_missing_imports(hidden, hidden))


def _edit_inline_tests(edits: list[dict[str, Any]]) -> None:
    """An edit of the code is undone. Otherwise it would count only for a submission that leaves the file alone."""
    before = {path: _text_with_tests(path) for path in {os.fsencode(change["path"]) for change in edits}}
    edit(edits)
    for path, code in before.items():
        hidden = _text_with_tests(path)
        if code and hidden:
            with open(path, "wb") as file:
                file.write(overlay(code, hidden))


def _text_with_tests(path: bytes) -> bytes:
    """Empty unless the path is a regular file with inline tests."""
    if os.path.realpath(path) != os.path.abspath(path) or not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        text = file.read()
    try:
        return text if tests_of(text) else b""
    except Malformed:
        return b""


def _with_hidden_tests(code: bytes, hidden: bytes) -> bytes:
    try:
        return with_missing_imports(overlay(code, hidden), hidden) if hidden or tests_of(code) else code
    except Malformed as error:
        # An open comment, string or attribute would take in the tests that are put after it.
        refusal = f'compile_error!("The submitted file cannot take the hidden tests, because {error}.");\n'
        return refusal.encode() if hidden else code


def _shadows(path: bytes, runner: str) -> bool:
    """Whether a new top-level module could be imported in place of the runner, from a folder on the path."""
    names = RUNNER_MODULES.get(runner, PYTEST_MODULES)
    match = re.fullmatch(rb"((?:.*?/)??)(%s|freshbench_\w+)([./].*)?" % names, path, re.DOTALL)
    if (
        match is None
        or runner not in (*PYTHON_RUNNERS, "junit")
        or not (match.group(3) or b"/").endswith((b"/", b".py", b".so"))
    ):
        return False
    folder, name = match.group(1), match.group(2)
    return not any(os.path.lexists(folder + known) for known in (b"__init__.py", name, name + b".py"))


def _module_replaced_by(path: bytes) -> bytes | None:
    """Python prefers a package or an extension to a module of the same name, such as the settings."""
    match = re.fullmatch(rb"(.*?)(?:/__init__\.py|(?:/__init__)?(?:\.[^/]*)?\.so)", path, re.DOTALL)
    return match.group(1) + b".py" if match and not os.path.lexists(path) else None


def _scripts_replaced_by(path: bytes, hidden: Container[bytes]) -> list[bytes]:
    """An import of `./helper` may load a new `helper.js` in place of `helper.ts` or `helper/index.js`."""
    match = re.fullmatch(rb"(.*?)(?:/index)?(?:%s)" % b"|".join(map(re.escape, SCRIPT_SUFFIXES)), path, re.DOTALL)
    if match is None or os.path.lexists(path):
        return []
    rivals = (match.group(1) + index + suffix for index in (b"", b"/index") for suffix in SCRIPT_SUFFIXES)
    return [rival for rival in rivals if rival != path and (rival in hidden or os.path.lexists(rival))]


def _touches_submodule(path: bytes) -> bool:
    """A patch that removes a submodule could put files of its own there, such as the tests' expected output."""
    return any((path + b"/").startswith(folder) or folder.startswith(path + b"/") for folder in _submodules())


@lru_cache(maxsize=1)
def _submodules() -> list[bytes]:
    """Their folders, each with a final slash."""
    rows = subprocess.check_output(["git", "ls-tree", "-r", "-z", "HEAD"]).split(b"\0")
    return [row.partition(b"\t")[2] + b"/" for row in rows if row.startswith(b"160000")]


def _git(index: str, *args: str, stdin: bytes = b"") -> bytes:
    env = {**os.environ, "GIT_INDEX_FILE": index}
    return subprocess.run(["git", *args], input=stdin, env=env, capture_output=True, check=True).stdout


@lru_cache(maxsize=1)
def _hidden_changes(patch: bytes) -> dict[bytes, tuple[bytes, bytes]]:
    """They are the same for each run in a shared sandbox."""
    with tempfile.TemporaryDirectory() as folder:
        return _changes(patch, os.path.join(folder, "index"))


def _changes(patch: bytes, index: str) -> dict[bytes, tuple[bytes, bytes]]:
    """The new mode and object of each path that the patch changes."""
    if not patch:
        return {}
    _git(index, "read-tree", "HEAD")
    _git(index, "apply", "--cached", "--whitespace=nowarn", stdin=patch)
    fields = _git(index, "diff-index", "--cached", "--no-renames", "--no-abbrev", "-z", "HEAD").split(b"\0")
    rows = (head.split() for head in fields[0:-1:2])
    return {path: (row[1], row[3]) for row, path in zip(rows, fields[1::2])}


def _write(changes: dict[bytes, tuple[bytes, bytes]], index: str) -> None:
    for path, (mode, _) in changes.items():
        if mode == ABSENT:
            _remove(path)
    rows = b"".join(b"%s %s\t%s\0" % (*entry, path) for path, entry in changes.items() if entry[0] != ABSENT)
    if rows:
        if os.path.exists(index):
            os.unlink(index)
        _git(index, "update-index", "--add", "-z", "--index-info", stdin=rows)
        _git(index, "checkout-index", "--all", "--force")


def _remove(path: bytes) -> None:
    parent = os.path.abspath(os.path.dirname(path))
    if os.path.realpath(parent) != parent or not os.path.lexists(path):
        return
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        os.unlink(path)
    # An empty folder would still import, as a namespace package.
    if not os.listdir(parent):
        os.removedirs(parent)
