"""What every ecosystem promises to the stages. A new ecosystem needs one entry in `SAMPLES`."""

import subprocess
import sys
from dataclasses import replace
from typing import NamedTuple

import pytest

from freshbench.ecosystems import ECOSYSTEMS, ecosystem_for, ecosystem_named, ecosystem_of
from freshbench.ecosystems.interface import ChangeTrees
from freshbench.ecosystems.variants import Reference
from freshbench.model.config import Recipe
from freshbench.model.errors import InputError
from freshbench.model.snapshot import PYTHON
from freshbench.seal import environments, rebuild
from freshbench.store.cache import StepCache
from support import go_project, node_project, rust_project, sandboxes
from support.repos import Repo


class Sample(NamedTuple):
    """A project whose test passes if the source file holds the word "fixed"."""

    source: str
    test: str
    test_text: str
    recipe: dict
    not_run: set[str]
    """The snapshot's checks that the ecosystem cannot run."""
    source_text: str = "WORD='broken'\n"
    other_files: dict = {}
    varying_layers: tuple = ()
    """The roots of the layers whose bytes differ from build to build."""

    @property
    def fixed_text(self):
        return self.source_text.replace("broken", "fixed")


SAMPLES = {
    "python": Sample(
        source="lib.py",
        test="tests/test_lib.py",
        test_text="import lib\ndef test_fixed():\n    assert lib.WORD == 'fixed'\n",
        recipe={},
        not_run=set(),
    ),
    "go": Sample(
        source="lib.go",
        source_text='package lib\n\nconst Word = "broken"\n',
        test="lib_test.go",
        test_text=go_project.with_tests('func TestFixed(t *testing.T) {\n\tif Word != "fixed" {\n\t\tt.Fail()\n\t}\n}'),
        other_files=go_project.MODULE,
        recipe={},
        not_run={"imports"},
    ),
    "node": Sample(
        source="lib.js",
        source_text='exports.word = "broken";\n',
        test="test/lib.test.js",
        test_text=node_project.with_tests("node:test", 'it("is fixed", () => assert.equal(lib.word, "fixed"));'),
        other_files=node_project.manifest("node:test"),
        recipe={},
        not_run={"imports"},
    ),
    "rust": Sample(
        source="src/lib.rs",
        source_text='pub const WORD: &str = "broken";\n',
        test="tests/word.rs",
        test_text='#[test]\nfn fixed() {\n    assert_eq!(lib::WORD, "fixed");\n}\n',
        other_files=rust_project.PACKAGE,
        varying_layers=("/opt/build-cache-project", "/testbed"),  # rustc gives its incremental files random names.
        recipe={},
        not_run={"imports"},
    ),
    "image": Sample(
        source="lib.sh",
        test="tests/run.sh",
        test_text=". ./lib.sh\ntest $WORD = fixed\n",
        recipe={"test_command": "sh tests/run.sh", "junit": "report.xml"},
        not_run={"copies", "imports"},
    ),
}


@pytest.fixture(scope="module", params=ECOSYSTEMS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def sample(name):
    return SAMPLES[name]


@pytest.fixture(scope="module")
def history(sample, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("sample") / "lib")
    base = {**sample.other_files, sample.source: sample.source_text, sample.test: sample.test_text}
    repo.commit("Start", base, date=sandboxes.BEFORE)
    fix = {sample.source: sample.fixed_text, sample.test: sample.test_text + "\n"}
    repo.commit("Change it", fix, date=sandboxes.AFTER)
    return repo


@pytest.fixture(scope="module")
def sealed(local, sample, history):
    return local.seal(history, env={"GREETING": "hello"}, **sample.recipe)


def test_a_wrong_name_lists_the_right_names():
    with pytest.raises(InputError, match=", ".join(ECOSYSTEMS)):
        ecosystem_named("cobol")


def test_choosing_an_ecosystem_loads_no_slow_library():
    script = (
        "import sys, freshbench.ecosystems as table\n"
        "assert not {module for module, _ in table.ECOSYSTEMS.values()} & set(sys.modules)\n"
        "for name in table.ECOSYSTEMS: table.ecosystem_named(name)\n"
        "print(sorted({'libcst', 'tree_sitter', 'rattler', 'docker', 'httpx'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_the_recipe_and_the_snapshot_choose_the_same_ecosystem(name, sample, sealed):
    assert ecosystem_for(Recipe(**sample.recipe), sealed.task.candidate.layout).name == name
    assert ecosystem_of(sealed.task.snapshot.tests) is ecosystem_named(name)


def test_the_layout_tells_tests_from_source_and_obeys_the_recipe(name, sample, history):
    entries = history.repository.entries(history.git("rev-parse", "HEAD"))
    detected = ecosystem_named(name).layout_finder(history.repository)(entries)
    assert (detected.is_test(sample.test), detected.is_test(sample.source)) == (True, False)
    assert (detected.is_test("checks/a.txt"), detected.is_runner("a/suite.list")) == (False, False)
    configured = ecosystem_named(name).layout_finder(history.repository, ["checks"], ["suite.list"])(entries)
    assert (configured.is_test("checks/a.txt"), configured.is_runner("a/suite.list")) == (True, True)


def test_there_is_an_environment_to_try_and_none_is_repeated(sample, history):
    task = sandboxes.last_change(history, Recipe(**sample.recipe))
    versions = environments(history.repository, task.change, task.candidate, Recipe(**sample.recipe))
    assert len(versions) == len(set(versions)) > 0


def test_source_analysis_accepts_the_ecosystem_s_own_files(name, sample, history):
    ecosystem = ecosystem_named(name)
    task = sandboxes.last_change(history, Recipe(**sample.recipe))
    change = history.repository, task.change, task.candidate
    (file,) = Reference(*change, ecosystem.variants).files
    assert (file.path, len(file.hunks)) == (sample.source, 1)
    if ecosystem.interface:
        assert ecosystem.interface.analyze(ChangeTrees(*change), []).unparsed_files == []


def test_the_snapshot_has_git_the_graders_python_and_the_recipe_s_variables(sealed):
    assert sealed.sh(f"git rev-list --count HEAD; {PYTHON}/bin/python -c 'print(2)'; echo $GREETING") == "1\n2\nhello"


def test_the_test_command_sees_the_work_tree_and_leaves_no_diff(sample, sealed):
    run = f"({sealed.task.snapshot.tests.command}) >/dev/null 2>&1 && echo passed || echo failed"
    script = f"{run}; git status --porcelain; sed -i s/broken/fixed/ {sample.source}; {run}"
    assert sealed.sh(script).split() == ["failed", "passed"]


def test_a_check_that_the_ecosystem_lacks_reads_not_run(sample, sealed):
    results = {check.name: check.result for check in sealed.task.snapshot.checks}
    assert {check for check, result in results.items() if result == "not run"} == {"content", *sample.not_run}
    assert results.keys() >= {"history", "network", "copies", "imports"}


def test_a_snapshot_is_rebuilt_from_its_record_with_the_same_layers(local, sample, history, sealed, tmp_path):
    task = sealed.task
    context = replace(local.context, steps=StepCache(tmp_path / "steps"))
    # The toolchain would take a minute to make again from its lock. The release tests cover that.
    with pytest.MonkeyPatch.context() as patch:
        ecosystem = ecosystem_of(task.snapshot.tests)
        made = ecosystem.toolchain(local.context, local.system, sandboxes.PYTHON, ())
        patch.setattr(ecosystem, "toolchain", lambda *_: made)
        rebuilt = rebuild(context, history.repository, task.change, task.candidate, task.snapshot, print)

    def stable(stack):
        return stack.base, stack.env, [layer for layer in stack.layers if layer.roots[0] not in sample.varying_layers]

    assert stable(rebuilt.stack) == stable(task.snapshot.stack)
