"""A new ecosystem in one file, added as CONTRIBUTING.md describes. Its language is shell under another name."""

import sys

import pytest

from freshbench.ecosystems import ECOSYSTEMS, ecosystem_named
from freshbench.ecosystems.base import Installation
from freshbench.ecosystems.defaults import EcosystemDefaults
from freshbench.ecosystems.layouts import layout_of
from freshbench.model.snapshot import PROJECT, TestCommand
from freshbench.store import Workspace
from support.in_process import as_json, freshbench
from support.sandboxes import AFTER, BEFORE

pytestmark = pytest.mark.builds
TOOL = b"""#!/bin/sh
{ echo '<testsuite name="toy">'
  for test in $(cat *_check.toy | sed -n 's/^\\(test_[a-z]*\\)().*/\\1/p'); do
    sh -c 'for file in *.toy; do . "./$file"; done; '"$test" >&2 && end= || end='<failure/>'
    echo "<testcase name='$test'>$end</testcase>"
  done
  echo '</testsuite>'; } > /tmp/report.xml
"""


class ToyInstallation(Installation):
    def add_project(self, archive):
        archive.add(f"{PROJECT}/bin/toy", TOOL, executable=True)


class ToyEcosystem(EcosystemDefaults):
    name = "toy"
    suffixes = (".toy",)
    project_files = ("toy.project",)
    test_code = r".*_check\.toy"

    def layout_finder(self, repo, test_paths=(), runner_files=()):
        recipe = {"test_paths": test_paths, "runner_files": runner_files}
        return lambda entries: layout_of(test_files=self.test_code, folders=(), settings=r"toy\.project", **recipe)

    def install(self, request):
        return ToyInstallation(toolchain="Toy 1")

    def test_command(self, tree, candidate, recipe):
        return TestCommand(command=f"{PROJECT}/bin/toy", junit="/tmp/report.xml")


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setitem(sys.modules, "toy_ecosystem", sys.modules[__name__])
    monkeypatch.setitem(ECOSYSTEMS, "toy", ("toy_ecosystem", "ToyEcosystem"))
    yield
    ecosystem_named.cache_clear()


def test_a_row_in_the_table_is_enough_to_mine_build_and_grade(toy, repo, tmp_path):
    base = {
        "toy.project": "",
        "lib.toy": "double() {\n  result=$(($1 + 2))\n}\n",
        "old_check.toy": 'test_old() {\n  double 2\n  test "$result" = 4\n}\n',
    }
    fix = {
        "lib.toy": "double() {\n  result=$(($1 * 2))\n}\n",
        "new_check.toy": 'test_new() {\n  double 5\n  test "$result" = 10\n}\n',
    }
    repo.commit("Start", base, date=BEFORE)
    repo.commit(
        "Fix doubling\n\nThe result of `double 5` is 7, but it should be 10. Only `double 2` gives the right result.",
        fix,
        date=AFTER,
    )
    freshbench("build", repo.path, "--cutoff=2026-01", "--runtime=local", cwd=tmp_path)

    [task] = Workspace.open(tmp_path / ".freshbench").tasks()
    assert (task.status, task.snapshot.tests.ecosystem) == ("accepted", "toy"), task.detail
    assert (task.validation.fail_to_pass, task.validation.pass_to_pass) == (("toy::test_new",), ("toy::test_old",))
    assert "resolved" in str(as_json("grade", "--reference", cwd=tmp_path))
