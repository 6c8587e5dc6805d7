"""Bundled, pushed and rebuilt snapshots, used by someone who has no workspace."""

import base64
import json
import os
import shutil
import tarfile
from dataclasses import replace

import pytest

from freshbench.model.errors import InfrastructureError
from freshbench.pipeline.clean import clean
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.select import find_release
from freshbench.pipeline.release.snapshots import SnapshotSources, fetch_or_rebuild
from freshbench.pipeline.sandboxes import runtime_of
from freshbench.sandbox.docker.engine import connect
from freshbench.sandbox.oci import LABEL
from freshbench.store import Workspace
from support import commands
from support.in_process import as_json, freshbench
from support.quarters import copy_of
from support.sandboxes import require_docker
from support.servers import image_registry

pytestmark = pytest.mark.builds

# The password is "secret".
PASSWORDS = "maintainer:$2b$04$cndXFvhlG3j2jMEZOC8e7u9UjevT0YM19yqIV6QUR3Oa5s5QJnUX6\n"
DEEP = "--deep", "--runs=1"


@pytest.fixture
def alone(quarters, workspace, tmp_path, monkeypatch):
    """A copy of the release, and an empty workspace."""
    monkeypatch.setenv("FRESHBENCH_WORKSPACE", str(workspace.root))
    return shutil.copytree(quarters.release, tmp_path / "release")


def test_a_bundle_is_verified_and_graded_with_our_images_gone(quarters, alone, tmp_path):
    require_docker()
    bundle, theirs = tmp_path / "bundle.tar", Workspace.open(quarters.root)
    freshbench("bundle", "2026-Q3", bundle, "--workspace", theirs.root)
    clean(theirs, all_images=True)
    assert connect().images(filters={"label": f"{LABEL}={theirs.label}"}) == []

    found = as_json("verify", bundle, "--deep", "--runs=2", "--runtime=docker")
    assert (found["revalidated"], found["rebuilt"], found["not_checked"]) == (2, 0, [])
    made = as_json("slice", "--after=2025", "--release", bundle)
    task = theirs.task(quarters.tasks["last"]["id"])
    rows = [{"instance_id": name, "model_patch": task.candidate.fix_patch} for name in (task.id, "elsewhere")]
    (tmp_path / "one.json").write_text(json.dumps(rows))
    grades = as_json("grade", tmp_path / "one.json", "--slice", made["digest"], "--runtime=docker")
    assert {grade["instance_id"]: grade["status"] for grade in grades} == {
        task.id: "resolved",
        quarters.tasks["longest"]["id"]: "unresolved",
    }
    assert {(grade["slice"], grade["release"]) for grade in grades} == {(made["digest"], found["digest"])}

    with tarfile.open(bundle) as archive:
        place = archive.getmember(f"blobs/sha256/{task.snapshot.stack.layers[-1].digest}").offset_data + 600
    with bundle.open("r+b") as file:
        file.seek(place)
        file.write(b"\x01")
    assert as_json("verify", bundle, status=1)["findings"][0]["evidence"] == "was changed"
    assert (
        "not an intact"
        in freshbench("grade", "--empty", "--release", bundle, "--workspace", tmp_path / "new", status=2).stderr
    )
    os.truncate(bundle, place)
    assert "cut short" in freshbench("verify", bundle, status=1).stdout


def test_a_bundle_is_enough_to_enter_and_to_screen_a_task(quarters, tmp_path):
    freshbench("bundle", "2026-Q1", bundle := tmp_path / "bench.tar", "--workspace", quarters.root)
    task = quarters.tasks["longest"]["id"]
    entered = commands.freshbench("shell", task, "--release", bundle, "--runtime=local", "--", "ls", cwd=tmp_path)
    assert entered.stdout.split() == ["lib.py", "tests"]
    (found,) = as_json("screen", bundle, "--corpus", quarters.folder / "lib/longest.py", cwd=tmp_path, status=1)
    assert (found["instance_id"], found["verdict"]) == (task, "exact")


def test_snapshots_are_pushed_and_pulled_by_digest(quarters, alone, tmp_path, monkeypatch):
    require_docker()
    (tmp_path / "passwords").write_text(PASSWORDS)
    ours = copy_of(quarters, tmp_path / "ours").root
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with image_registry(tmp_path, f"auth: {{htpasswd: {{realm: tests, path: {tmp_path}/passwords}}}}") as address:
        call = "publish", "pushed", f"--push={address}/team/bench", "--workspace", ours
        assert "docker login" in freshbench(*call, status=2).stderr
        assert not (ours / "releases/pushed").exists()
        login = {"auth": base64.b64encode(b"maintainer:secret").decode()}
        (tmp_path / "config.json").write_text(json.dumps({"auths": {address: login}}))
        release = shutil.copytree(as_json(*call)["path"], tmp_path / "pushed")

        found = as_json("verify", release, *DEEP, "--runtime=local")
        assert (found["revalidated"], found["rebuilt"]) == (2, 0)
        image = as_json("export", "--format=swebench", "--release", release, "--out", tmp_path / "out")["images"][
            quarters.tasks["last"]["id"]
        ]
        api = connect()
        assert not any("error" in line for line in api.pull(image, stream=True, decode=True))
        try:
            assert api.inspect_image(image)["Config"]["Labels"] == {LABEL: "released"}
            audit = "audit", "image", image, "--patch", tmp_path / "fix.patch"
            (tmp_path / "fix.patch").write_text(
                Workspace.open(ours).task(quarters.tasks["longest"]["id"]).candidate.fix_patch
            )
            assert "longest.py" in freshbench(*audit, status=1).stdout  # The later base holds the earlier fix.
        finally:
            api.remove_image(image)
        elsewhere = "--registry", f"{address}/team/other", "--workspace", tmp_path / "new"
        assert "lacks a part" in freshbench("verify", alone, *DEEP, *elsewhere, status=3).stderr


def test_snapshots_are_rebuilt_from_the_locks(quarters, alone):
    assert "--repo" in freshbench("verify", alone, *DEEP, "--runtime=local", status=2).stderr
    found = as_json("verify", alone, *DEEP, "--runtime=local", "--repo", quarters.repo.path)
    assert (found["revalidated"], found["rebuilt"], found["not_checked"]) == (2, 2, [])


def test_a_layer_that_was_changed_in_the_workspace_is_fetched_again(quarters, alone, workspace):
    layer = Workspace.open(quarters.root).task(quarters.tasks["last"]["id"]).snapshot.stack.layers[-1]
    workspace.layers.mkdir()
    (workspace.layers / f"{layer.digest}.tar").write_bytes(b"")
    found = as_json("verify", quarters.release, *DEEP, "--runtime=local")
    assert (found["revalidated"], found["rebuilt"]) == (2, 0)
    assert (workspace.layers / f"{layer.digest}.tar").stat().st_size == layer.size


@pytest.fixture
def rebuild(quarters, workspace, tmp_path, monkeypatch):
    """Rebuilds the first task without Docker, after giving it a base image that this machine cannot get."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    release = replace(find_release(Workspace.open(quarters.root), "2026-Q1"), path=None)
    (task,) = release.tasks

    def rebuild(origin, **validated):
        image = {"origin": origin, "reference": "debian@sha256:" + "1" * 64, "digest": "2" * 64}
        stack = task.snapshot.stack.model_copy(update={"base": task.snapshot.stack.base.model_copy(update=image)})
        snapshot = task.snapshot.model_copy(update={"stack": stack})
        changed = task.updated(snapshot=snapshot, validation=task.validation.model_copy(update=validated))
        sources = SnapshotSources(repos=[str(quarters.repo.path)])
        return fetch_or_rebuild(workspace, release, [changed], sources, runtime_of(workspace, "local"), Progress())[0]

    return rebuild


def test_without_an_engine_the_default_base_stands_in_for_a_pulled_one(rebuild):
    rebuilt = rebuild("registry")
    assert (rebuilt.task.snapshot.stack.base.origin, rebuilt.differing) == ("debian", ("base",))


def test_a_rebuilt_snapshot_in_which_the_reference_fails_grades_nothing(rebuild):
    with pytest.raises(InfrastructureError, match="does not grade alike"):
        rebuild("engine", pass_to_pass=("tests/test_lib.py::test_that_only_the_published_base_has",))
