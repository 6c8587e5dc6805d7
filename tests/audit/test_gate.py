"""The audit of our own snapshots, and what it does to a task and a release."""

import io
import shutil
import tarfile

import pytest

from freshbench.model.errors import InputError
from freshbench.pipeline.audit import audit_task
from freshbench.pipeline.build.final_checks import run_final_checks
from freshbench.pipeline.progress import Progress
from freshbench.release.claims import claims
from freshbench.release.gates import require_fit
from freshbench.sandbox import Layers
from support import records
from support.commands import as_json, freshbench
from support.leaks import BASE, FIXED, SOURCE, TEST_FILE, TESTS, shown
from support.repos import Repo


@pytest.fixture(scope="module")
def sealed(local, tmp_path_factory):
    base = {name: text for name, text in BASE.items() if name != "pyproject.toml"}
    repo = Repo(tmp_path_factory.mktemp("task") / "sizer")
    return local.change(repo, base, {SOURCE: FIXED, TEST_FILE: TESTS}).task


@pytest.fixture
def stored(sealed, local, workspace):
    """An accepted task with that snapshot, in a workspace of its own."""
    workspace.layers.mkdir()
    stack = sealed.snapshot.stack
    for digest in (stack.base.digest, *(layer.digest for layer in stack.layers)):
        if (path := local.workspace.layers / f"{digest}.tar").exists():
            (workspace.layers / path.name).symlink_to(path)
    task = records.accepted("fb-1234").updated(
        snapshot=sealed.snapshot, candidate=sealed.candidate, change=sealed.change, audit=None
    )
    workspace.save(task)
    return task


def audited(workspace):
    run_final_checks(workspace, Progress())
    return workspace.tasks()[0]


def plant(workspace, task):
    """The task with the fix added to its own layer."""
    *lower, own = task.snapshot.stack.layers
    layers = Layers(workspace.layers)
    path = shutil.copyfile(layers.path(own.digest), workspace.root / "planted.tar")
    with tarfile.open(path, "a") as archive:
        member = tarfile.TarInfo("testbed/notes")
        member.size = len(FIXED)
        archive.addfile(member, io.BytesIO(FIXED.encode()))
    own = own.model_copy(update={"size": path.stat().st_size, "digest": layers.keep(path)})
    stack = task.snapshot.stack.model_copy(update={"layers": (*lower, own)})
    return task.updated(snapshot=task.snapshot.model_copy(update={"stack": stack}))


def test_a_sealed_task_gets_a_clean_report_on_its_digest(workspace, stored):
    task = audited(workspace)
    assert (task.status, task.audit.verdict, task.audit.digest) == ("accepted", "clean", task.snapshot.stack.digest)
    assert task.audit.read["documents"] > 1000
    assert dict(claims([task]))["Content audit of the snapshot"] == "1 clean"


def test_another_snapshot_is_audited_anew_and_a_finding_loses_the_task(workspace, stored):
    workspace.save(plant(workspace, audited(workspace)))
    assert "no accepted task" in freshbench("publish", "1", "--workspace", workspace.root, status=2).stderr
    [task] = workspace.tasks()
    assert (task.status, task.reason) == ("rejected", "leak")
    assert "Unrecognised" in shown(task.audit.findings[0])


def test_a_finding_of_the_command_is_kept_against_the_task(workspace, stored):
    missed = records.audited(plant(workspace, stored))
    workspace.save(missed)
    assert as_json("list", "--workspace", workspace.root)[0]["status"] == "accepted"
    report = freshbench("audit", "task", stored.id, "--workspace", workspace.root, status=1).stdout
    assert "testbed/notes" in report
    workspace.save(missed)
    assert as_json("list", "--all", "--workspace", workspace.root)[0]["reason"] == "leak"
    workspace.save(stored)
    assert audited(workspace).status == "accepted"


def test_a_status_is_not_trusted_over_the_report(workspace, stored):
    clean = audit_task(workspace, stored)
    with pytest.raises(InputError, match="audit of another snapshot"):
        require_fit([stored.updated(audit=clean.model_copy(update={"digest": "0" * 64}))])
    leaky = plant(workspace, stored)
    with pytest.raises(InputError, match="a finding in its audit"):
        require_fit([leaky.updated(audit=audit_task(workspace, leaky))])


def test_a_snapshot_without_its_layers_is_not_called_clean(workspace, stored):
    (workspace.layers / f"{stored.snapshot.stack.layers[-1].digest}.tar").unlink()
    task = audited(workspace)
    assert (task.audit, task.status, task.reason) == (None, "error", "unfinished")
