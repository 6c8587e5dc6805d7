"""A small benchmark that is published and then refreshed twice, for all tests that need real releases."""

import os
import pickle
import shutil
from types import SimpleNamespace

from freshbench.store import Workspace
from freshbench.store.files import locked, write_file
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
    """The finished work. The pooled evidence on tests is not that, because each new task adds to it."""
    found = (path for folder in ("steps", "layers") for path in (workspace / folder).rglob("*"))
    finished = (path for path in found if path.suffix in (".json", ".tar") and path.parent.name != "stability")
    return {path: path.stat().st_mtime_ns for path in finished}


def copy_of(quarters, path):
    """Files are replaced and never written to, so the two can share them."""
    return Workspace.open(_copy(quarters.root, path, os.link))


def _copy(root, path, copy_function=shutil.copy2):
    ignore = shutil.ignore_patterns("unpacked", "*.lock")
    shutil.copytree(root, path, copy_function=copy_function, symlinks=True, ignore=ignore)
    share_unpacked_layers(root, path)
    return path


def share_unpacked_layers(original, copy):
    """Sandboxes only read these folders, and a copy still checks each against its digest before it uses it."""
    (copy / "unpacked").mkdir()
    for folder in original.glob("unpacked/[!.]*"):
        (copy / "unpacked" / folder.name).symlink_to(folder.resolve())


def shared_replay(tmp_path_factory):
    """All xdist workers share one replay. Each gets its own copy of the workspace, because tests lock and clean it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "replay"
    with locked(folder.with_suffix(".lock")):
        if not (folder / "result.pickle").exists():
            shutil.rmtree(folder, ignore_errors=True)  # Another worker's replay may have failed.
            write_file(folder / "result.pickle", pickle.dumps(replay(folder)))
    made = pickle.loads((folder / "result.pickle").read_bytes())
    made.root = _copy(made.root, tmp_path_factory.mktemp("quarters") / ".freshbench")
    made.release = made.root / "releases/2026-Q3"
    return made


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
