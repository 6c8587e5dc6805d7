"""The audit of a workspace's own snapshots, and its effect on a task and a release."""

import io
import json
import shutil
import tarfile

import pytest
from typer.testing import CliRunner

from freshbench.cli import app
from freshbench.model.change import Member
from freshbench.model.errors import InputError
from freshbench.model.snapshot import Layer
from freshbench.pipeline.audit import audit_task
from freshbench.pipeline.build.final_checks import run_final_checks
from freshbench.pipeline.progress import Progress
from freshbench.release.card import check_results
from freshbench.release.integrity import require_fit
from freshbench.sandbox import Layers
from support import records
from support.in_process import freshbench
from support.leaks import BASE, FIXED, SOURCE, TEST_FILE, TESTS, default_case, digest, shown
from support.repos import Repo

REPLACEMENT = f"""\
diff --git a/{SOURCE} b/{SOURCE}
--- a/{SOURCE}
+++ b/{SOURCE}
@@ -8 +8 @@
-    power = UNITS.index(unit) + 1
+    power = {{name: place for place, name in enumerate(UNITS, start=1)}}.get(unit, 0)
"""


@pytest.fixture
def sealed(local, workspace, tmp_path):
    """An accepted task with a real snapshot, in a workspace of its own."""
    base = {name: text for name, text in BASE.items() if name != "pyproject.toml"}
    real = local.change(Repo(tmp_path / "sizer"), base, {SOURCE: FIXED, TEST_FILE: TESTS}).task
    workspace.layers.mkdir()
    stack = real.snapshot.stack
    for name in (stack.base.digest, *(layer.digest for layer in stack.layers)):
        path = local.workspace.layers / f"{name}.tar"
        if path.exists():
            (workspace.layers / path.name).symlink_to(path)
    task = records.accepted("fb-1234")
    workspace.save(task.updated(snapshot=real.snapshot, candidate=real.candidate, change=real.change, audit=None))


@pytest.fixture
def stored(workspace, tmp_path, monkeypatch):
    """An accepted task whose snapshot holds only the repository, and so is quick to audit."""
    monkeypatch.setenv("FRESHBENCH_CACHE", str(tmp_path / "cache"))
    case = default_case(tmp_path)
    patches = {"fix_patch": case.answer.fix_patch, "test_patch": case.answer.test_patch}
    task = records.accepted("fb-1234", base_commit=case.base, fix_commit=case.fix, **patches)
    content = case.layer()
    layer = Layer(name="task", digest=digest(content), size=len(content), roots=("/testbed",), writable=True)
    stack = task.snapshot.stack.model_copy(update={"layers": (layer,)})
    task = records.with_part(task, "snapshot", stack=stack).updated(audit=None)
    records.store(workspace, task)
    Layers(workspace.layers).path(layer.digest).write_bytes(content)
    return task


def run_command(workspace, *args, status=0):
    done = CliRunner().invoke(app, [*args, "--workspace", str(workspace.root)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.stdout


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


def test_a_sealed_task_gets_a_clean_report_on_its_digest(workspace, sealed):
    task = audited(workspace)
    assert (task.status, task.audit.verdict, task.audit.digest) == ("accepted", "clean", task.snapshot.stack.digest)
    assert task.audit.read["documents"] > 1000
    assert dict(check_results([task]))["Content audit of the snapshot"] == "1 clean"


def test_another_snapshot_is_audited_anew_and_a_finding_loses_the_task(workspace, stored):
    workspace.save(plant(workspace, audited(workspace)))
    assert "no accepted task" in freshbench("publish", "1", "--workspace", workspace.root, status=2).stderr
    [task] = workspace.tasks()
    assert (task.status, task.reason) == ("rejected", "leak")
    assert "Unrecognised" in shown(task.audit.findings[0])


def test_a_finding_of_the_command_is_kept_against_the_task(workspace, stored):
    missed = records.audited(plant(workspace, stored))
    workspace.save(missed)
    assert json.loads(run_command(workspace, "list", "--json"))[0]["status"] == "accepted"
    report = run_command(workspace, "audit", "task", stored.id, status=1)
    assert "testbed/notes" in report
    workspace.save(missed)
    assert json.loads(run_command(workspace, "list", "--all", "--json"))[0]["reason"] == "leak"
    workspace.save(stored)
    assert audited(workspace).status == "accepted"


def test_the_code_of_a_member_is_found_although_the_series_later_replaces_it(workspace, stored):
    last = records.mined(fix_patch=REPLACEMENT, test_patch=stored.candidate.test_patch)
    members = [Member(change=task.change, candidate=task.candidate, passages=()) for task in (stored, last)]
    series = stored.updated(candidate=last.candidate, members=members)
    assert audit_task(workspace, series).verdict == "clean"
    leaky = plant(workspace, series)
    assert audit_task(workspace, leaky.updated(members=())).verdict == "clean"
    assert "Unrecognised" in shown(audit_task(workspace, leaky).findings[0])


def test_a_status_is_not_trusted_over_the_report(workspace, stored):
    clean = audit_task(workspace, stored)
    with pytest.raises(InputError, match="audit of another snapshot"):
        require_fit([stored.updated(audit=clean.model_copy(update={"digest": "0" * 64}))])
    leaky = plant(workspace, stored)
    with pytest.raises(InputError, match="rejected as leak"):
        require_fit([leaky.updated(audit=audit_task(workspace, leaky))])


def test_a_snapshot_without_its_layers_is_not_called_clean(workspace, stored):
    (workspace.layers / f"{stored.snapshot.stack.layers[-1].digest}.tar").unlink()
    task = audited(workspace)
    assert (task.audit, task.status, task.reason) == (None, "error", "unfinished")
