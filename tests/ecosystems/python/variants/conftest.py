import difflib

import pytest

from freshbench.ecosystems.python.variants import PythonVariants
from freshbench.ecosystems.variants import ChangedFile, LineEdit, Reference
from freshbench.formats.diffs import split_lines
from support.sandboxes import AFTER, BEFORE, last_change


@pytest.fixture(scope="session")
def edited():
    """Makes a changed file without git. With no `old`, all of it is new."""

    def make(text, old="", path="lib.py"):
        steps = difflib.SequenceMatcher(None, split_lines(old), split_lines(text), autojunk=False).get_opcodes()
        edits = (LineEdit(slice(*step[1:3]), slice(*step[3:])) for step in steps if step[0] != "equal")
        return PythonVariants().parsed(ChangedFile(path, old, text, tuple(edits)))

    return make


@pytest.fixture
def reference(repo):
    """Makes the reference of a mined change."""

    def make(base, fix):
        repo.commit("Start", {"tests/test_lib.py": "def test_old(): ...\n", **base}, date=BEFORE)
        repo.commit("Change it", {"tests/test_new.py": "def test_new(): ...\n", **fix}, date=AFTER)
        task = last_change(repo)
        return Reference(repo.repository, task.change, task.candidate, PythonVariants())

    return make


@pytest.fixture
def apply(repo):
    """Puts the base and a patch in the work tree."""

    def run(patch):
        path = repo.path.parent / "change.patch"
        path.write_bytes(patch.encode(errors="surrogateescape"))
        repo.git("read-tree", "--reset", "-u", "HEAD~")
        repo.git("apply", "--index", str(path))
        return repo.path

    return run
