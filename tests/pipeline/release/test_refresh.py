import shutil

import pytest

from freshbench.model.errors import InfrastructureError
from freshbench.pipeline.release.refresh import refresh
from freshbench.release.integrity import open_release
from support.in_process import as_json, freshbench
from support.quarters import SETTINGS, add, copy_of, start
from support.records import with_part

pytestmark = pytest.mark.builds


def test_the_anchor_is_identical_and_the_frontier_rolls(quarters):
    old, middle, new = (quarters.tasks[name]["id"] for name in ("longest", "first", "last"))
    releases = [open_release(quarters.root / f"releases/2026-Q{number}") for number in (1, 2, 3)]
    assert [release.manifest.splits["anchor"] for release in releases] == [(old,)] * 3
    assert len({(release.path / f"evidence/{old}.json").read_bytes() for release in releases}) == 1
    assert [set(release.manifest.splits["frontier"]) for release in releases] == [{old}, {old, middle}, {new}]
    assert {entry.id: entry.rechecked for entry in releases[2].manifest.tasks} == {old: "passed", new: "not run"}


def test_a_refresh_redoes_no_finished_work(quarters):
    assert [(done["mined"], done["built"], done["rechecked"]) for done in quarters.refreshes] == [(2, 1, 1), (1, 1, 1)]
    before, after = quarters.files
    assert before.items() <= after.items()
    new = [path.parent.name for path in after.keys() - before.keys()]
    assert [new.count(step) for step in ("snapshot", "validation", "audit")] == [1] * 3


def test_a_copy_of_a_released_fix_is_rejected_before_it_is_built(quarters):
    copy = quarters.tasks["copy"]
    assert (copy["reason"], copy["fail_to_pass"]) == ("duplicate", [])
    assert quarters.tasks["longest"]["id"] in copy["detail"]


@pytest.fixture
def copied(quarters, tmp_path):
    return copy_of(quarters, tmp_path / "copy")


def test_refreshing_or_building_again_changes_nothing(quarters, copied):
    published = quarters.refreshes[1]["release"]
    again = as_json("refresh", "--until=2026-Q3", "--workspace", copied.root)
    assert (again["mined"], again["built"], again["release"]["created"]) == (0, 0, False)
    built = as_json("build", "--publish=2026-Q3", "--workspace", copied.root, cwd=quarters.folder)
    assert again["release"]["digest"] == built["release"]["digest"] == published["digest"]


def test_a_version_that_exists_is_refused_before_anything_is_built(quarters, copied, tmp_path):
    add(start(tmp_path / "lib"), "same", "09-15")
    (tmp_path / "freshbench.toml").write_text(SETTINGS.replace('source = "lib"', 'source = "lib"\nname = "more"'))
    rows = copied.rows()
    assert (
        "never changes" in freshbench("refresh", "2026-Q3", "--workspace", copied.root, cwd=tmp_path, status=2).stderr
    )
    assert copied.rows() == rows


def test_a_damaged_release_is_refused_before_anything_is_mined(copied):
    (copied.releases / "2026-Q3/README.md").unlink()
    rows = copied.rows()
    assert "not an intact" in freshbench("refresh", "--until=2026-Q1", "--workspace", copied.root, status=2).stderr
    assert copied.rows() == rows


def spoil(workspace, tasks, version):
    """Publish records that claim what their snapshots do not bear out."""
    for task in tasks:
        workspace.save(task)
    shutil.rmtree(workspace.releases)
    freshbench("publish", version, "--anchor-size=3", "--workspace", workspace.root)


def broken(task):
    return with_part(task, "validation", fail_to_pass=(*task.validation.fail_to_pass, "tests/test_lib.py::test_lib"))


def unsolvable(task):
    return with_part(task, "validation", pass_to_pass=("tests/test_lib.py::test_gone",))


def test_a_task_that_no_longer_holds_fails_a_deep_verification_and_is_retired(quarters, copied):
    task = copied.task(quarters.tasks["first"]["id"])
    spoil(copied, [broken(task)], "2026-Q3")
    found = as_json("verify", "2026-Q3", "--deep", "--runs=1", "--runtime=local", "--workspace", copied.root, status=1)
    assert [(finding["kind"], finding["location"]) for finding in found["findings"]] == [("validation", task.id)]
    done = refresh(copied.settings().model_copy(update={"until": "2026-Q3"}), copied.root, "next")
    assert [(gone.id, gone.reason, "passes without the fix" in gone.detail) for gone in done.release.retired] == [
        (task.id, "broken", True)
    ]
    assert done.release.anchor == 2


def test_a_machine_on_which_most_tasks_fail_retires_none(copied):
    spoil(copied, map(unsolvable, copied.tasks("accepted")), "v1")
    with pytest.raises(InfrastructureError, match="3 of 3 published tasks fail here"):
        refresh(copied.settings(), copied.root, "v2")
    assert (copied.notices(), [path.name for path in copied.releases.iterdir()]) == ({}, ["v1"])


def test_the_same_inputs_in_another_workspace_give_the_same_digest(quarters, workspace, tmp_path):
    (tmp_path / "same.toml").write_text(SETTINGS.replace('"lib"', f'"{quarters.repo.path}"'))
    built = as_json(
        "build",
        "--config=same.toml",
        "--until=2026-Q1",
        "--publish=2026-Q1",
        "--workspace",
        workspace.root,
        cwd=tmp_path,
    )
    assert built["release"]["digest"] == open_release(quarters.root / "releases/2026-Q1").manifest.digest
