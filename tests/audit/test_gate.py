"""The audit of our own snapshots, and what it does to a task and a release."""

import io
import tarfile

import pytest

from freshbench.model.errors import InputError
from freshbench.pipeline.auditing import audit_task, audit_valid_tasks
from freshbench.pipeline.progress import Progress
from freshbench.release.claims import claims
from freshbench.release.gates import proven_of, require_fit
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
        snapshot=sealed.snapshot, candidate=sealed.candidate, change=sealed.change
    )
    workspace.save(task)
    return task


def audited(workspace):
    audit_valid_tasks(workspace, Progress())
    return workspace.tasks()[0]


def plant(workspace, task):
    """In the task's own layer, with every record left as it was."""
    path = workspace.layers / f"{task.snapshot.stack.layers[-1].digest}.tar"
    content = path.read_bytes()
    path.unlink()
    path.write_bytes(content)
    with tarfile.open(path, "a") as archive:
        member = tarfile.TarInfo("testbed/notes")
        member.size = len(FIXED)
        archive.addfile(member, io.BytesIO(FIXED.encode()))


def test_a_sealed_task_gets_a_clean_report_on_its_digest(workspace, stored):
    task = audited(workspace)
    assert (task.status, task.audit.verdict, task.audit.digest) == ("accepted", "clean", task.snapshot.stack.digest)
    assert task.audit.read["documents"] > 1000
    assert dict(claims([proven_of(task)]))["Content audit of the snapshot"] == "1 clean"


def test_a_layer_that_changes_after_a_clean_audit_loses_the_task(workspace, stored):
    audited(workspace)
    plant(workspace, stored)
    assert "no accepted task" in freshbench("publish", "1", "--workspace", workspace.root, status=2).stderr
    [task] = workspace.tasks()
    assert (task.status, task.reason) == ("rejected", "leak")
    assert "Unrecognised" in shown(task.audit.findings[0])
    assert "not the layer that the snapshot names" in task.audit.not_checked[0].reason


def test_the_command_exits_with_1_on_a_finding(workspace, stored):
    plant(workspace, stored)
    report = freshbench("audit", "task", stored.id, "--workspace", workspace.root, status=1).stdout
    assert "testbed/notes" in report
    assert as_json("list", "--workspace", workspace.root)[0]["status"] == "accepted"


def test_a_status_is_not_trusted_over_the_report(workspace, stored):
    clean = audit_task(workspace, stored)
    with pytest.raises(InputError, match="audit of another snapshot"):
        require_fit([stored.updated(audit=clean.model_copy(update={"digest": "0" * 64}))])
    plant(workspace, stored)
    with pytest.raises(InputError, match="a finding in its audit"):
        require_fit([stored.updated(audit=audit_task(workspace, stored))])


def test_a_snapshot_without_its_layers_is_not_called_clean(workspace, stored):
    (workspace.layers / f"{stored.snapshot.stack.layers[-1].digest}.tar").unlink()
    assert audited(workspace).audit.verdict == "incomplete"
