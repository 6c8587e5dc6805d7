import os
import random
import shutil

import pytest

from freshbench.mine import split
from freshbench.model.config import Sizes

TEST = {"tests/test_core.py": "assert VALUE\n"}
FIX = {"pkg/core.py": "VALUE = 1\n"}
LONG = "".join(f"line {number}\n" for number in range(40))


def checked(project, task):
    """The candidate, after replaying it on a real work tree in the other order than mining does."""
    assert task.unfinished, (task.detail, task.log)
    candidate = task.candidate
    patch = project.path.parent / "patch"
    project.git("switch", "-q", "--detach", task.change.base_commit)
    for text, files in (
        (candidate.test_patch, candidate.test_files),
        (candidate.fix_patch, candidate.fix_files),
    ):
        before = project.git("write-tree")
        patch.write_bytes(text.encode())
        project.git("apply", "--index", str(patch))
        touched = project.git("diff", "--cached", "--name-only", "--no-renames", "-z", before)
        assert sorted(touched.split("\0")[:-1]) == list(files)
    assert project.git("write-tree") == project.git("rev-parse", f"{task.change.fix_commit}^{{tree}}")
    assert all(map(candidate.layout.is_test, candidate.test_files))
    assert not any(map(candidate.layout.is_test, candidate.fix_files))
    project.git("switch", "-q", "--discard-changes", "main")
    return candidate


def land(project, files, **options):
    commit = project.commit("Fix the value", files)
    return project.mine(**options)[commit]


def test_the_parts_of_a_fix_are_told_apart(project):
    others = [
        "CHANGES.rst",
        ".github/workflows/ci.yml",
        "docs/conf.py",
        "news/1.bugfix",
        "uv.lock",
        "tox.ini",
    ]
    source = ["news/models.py", "pkg/core.py", "pkg/history.py", "pkg/page.txt"]
    candidate = checked(project, land(project, dict.fromkeys(others + source, "x\n") | TEST))
    assert candidate.source_files == tuple(source)
    assert candidate.fix_files == tuple(sorted(others + source))
    assert candidate.runner_patch.startswith("diff --git a/tox.ini")
    assert candidate.runner_patch.count("diff --git") == 1
    assert candidate.runner_patch in candidate.fix_patch


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({}, "no_source"),
        ({"README.md": "x", "pyproject.toml": "x", **TEST}, "no_source"),
        (FIX, "no_tests"),
        ({**FIX, "tests/test_core.py": None}, "no_tests"),
    ],
)
def test_a_candidate_needs_source_and_tests(project, files, reason):
    assert land(project, files).reason == reason


@pytest.mark.parametrize(
    ("key", "fits", "files"),
    [
        ("source_files", 2, {"pkg/new.py": "", "README.md": "x"}),
        ("source_lines", 42, {"pkg/new.py": LONG, "README.md": LONG}),
        ("patch_mb", 2, {"tests/data.txt": "x" * (1 << 20)}),
    ],
)
def test_each_size_limit_holds(project, key, fits, files):
    commit = project.commit("Grow", FIX | TEST | files)
    assert project.mine(sizes=Sizes(**{key: fits}))[commit].unfinished
    task = project.mine(sizes=Sizes(**{key: fits - 1}))[commit]
    assert task.reason == "too_large"
    assert key in task.detail


def test_a_huge_file_is_never_diffed(project):
    task = land(project, FIX | {"tests/zeros.bin": bytes(11 << 20)}, sizes=Sizes(patch_mb=1))
    assert task.reason == "too_large"


def test_only_files_that_are_not_text_take_the_binary_form(project):
    project.commit("Prepare", {"pkg/latin.py": b"# caf\xe9\nA = 1\n", ".gitattributes": "*.py diff\n"})
    files = {"pkg/latin.py": b"# caf\xe9\nA = 2\n", "tests/late_nul.txt": b"x\n" * 5000 + b"\0"}
    candidate = checked(project, land(project, FIX | files))
    assert candidate.fix_patch.count("GIT binary patch") == candidate.test_patch.count("GIT binary patch") == 1
    assert "+VALUE = 1\n" in candidate.fix_patch
    assert len(candidate.fix_patch.split("\n")[1].split()[1]) == len("1234567..1234567")


def test_a_rename_stays_one_unless_it_crosses_the_line(project):
    project.commit("Prepare", {"pkg/a.py": LONG, "pkg/b.py": LONG.upper()})
    moves = {"pkg/a.py": None, "pkg/c.py": LONG, "pkg/b.py": None, "tests/b.py": LONG.upper()}
    candidate = checked(project, land(project, moves))
    assert "rename from pkg/a.py" in candidate.fix_patch
    assert (candidate.fix_files, candidate.test_files) == (
        ("pkg/a.py", "pkg/b.py", "pkg/c.py"),
        ("tests/b.py",),
    )


def test_a_submodule_pointer_travels_with_the_fix_but_is_not_source(project):
    project.write(FIX | TEST)
    project.git("add", "-A")
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    project.git("commit", "-q", "-m", "Vendor it", date=project.now())
    (task,) = project.mine().values()
    assert (task.candidate.fix_files, task.candidate.source_files) == (
        ("pkg/core.py", "vendor"),
        ("pkg/core.py",),
    )


def test_a_file_that_becomes_a_folder_of_tests_cannot_be_split(project):
    project.commit("Prepare", {"checks": "x\n"})
    task = land(project, {"checks": None, "checks/test_a.py": "pass\n", **FIX})
    assert task.reason == "environment"
    assert "separate patches" in task.detail


def test_patches_that_lose_a_file_are_caught(project, monkeypatch):
    whole = split.file_patches
    monkeypatch.setattr(split, "file_patches", lambda *a, **k: dict(list(whole(*a, **k).items())[1:]))
    assert "upstream tree" in land(project, {"NOTICE": "x", **FIX, **TEST}).log


def test_a_fault_in_one_change_is_an_error_of_that_change_alone(project, monkeypatch):
    odd, good = project.feature("one"), project.feature("two")
    whole = split.file_patches
    monkeypatch.setattr(split, "file_patches", lambda r, span, **k: whole(r, span, **k) if good in span else 1 / 0)
    tasks = project.mine()
    assert (tasks[odd].status, tasks[odd].reason, tasks[good].reason) == (
        "error",
        "mining failed",
        "unfinished",
    )
    assert "ZeroDivisionError" in tasks[odd].log


def test_a_path_that_is_not_utf8_stops_only_the_change_that_touches_it(project):
    odd = project.commit("Add data", FIX | {os.fsdecode(b"caf\xe9/tests/a.txt"): "x"})
    good = project.feature("one")
    tasks = project.mine()
    assert (tasks[odd].reason, tasks[good].reason) == ("environment", "unfinished")
    assert "caf\\xe9" in tasks[odd].detail


def test_a_missing_blob_stops_only_the_change_that_touches_it(project):
    odd = project.commit("Add data", FIX | {"tests/huge.bin": "huge"})
    good = project.feature("one")
    blob = project.git("rev-parse", "HEAD:tests/huge.bin")
    (project.path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    tasks = project.mine()
    assert (tasks[odd].reason, tasks[good].reason) == ("environment", "unfinished")
    assert "lacks the content of tests/huge.bin" in tasks[odd].detail


NAMES = ["a", "a/b", "café.py", "sp ace", '"q\t\\', "--output=x", ":(top)*", "new\nline", "b/c/d"]
CONTENTS = [
    b"",
    b"a\r\nb\r\n",
    b"a\r\nc",
    b"\x89PNG\0\1",
    b"caf\xe9\n",
    b"diff --git a/a b/a\n",
    LONG.encode(),
]


def scatter(folder, rng):
    """Fill a folder anew with odd files, so that two rounds differ in every way that git knows."""
    shutil.rmtree(folder, ignore_errors=True)
    for name in sorted(rng.sample(NAMES, 6), reverse=True):
        path = folder / name
        if path.is_dir():
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if rng.random() < 0.2:
            path.symlink_to(rng.choice(["target", "other"]))
        else:
            path.write_bytes(rng.choice(CONTENTS))
            path.chmod(rng.choice([0o644, 0o755]))


@pytest.mark.parametrize("seed", range(4))
def test_any_change_of_files_survives_the_split(project, seed):
    rng = random.Random(seed)
    for _ in range(6):
        scatter(project.path / "pkg/data", rng)
        scatter(project.path / "tests/data", rng)
        project.commit("Shuffle")
    tasks = project.mine()
    assert len(tasks) == 6
    for task in tasks.values():
        checked(project, task)
