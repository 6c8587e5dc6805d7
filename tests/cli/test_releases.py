"""The commands around releases, on records that need no sandbox."""

import json
import shutil

import pytest

from support.in_process import as_json, freshbench
from support.records import dated, store


@pytest.fixture
def filled(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("FRESHBENCH_WORKSPACE", str(workspace.root))
    monkeypatch.chdir(tmp_path)
    for number in range(1, 9):
        store(workspace, dated(f"task-{number}", f"2026-0{number}-10", statement=f"Statement {number}."))
    return workspace


def everything(folder):
    return b"".join(path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())


def test_a_holdout_is_private_until_revealed_and_then_anyone_can_check_it(filled, tmp_path):
    assert as_json("publish", "v1", "--holdout=0.25")["holdout"] == 2
    private = [path.stem for path in (filled.holdouts / "v1/evidence").iterdir()]
    assert as_json("publish", "v2", "--holdout=0")["tasks"] == 6
    assert not any(name.encode() in everything(filled.releases) for name in private)

    assert sorted(as_json("reveal", "v1", "--out=shown")["tasks"]) == sorted(private)
    copy = shutil.copytree(filled.releases / "v1", tmp_path / "copy")
    assert as_json("verify", copy, "--holdout=shown", "--workspace=none")["revealed"] == 2
    assert not (tmp_path / "none").exists()
    assert {finding["kind"] for finding in as_json("verify", "v2", "--holdout=shown", status=1)["findings"]} == {
        "holdout"
    }
    assert as_json("publish", "v3", "--holdout=0.25")["tasks"] == 8


def test_the_tasks_of_a_release_can_be_read_without_its_workspace(filled, tmp_path):
    options = "--workspace=none", "--release", as_json("publish", "v1", "--holdout=0.25")["path"]
    listed = as_json("list", *options)
    assert len(listed) == 6
    assert listed[0]["id"] in freshbench("list", *options).stdout
    assert listed[0]["problem_statement"] in freshbench("show", listed[0]["id"], *options).stdout
    assert not (tmp_path / "none").exists()


def test_a_lost_holdout_is_not_published_by_accident(filled):
    freshbench("publish", "v1", "--holdout=0.25")
    shutil.rmtree(filled.holdouts)
    assert "cannot be kept private" in freshbench("publish", "v2", status=2).stderr


def test_retire_and_diff(filled, tmp_path):
    (tmp_path / "freshbench.toml").write_text("[release]\nanchor_size = 2\nfrontier_months = 3")
    assert "Anchor: 2. Frontier: 3." in freshbench("publish", "v1").stdout
    for name in ("task-3", "task-8"):
        freshbench("retire", name, "--reason=Saturated", "--note=[red]\x1b[2J")
    freshbench("retire", "task-8", "--undo")
    assert "latest release" in freshbench("retire", "task-1", "--reason=broken", status=2).stderr
    assert "Retired from the anchor as saturated: task-3" in freshbench("publish", "v2").stdout
    shown = freshbench("diff", "v1", filled.releases / "v2").stdout
    assert all(text in shown for text in ("In v2: [red]\\x1b[2J", "Removed: 1.", "anchor is not the same"))


def test_verify_tells_damage_from_a_wrong_call(filled):
    digest = as_json("publish", "v1")["digest"]
    assert "they need --deep" in freshbench("verify", "v1", "--digest", digest[:16].upper()).stdout
    assert as_json("verify", "v1", "--digest", "0" * 16, status=1)["findings"][0]["kind"] == "digest"
    assert "v1" in freshbench("verify", "v9", status=2).stderr
    shutil.rmtree(filled.layers)
    assert "--bundle" in freshbench("verify", "v1", "--deep", "--runtime=local", status=2).stderr
    (filled.releases / "v1/evidence/task-1.json").unlink()
    assert "task-1.json  was removed" in freshbench("verify", "v1", status=1).stdout
    for call in (["slice", "--after=2025"], ["diff", "v1", "v1"], ["export", "--format=hf", "--out=out"]):
        assert "not an intact release" in freshbench(*call, status=2).stderr


def test_a_slice_is_saved_and_exported(filled, tmp_path):
    (tmp_path / "freshbench-models.toml").write_text('[[models]]\nname = "ours"\ncutoff = "2026-Q2"\nsource = "notes"')
    early = as_json("slice", "--model=gpt-4.1", "--model=ours")
    assert (early["tasks"], early["release"]) == (["task-7", "task-8"], None)
    freshbench("publish", "v1")
    shown = freshbench("slice", "--after=2026-06", "--out=mine.json").stdout
    assert all(text in shown for text in ("Tasks: 2 of the release v1", "too few", early["digest"]))
    assert as_json("export", "--format=hf", "--out=one", "--slice=mine.json")["digest"] == early["digest"]
    assert as_json("export", "--format=hf", "--out=two", "--slice", early["digest"][:8])["tasks"] == 2
    assert "not an empty folder" in freshbench("export", "--format=hf", "--out=two", status=2).stderr

    edited = json.loads((tmp_path / "mine.json").read_text()) | {"tasks": ["task-1", "task-8"]}
    (tmp_path / "mine.json").write_text(json.dumps(edited))
    assert "was edited" in freshbench("grade", "--empty", "--slice=mine.json", status=2).stderr
    assert "2026-08-10" in freshbench("slice", "--after=2026-08", status=2).stderr
    assert "none is guessed" in freshbench("slice", "--model=theirs", status=2).stderr


def test_a_second_publisher_is_refused(filled):
    with filled.writing():
        assert "Another freshbench command" in freshbench("publish", "v1", status=2).stderr
    assert not filled.releases.exists()


def test_a_slice_from_before_the_release_does_not_export_its_holdout(filled):
    digest = as_json("slice", "--after=2025")["digest"]
    freshbench("publish", "v1", "--holdout=0.25")
    assert "make the slice again" in freshbench("export", "--format=hf", "--out=x", "--slice", digest, status=2).stderr


def test_nothing_is_written_into_a_release_or_beside_one(filled):
    assert "does not name a repository" in freshbench("publish", "v1", "--push=", status=2).stderr
    freshbench("publish", "v1")
    inside = "slice", "--after=2025", "--release=.", "--workspace=.freshbench"
    assert "nothing may be added" in freshbench(*inside, cwd=filled.releases / "v1", status=2).stderr
    assert (
        "nothing may be added" in freshbench("export", "--format=hf", "--out", filled.releases / "x", status=2).stderr
    )
