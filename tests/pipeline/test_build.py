"""Whole builds under Prefect, through the Python API."""

import json
import signal
import subprocess
import sys
import time

import psutil
import pytest

import freshbench
from freshbench import validate as validation_stage
from freshbench.model.config import Config, Recipe, RepoConfig
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.pipeline.build.start import build_and_publish
from freshbench.pipeline.clean import clean
from freshbench.pipeline.progress import SavedMessages
from support.commands import COMMAND, as_json
from support.records import CUTOFF, accepted, store
from support.repos import Repo
from support.sandboxes import BEFORE, PYTHON

pytestmark = pytest.mark.builds
BODY = """
def {name}(text, separator=None):
    pieces = [piece.strip() for piece in text.split(separator) if piece]
    longest = max(pieces, key=len, default=separator)
    counts = dict(zip(pieces, map(len, pieces), strict=True))
    ordered = sorted(counts, key=counts.get, reverse=True)
    return ordered and longest
"""


def add(repo, name, date, body="def {name}(text):\n    return text\n", check="True"):
    test = f"def test_it():\n    from {name} import {name}\n    assert {name}('a') == 'a' and {check}\n"
    files = {f"{name}.py": body.format(name=name), f"tests/test_{name}.py": test}
    return repo.commit(f"Add {name}\n\nGiven a text, {name} must return the longest piece of it.", files, date=date)


def config(repo, cutoff="2026-01", python=PYTHON):
    repos = [RepoConfig(source=str(repo.path), recipe=Recipe(python=python))]
    return Config(cutoff=cutoff, runtime="local", repos=repos, min_sensitivity=0)


def outcomes(workspace):
    return {task.change.subject: (task.status, task.reason) for task in workspace.tasks()}


def test_a_failure_stops_no_other_and_finished_work_is_never_redone(repo, workspace, monkeypatch):
    repo.commit("Start", {"lib.py": "", "tests/test_lib.py": "def test_lib(): pass"}, date=BEFORE)
    add(repo, "first", "2026-02-02T00:00:00Z", BODY)
    add(repo, "second", "2026-03-02T00:00:00Z")
    add(repo, "twin", "2026-03-03T00:00:00Z", BODY)
    validated, real, down = [], validation_stage.validate, {"Add second"}

    def validate(bed, repository, change, pool):
        validated.append(change.subject)
        if change.subject in down:
            raise InfrastructureError("The engine went away.")
        return real(bed, repository, change, pool)

    monkeypatch.setattr(validation_stage, "validate", validate)
    funnel = freshbench.build(config(repo), workspace.root, jobs=2)
    assert (funnel.seen, funnel.accepted, funnel.errors) == (3, 1, 1)
    assert outcomes(workspace) == {
        "Add first": ("accepted", None),
        "Add second": ("error", "The engine went away."),
        "Add twin": ("rejected", "duplicate"),
    }
    assert validated.count("Add second") == 2
    ids = [row.id for row in workspace.rows()]

    down.clear()
    validated.clear()
    assert freshbench.build(config(repo), workspace.root).accepted == 2
    assert validated == ["Add second"]
    assert [row.id for row in workspace.rows()] == ids

    # Under a later cutoff the first is gone, and its twin is old code.
    freshbench.build(config(repo, "2026-02"), workspace.root)
    assert "Add first" not in outcomes(workspace)
    release = freshbench.publish("later", workspace.root)
    manifest = json.loads((release.path / "manifest.json").read_text())
    assert ids[0] not in [task["id"] for task in manifest["tasks"]]
    assert validated == ["Add second"]


def test_an_older_python_is_tried_when_the_tests_cannot_run_on_the_newest(repo, workspace):
    setup = {"pyproject.toml": "tool.poetry.dependencies.python = '>=3.12,<3.14'", "tests/test_lib.py": ""}
    repo.commit("Start", setup, date=BEFORE)
    add(repo, "first", "2026-02-02T00:00:00Z", check="__import__('sys').version_info < (3, 13)")
    assert freshbench.build(config(repo, python=None), workspace.root).accepted == 1
    assert workspace.tasks()[0].snapshot.environment.python.startswith("3.12.")

    # The snapshot with the newer Python is gone after this, and the task must not need it.
    clean(workspace, all_images=False)
    accepted_task = workspace.tasks()[0]
    again = build_and_publish(config(repo, python=None), workspace.root, retry=True)
    assert (again.built, workspace.tasks()[0]) == (0, accepted_task)


def test_a_reference_that_fails_a_test_of_its_own_gets_a_second_opinion(repo, workspace):
    old = "import lib, sys\nif sys.version_info < (3, 13):\n    def test_old(): assert lib.value == 1\n"
    setup = {"pyproject.toml": "tool.poetry.dependencies.python = '>=3.12,<3.14'", "lib.py": "value = 1"}
    repo.commit("Start", {**setup, "tests/test_old.py": old}, date=BEFORE)
    new = "import lib\ndef test_new(): assert lib.value == 2\ndef test_unmet(): assert lib.value == 3\n"
    message = "Raise the value in lib from 1 to 2"
    repo.commit(message, {"lib.py": "value = 2", "tests/test_new.py": new}, date="2026-02-02T00:00:00Z")
    assert freshbench.build(config(repo, python="3.13"), workspace.root).held == {"dropped_tests": 1}
    assert freshbench.build(config(repo, python=None), workspace.root).rejected == {"broken_reference": 1}


def test_another_repository_of_the_same_name_does_not_replace_the_first(repo, workspace, tmp_path):
    other = Repo(tmp_path / "elsewhere/project")
    for one in (repo, other):
        one.commit("Start", {"README": str(one.path)}, date="2026-02-02T00:00:00Z")
    freshbench.build(config(repo), workspace.root)
    with pytest.raises(InputError, match="Two repositories"):
        freshbench.build(config(other), workspace.root)


@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGKILL], ids=lambda end: end.name)
def test_an_interrupted_build_leaves_no_process_and_no_verdict(repo, workspace, end, own_prefect_server):
    repo.commit("Start", {".python-version": PYTHON, "tests/test_lib.py": ""}, date=BEFORE)
    add(repo, "first", "2026-02-02T00:00:00Z", check="__import__('os').system('sleep 6003')")
    line = [*COMMAND, "build", repo.path, "--cutoff=2026-01", "--runtime=local", "--workspace", workspace.root]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not any(p.info["cmdline"] == ["sleep", "6003"] for p in psutil.process_iter(["cmdline"])):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.2)
            assert as_json("status", "--workspace", workspace.root)["unfinished"] == 1
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(end)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == (130 if end == signal.SIGINT else -end)
    alive = psutil.wait_procs(children, timeout=20)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    assert outcomes(workspace) == {"Add first": ("error", "unfinished")}


def test_a_build_that_cannot_publish_still_shows_its_funnel(repo, workspace):
    repo.commit("Start", {"README": "A library."}, date=BEFORE)
    repo.commit("Say more", {"README": "A small library."}, date="2026-02-02T00:00:00Z")
    progress = SavedMessages()
    with pytest.raises(InputError):
        build_and_publish(config(repo), workspace.root, "1", progress=progress)
    assert "no_source" in progress.messages[-1]


def test_tasks_left_from_an_earlier_cutoff_are_not_published(workspace):
    old = accepted("old", repo="acme/old", cutoff=CUTOFF.replace(2024), first_public_at=CUTOFF.replace(2025))
    store(workspace, accepted("new"), old)
    with pytest.raises(InputError, match="those of acme/old are older"):
        freshbench.publish("1", workspace.root)


def test_help_imports_nothing_heavy():
    script = "import sys, freshbench.cli; print({'prefect', 'pydantic', 'docker', 'git', 'duckdb'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_test_that_a_later_task_shows_to_be_flaky_leaves_the_earlier_task_too(repo, workspace):
    """The old test passes in every run of the first snapshot, and in only some runs of the second."""
    shaky = "import os\ndef test_shaky():\n    assert not (os.path.exists('second.py') and os.environ[SEED] == '1')\n"
    tests = {"tests/test_lib.py": f"SEED = 'PYTHONHASHSEED'\n{shaky}def test_lib(): pass\n"}
    repo.commit("Start", {"lib.py": "", **tests}, date=BEFORE)
    add(repo, "first", "2026-02-02T00:00:00Z", BODY)
    add(repo, "second", "2026-03-02T00:00:00Z")
    freshbench.build(config(repo), workspace.root, jobs=1)

    def shaky_in_each_task():
        tasks = {task.change.subject: task for task in workspace.tasks()}
        assert all(task.status == "accepted" for task in tasks.values())
        assert all("tests/test_lib.py::test_lib" in task.validation.pass_to_pass for task in tasks.values())
        return {name: task.validation.dropped["tests/test_lib.py::test_shaky"] for name, task in tasks.items()}

    expected = {
        "Add first": "it is flaky in another task of this repository",
        "Add second": "at base passed; with the reference failed, passed, passed",
    }
    assert shaky_in_each_task() == expected
    assert build_and_publish(config(repo), workspace.root).built == 0
    assert shaky_in_each_task() == expected
