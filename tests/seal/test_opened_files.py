"""The watch over the files that a build opens, and the pattern of sources that follows from it."""

import importlib.util
import os
import re
import subprocess
from pathlib import Path

import pytest

from freshbench.ecosystems.python.build_inputs import sources_pattern
from freshbench.host.shipped_files import shipped

spec = importlib.util.spec_from_file_location("opened_files", shipped("graders/sealing/opened_files.py"))
opened_files = importlib.util.module_from_spec(spec)
spec.loader.exec_module(opened_files)
FILES = ["a.txt", "deep/b.txt", "deep/c.txt"]


@pytest.fixture
def work_tree(repo, monkeypatch):
    repo.commit("Start", dict.fromkeys(FILES, "text"))
    monkeypatch.chdir(repo.path)


def test_what_child_processes_open_is_counted_and_what_they_list_is_not(work_tree):
    script = "cat a.txt deep/b.txt deep/b.txt; ls -l deep"
    counted = opened_files.count_opens(FILES, lambda: subprocess.call(script, shell=True))
    assert counted == (0, {"a.txt": 1, "deep/b.txt": 2})


def test_a_watch_that_may_have_missed_a_file_gives_no_counts(work_tree, monkeypatch):
    def flood():
        for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
            os.close(os.open("a.txt", os.O_RDONLY))

    assert opened_files.count_opens([*FILES, "cannot/be/watched"], Path("a.txt").read_text) == ("text", None)
    assert opened_files.count_opens(FILES, int) == (0, None)
    # Nothing is read until the work has ended, so the kernel's queue overflows.
    monkeypatch.setattr(opened_files, "SECONDS_BETWEEN_READS", 600)
    assert opened_files.count_opens(FILES, flood) == (None, None)


def test_a_new_file_is_a_source_where_a_wildcard_of_the_build_would_find_it():
    used = ["setup.py", "README.md", "specs/a/api.json", "gen/run.py", "lib/table.txt", "lib/caf\udce9.txt"]
    unused = ["CHANGES.md", "lib/core.py", "lib/notes.txt", "lib/\udcff.txt", "tests/data.json"]
    picked_up = ["specs/b/api.json", "gen/helper.py", "lib/more.txt", "anywhere/new.c"]
    passed_over = ["script.py", "lib/new.py", "tests/new.json", "specs/a/notes.md"]
    pattern = sources_pattern([*used, *unused], used).encode().decode()
    paths = [*used, *unused, *picked_up, *passed_over]
    assert [path for path in paths if re.fullmatch(pattern, path)] == [*used, *picked_up]
