"""Rebuilding a release whose base system is an image that this machine cannot get."""

from dataclasses import replace

import pytest

from freshbench.model.errors import InfrastructureError
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.fetch_snapshots import Places, supply
from freshbench.pipeline.release.select import find_release
from freshbench.pipeline.sandboxes import runtime_of
from freshbench.store import Workspace

pytestmark = pytest.mark.builds


@pytest.fixture
def rebuild(quarters, workspace, tmp_path, monkeypatch):
    """Rebuilds the first task without an engine. Its base is changed as given, and so is its validation."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    edition = replace(find_release(Workspace.open(quarters.root), "2026-Q1"), path=None)
    (proven,) = edition.tasks

    def rebuild(origin, **validated):
        image = {"origin": origin, "reference": "debian@sha256:" + "1" * 64, "digest": "2" * 64}
        stack = proven.snapshot.stack.model_copy(update={"base": proven.snapshot.stack.base.model_copy(update=image)})
        snapshot = proven.snapshot.model_copy(update={"stack": stack})
        validation = proven.validation.model_copy(update=validated)
        task = proven.model_copy(update={"snapshot": snapshot, "validation": validation})
        changed = proven._replace(task=task, snapshot=snapshot, validation=validation)
        places = Places(repos=[str(quarters.repo.path)])
        return supply(workspace, edition, [changed], places, runtime_of(workspace, "local"), Progress())[0]

    return rebuild


def test_without_an_engine_the_default_base_stands_in_for_a_pulled_one(rebuild):
    supplied = rebuild("registry")
    assert (supplied.task.snapshot.stack.base.origin, supplied.differing) == ("debian", ("base",))


def test_a_rebuilt_snapshot_in_which_the_reference_fails_grades_nothing(rebuild):
    with pytest.raises(InfrastructureError, match="does not grade alike"):
        rebuild("engine", pass_to_pass=("tests/test_lib.py::test_that_only_the_published_base_has",))
