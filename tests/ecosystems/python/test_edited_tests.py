import pytest

from freshbench.ecosystems.runners.pytest import EditedPythonTests
from freshbench.ecosystems.variants import Reference
from support.sandboxes import AFTER, BEFORE, last_change

OLD = """
@parametrize("x", [1])
def test_same(x):
    assert x

class TestA:
    def test_edited(self):
        assert 1

    def test_kept(self):
        assert 1
"""
NEW = OLD.replace("[1]", "[1, 2]").replace("assert 1", "assert 2", 1) + "\ndef test_added():\n    pass\n"


@pytest.mark.parametrize("prefix", ["", "syntax of a later Python\n"])
def test_only_a_test_s_own_body_counts(repo, prefix):
    repo.commit("Start", {"lib.py": "", "tests/test_a.py": prefix + OLD, "tests/test_b.py": OLD}, date=BEFORE)
    repo.commit("Change", {"lib.py": "x = 1", "tests/test_a.py": prefix + NEW}, date=AFTER)
    task = last_change(repo)
    edited = EditedPythonTests(Reference(repo.repository, task.change, task.candidate)).is_edited
    names = ["test_same[a::b]", "TestA::test_edited", "TestA::test_kept", "test_added", "TestA::test_inherited"]
    assert [name for name in names if edited(f"tests/test_a.py::{name}", "tests/test_a.py")] == names[1::2]
    assert not edited("tests/test_b.py::TestA::test_edited", "tests/test_b.py")


def test_an_inherited_test_is_judged_where_it_is_defined(repo):
    heir = "class TestHeir(TestA):\n    pass\n"
    repo.commit("Start", {"lib.py": "", "tests/base.py": OLD, "tests/test_a.py": heir}, date=BEFORE)
    repo.commit("Change", {"lib.py": "x = 1", "tests/base.py": NEW, "tests/test_a.py": heir + "#"}, date=AFTER)
    task = last_change(repo)
    edited = EditedPythonTests(Reference(repo.repository, task.change, task.candidate)).is_edited
    assert edited("tests/test_a.py::TestHeir::test_edited", "tests/test_a.py")
    assert not edited("tests/test_a.py::TestHeir::test_kept", "tests/test_a.py")
