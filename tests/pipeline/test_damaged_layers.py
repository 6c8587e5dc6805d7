"""A damaged layer never becomes a verdict."""

import json
import shutil

import pytest

from freshbench.pipeline.evaluate.grade import grade_all, own_predictions
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.sandboxes import runtime_of
from support.damage import damage
from support.in_process import as_json, freshbench
from support.quarters import copy_of

pytestmark = pytest.mark.builds


@pytest.fixture
def damaged(quarters, tmp_path):
    """A workspace in which a test of the anchor task has one wrong byte, and that task."""
    workspace = copy_of(quarters, tmp_path / "workspace")
    task = workspace.task(quarters.tasks["longest"]["id"])
    damage(workspace.layers / f"{task.snapshot.stack.layers[-1].digest}.tar", b"= 'lib'")
    return workspace, task


def test_a_grade_is_an_error_until_a_build_has_made_the_layer_again(quarters, damaged):
    workspace, task = damaged

    def grade():
        predictions = own_predictions(workspace, reference=True, tasks=[task])
        (found,) = grade_all(workspace, predictions, runtime_of(workspace, "local"), 1, Progress(), again=True)
        return found.status, found.error_in

    assert grade() == ("error", "infrastructure")
    as_json("build", "--workspace", workspace.root, cwd=quarters.folder)
    assert grade() == ("resolved", None)


def test_a_refresh_repairs_the_layer_and_keeps_the_anchor(damaged):
    workspace, task = damaged
    as_json("refresh", "--until=2026-Q4", "--workspace", workspace.root, cwd=workspace.root)
    manifest = json.loads((workspace.releases / "2026-Q4/manifest.json").read_text())
    assert task.id in [entry["id"] for entry in manifest["tasks"]]
    assert task.id not in workspace.notices()


def test_a_release_with_no_sound_copy_of_a_layer_is_an_infrastructure_error(damaged):
    workspace, _ = damaged
    shutil.rmtree(workspace.repos)
    call = "grade", "--empty", "--release=2026-Q1", "--workspace", workspace.root
    assert "is damaged" in freshbench(*call, status=3).stderr
