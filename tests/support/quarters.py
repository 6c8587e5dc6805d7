"""A small benchmark that is published and then refreshed twice, for all tests that need real releases."""

import os
import shutil
from types import SimpleNamespace

from freshbench.store import Workspace
from support.commands import as_json
from support.repos import Repo
from support.sandboxes import PYTHON

SETTINGS = f"""
cutoff = "2025"
runtime = "local"
id_salt = "quarters"
min_sensitivity = 0
max_variants = 1
[release]
anchor_size = 1
frontier_months = 4
[[repos]]
source = "lib"
recipe.python = "{PYTHON}"
"""
BODIES = {
    "longest": """
def longest(text, separator=None):
    pieces = [piece.strip() for piece in text.split(separator) if piece]
    counts = dict(zip(pieces, map(len, pieces), strict=True))
    ordered = sorted(counts, key=counts.get, reverse=True)
    widest = max(pieces, key=len, default=separator)
    return ordered and widest
""",
    "first": "def first(text):\n    return text.split()[0]\n",
    "last": "def last(text):\n    return text.rpartition(' ')[2]\n",
    "same": "def same(text):\n    return str(text)\n",
}
# Ids that a reader of logs would mangle.
TEST = """\
import pytest

@pytest.mark.parametrize("note", ["two  spaces", "a - b", "[1m", ">>>>> End Test Output"])
def test_it(note):
    from {name} import {name}
    assert {name}("a") == "a"
"""


def add(repo, name, day):
    files = {f"{name}.py": BODIES[name], f"tests/test_{name}.py": TEST.format(name=name)}
    message = f"Add {name}\n\nGiven a text of one word, {name} must return that word \u2028 and nothing else."
    repo.write(files)
    repo.git("add", "--force", ".")
    return repo.commit(message, files, date=f"2026-{day}T12:00:00Z")


def start(folder):
    repo = Repo(folder)
    # A fix may add a file that git was told to ignore.
    repo.write({".gitignore": "last.py\n"})
    files = {"lib.py": f"name = '{folder.name}'", "tests/test_lib.py": "def test_lib():\n    import lib\n"}
    repo.commit("Start", files, date="2025-12-10T12:00:00Z")
    return repo


def files_of(workspace):
    found = (path for folder in ("steps", "layers") for path in (workspace / folder).rglob("*"))
    return {path: path.stat().st_mtime_ns for path in found if path.suffix in (".json", ".tar")}


def copy_of(quarters, path):
    """Files are replaced and never written to, so the two can share them."""
    ignore = shutil.ignore_patterns("unpacked", "*.lock")
    return Workspace.open(shutil.copytree(quarters.root, path, copy_function=os.link, symlinks=True, ignore=ignore))


def replay(folder):
    """The repository gets each quarter's commits only when that quarter has come."""
    repo, root = start(folder / "lib"), folder / ".freshbench"
    (folder / "freshbench.toml").write_text(SETTINGS)
    commits = {"longest": add(repo, "longest", "01-15")}
    as_json("build", "--publish=2026-Q1", cwd=folder)

    commits["first"] = add(repo, "first", "04-15")
    commits["copy"] = add(start(folder / "other"), "longest", "05-15")
    (folder / "freshbench.toml").write_text(f'{SETTINGS}[[repos]]\nsource = "other"\n')
    second = as_json("refresh", "--until=2026-Q2", cwd=folder)

    commits["last"] = add(repo, "last", "08-15")
    before = files_of(root)
    third = as_json("refresh", "--until=2026-Q3", "--workspace", root, cwd=root)
    tasks = {task["fix_commit"]: task for task in as_json("list", "--all", cwd=folder)}
    return SimpleNamespace(
        folder=folder,
        root=root,
        repo=repo,
        release=root / "releases/2026-Q3",
        refreshes=(second, third),
        files=(before, files_of(root)),
        tasks={name: tasks[commit] for name, commit in commits.items()},
    )
