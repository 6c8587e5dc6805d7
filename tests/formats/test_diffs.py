import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.formats.diffs import (
    ChangedBlock,
    blocks,
    changed_lines,
    file_sections,
    hunks,
    numbered_added_lines,
    unified_diff,
)

files = st.lists(st.sampled_from(["x", "y", "", "-- a/z", "++ b/z", "@@ -1 +1 @@", "\\ y", "a\rb"]), max_size=9)


def diff(old, new, context):
    return "\n".join(difflib.unified_diff(old, new, "a/f", "b/f", n=context, lineterm="")).encode()


@given(files, files)
def test_hunks_turn_the_old_lines_into_the_new(old, new):
    lines = list(old)
    for hunk in reversed(list(hunks(diff(old, new, 0)))):
        lines[hunk.old.start : hunk.old.stop] = new[hunk.new.start : hunk.new.stop]
    assert lines == new


@given(files, files, st.integers(0, 3))
def test_blocks_are_the_changed_lines_even_where_those_look_like_headers(old, new, context):
    expected = [
        ChangedBlock("f", added, "\n".join(lines).encode())
        for tag, i, j, k, m in difflib.SequenceMatcher(None, old, new).get_opcodes()
        for added, lines in ((False, old[i:j]), (True, new[k:m]))
        if tag != "equal" and lines
    ]
    assert list(blocks(diff(old, new, context))) == expected


@pytest.mark.parametrize("name", ["a b.py", "größe.py", 'q"\\\t\n.py', "b/a.py"])
def test_paths_are_read_as_git_writes_them(repo, name):
    repo.commit("add", {name: "old", "gone.py": "bye\n", "logo.png": b"\0"})
    repo.commit("edit", {name: "new", "gone.py": None, "logo.png": b"\0\1"})
    patch = repo.repository.run("diff", "--binary", "HEAD~", "HEAD")
    assert set(blocks(patch)) == {(name, False, b"old"), (name, True, b"new"), ("gone.py", False, b"bye")}


@given(files, files)
def test_added_lines_have_their_numbers_in_the_new_file(old, new):
    patch = diff(old, new, 1).decode()
    added = list(numbered_added_lines(patch))
    assert all(new[number] == line for number, line in added)
    assert [line for _, line in added] == changed_lines(patch, "+")
    assert len(added) - len(changed_lines(patch, "-")) == len(new) - len(old)


@pytest.mark.parametrize(("old", "new"), [("a\nb", "a\nb\n"), ("a\r\nb\n", "a\rb"), ("a\x0cb\n", "")])
def test_git_applies_a_written_diff(repo, old, new):
    repo.commit("add", {"f": old})
    repo.repository.run("apply", "--cached", stdin=unified_diff("a/f", "b/f", old, new).encode())
    assert repo.repository.run("show", ":f") == new.encode()


def test_a_patch_splits_into_its_files():
    sections = [b"Subject\n", b"diff --git a/x b/x\n+diff --git a/z b/z\n", b"diff --git a/y b/y\n"]
    assert file_sections(b"".join(sections)) == sections
