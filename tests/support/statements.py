"""A small library, and changes to it with their statements."""

import copy
import re
import shutil
from textwrap import dedent

from freshbench.model.statement import Passage
from freshbench.statement.writer import write_statement
from support.records import accepted, mined

CORE = '''\
def shorten(text, width=10):
    """Cut a text to a width."""
    return text[:width]
'''
TESTS = "import pytest\n\nimport pkg\nfrom pkg import core\n\n\n"
FIXED = CORE.replace("text[:width]", "text[: max(width, 0)].rstrip()")
TEST = "def test_negative_width():\n    assert core.shorten('abc', -1) == ''\n"
GOOD = "With a negative width, shorten() drops letters from the end of the text, and should give an empty string."


def start_library(project):
    project.commit("Cut", {"pkg/core.py": CORE, "tests/test_core.py": TESTS}, date="2025-06-02T12:00:00Z")


def copy_of(project, folder):
    """Copying a repository is quicker than making its commits again."""
    duplicate = copy.deepcopy(project)
    duplicate.path = shutil.copytree(project.path, folder / "project", ignore=shutil.ignore_patterns("hooks"))
    return duplicate


class Change:
    """Commits one change to a small library, and writes its statement as if its new tests had failed before it."""

    def __init__(self, project):
        self.project = project
        self._mined = {}

    def __call__(self, message=GOOD, source=FIXED, tests=TEST, files=None, **options):
        edits = {"pkg/core.py": dedent(source), "tests/test_core.py": TESTS + dedent(tests), **(files or {})}
        return self.stated(self.project.commit(message, edits), **options)

    def stated(self, commit, written=None, failing=None, passages=None, symptoms=None):
        task = self.candidate_task(commit)
        names = failing or re.findall(r"^\+ *def (test\w+)", task.candidate.test_patch, re.MULTILINE)
        tests = tuple(f"tests/test_core.py::{name}" for name in names)
        sample = accepted()
        validation = sample.validation.model_copy(update={"fail_to_pass": tests})
        task = task.with_snapshot(sample.snapshot).with_validation(validation)
        task = task.updated(passages=(*(passages or ()), *task.passages), symptoms=symptoms)
        done = write_statement(self.project.repository, task, written and ("maintainer", written))
        return Stated(done)

    def candidate_task(self, commit):
        if commit not in self._mined:
            self._mined = self.project.mine()
        return self._mined[commit]


class UnminedChange(Change):
    """Skips mining, which takes most of the time, for tests whose commit message needs no cleaning."""

    def candidate_task(self, commit):
        base, message = self.project.git("log", "-1", "--format=%P%n%B", commit).split("\n", 1)
        fix, tests = (self.project.repository.run("diff", base, commit, "--", top).decode() for top in ("pkg", "tests"))
        task = mined(
            fix_commit=commit,
            base_commit=base,
            fix_patch=fix,
            test_patch=tests,
            source_files=tuple(re.findall(r"^\+\+\+ b/(.*)", fix, re.MULTILINE)),
            test_files=("tests/test_core.py",),
        )
        return task.updated(passages=(Passage(kind="commit", source=f"commit {commit}", text=message),))


class Stated:
    def __init__(self, task):
        self.task, self.text = task, task.candidate.statement
        self.body, _, self.interface = self.text.partition("\n\n## Interface\n\n")
        self.flags = {flag.reason.value: f"{flag.detail} {flag.evidence}" for flag in task.fairness.doubts}
        self.needs = {need.text: need.given_by for need in task.fairness.needs}
