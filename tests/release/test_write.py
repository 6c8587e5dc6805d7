import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from threading import Barrier

import pyarrow.parquet as pq
import pytest

from freshbench.model.errors import InfrastructureError, InputError, Rejection
from freshbench.model.record import digest_of
from freshbench.model.snapshot import Check
from freshbench.model.status import Reason, Status
from freshbench.model.task import ValidTask
from freshbench.release import publisher
from freshbench.release.integrity import open_release
from freshbench.release.manifest import Manifest, as_json, check_version
from freshbench.release.publisher import publish
from support.records import CUTOFF, accepted, mined, with_part

EARLY = CUTOFF - timedelta(seconds=1)


def contents(path):
    return {str(p.relative_to(path)): p.is_file() and p.read_bytes() for p in path.rglob("*")}


def overwrite(path, content):
    path.unlink(missing_ok=True)
    path.write_bytes(content)


def relist(path, name):
    """Bring the manifest's list of files into line with an edit."""
    manifest = json.loads((path / "manifest.json").read_text())
    content = (path / name).read_bytes()
    manifest["files"][name] = {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content)}
    overwrite(path / "manifest.json", as_json(Manifest(**manifest)))


def test_the_manifest_accounts_for_every_task_and_file(tmp_path):
    good = [accepted("a", cutoff=EARLY).updated(image="image@sha256:1"), accepted("b")]
    others = [
        mined("c"),
        mined("d").rejected(Rejection(Reason.FLAKY, "")),
        accepted("e").updated(status=Status.HELD, reason="overlap_review"),
    ]
    release = publish(others + good, "2026.1", tmp_path / "releases")
    assert (release.path, release.tasks, release.created) == (tmp_path / "releases/2026.1", 2, True)

    files = {name: content for name, content in contents(release.path).items() if content}
    assert not any((release.path / name).stat().st_mode & 0o222 for name in files)
    manifest = json.loads(files.pop("manifest.json"))
    assert {name: entry["sha256"] for name, entry in manifest.pop("files").items()} == {
        name: hashlib.sha256(content).hexdigest() for name, content in files.items()
    }
    assert (manifest.pop("digest"), manifest.pop("registry")) == (release.digest, None)
    entries = [{k: v for k, v in entry.items() if k not in ("digest", "row", "image")} for entry in manifest["tasks"]]
    assert release.digest == digest_of({**manifest, "tasks": entries})
    assert manifest["cutoff"] == "2025-12-31T23:59:59Z"
    assert manifest["funnel"] == {
        "seen": 5,
        "accepted": 2,
        "unfinished": 1,
        "errors": 0,
        "rejected": {"flaky": 1},
        "held": {"overlap_review": 1},
    }
    rows = pq.read_table(release.path / "data/test.parquet").to_pylist()
    for entry, task, row in zip(manifest["tasks"], good, rows, strict=True):
        assert ValidTask.model_validate_json(files[entry["evidence"]]) == task
        assert entry["digest"] == digest_of(json.loads(files[entry["evidence"]]))
        assert (entry["row"], entry["image"]) == (digest_of(row), task.image)


def test_the_same_tasks_in_any_order_give_the_same_bytes(tmp_path):
    def tasks(names):
        return [with_part(accepted(name), "validation", dropped=dict.fromkeys(names, "flaky")) for name in names]

    first, second = publish(tasks("ab"), "v1", tmp_path / "one"), publish(tasks("ba"), "v1", tmp_path / "other")
    assert contents(first.path) == contents(second.path)


def test_publishing_again_changes_nothing(tmp_path):
    first = publish([accepted()], "v1", tmp_path)
    inode = first.path.stat().st_ino
    assert publish([accepted()], "v1", tmp_path) == first.model_copy(update={"created": False})
    assert [path.stat().st_ino for path in tmp_path.iterdir()] == [inode]


def test_the_same_rows_from_another_parquet_writer_are_the_same_release(tmp_path):
    tasks = [accepted(f"t{n}") for n in range(20)]
    path = publish(tasks, "v1", tmp_path).path
    table = pq.read_table(path / "data/test.parquet")
    (path / "data/test.parquet").unlink()
    pq.write_table(table, path / "data/test.parquet", compression="none")
    relist(path, "data/test.parquet")
    assert not publish(tasks, "v1", tmp_path).created


@pytest.mark.parametrize(
    ("tasks", "says"),
    [
        ([accepted(statement="Another.")], "1 task changed"),
        ([accepted("t2"), accepted("t3")], "2 tasks added, 1 task removed"),
        ([accepted(), mined("t2")], "another funnel"),
    ],
)
def test_a_version_is_never_given_other_content(tmp_path, tasks, says):
    publish([accepted()], "v1", tmp_path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=says) as caught:
        publish(tasks, "v1", tmp_path)
    assert "new version" in caught.value.remedy
    assert contents(tmp_path) == before


def edit_manifest(old, new):
    return lambda path: overwrite(path / "manifest.json", (path / "manifest.json").read_bytes().replace(old, new))


def edit_and_relist(name):
    return lambda path: (overwrite(path / name, b"edited"), relist(path, name))


def drop_row(path):
    table = pq.read_table(path / "data/test.parquet")
    (path / "data/test.parquet").unlink()
    pq.write_table(table.slice(0, 1), path / "data/test.parquet")
    relist(path, "data/test.parquet")


@pytest.mark.parametrize(
    ("edit", "says"),
    [
        (lambda path: overwrite(path / "README.md", b"edited"), "README.md was changed"),
        (lambda path: overwrite(path / "data/.more", b""), "more was added"),
        (lambda path: (path / "evidence/t1.json").unlink(), "t1.json was removed"),
        (lambda path: (path / "manifest.json").unlink(), "manifest.json is missing"),
        (lambda path: (path / "link").symlink_to("nowhere"), "not a plain file"),
        (edit_manifest(b'"seen": 2', b'"seen": 3'), "manifest.json was changed"),
        (edit_manifest(b'"seen": 2', b'"seen":  2'), "manifest.json was changed"),
        (edit_manifest(b'"format": 2', b'"format": 3'), "format 3"),
        (edit_and_relist("evidence/t1.json"), "t1.json is not the record"),
        (edit_and_relist("solver/test.parquet"), "parquet is not what"),
        (edit_and_relist("data/test.parquet"), "parquet is not what"),
        (drop_row, "parquet is not what"),
    ],
)
def test_an_edited_release_is_refused_and_left_alone(tmp_path, edit, says):
    tasks = [accepted("t1"), accepted("t2")]
    edit(publish(tasks, "v1", tmp_path).path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=says):
        publish(tasks, "v1", tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch])
def test_something_else_in_the_releases_place_is_left_alone(tmp_path, make):
    make(tmp_path / "v1")
    with pytest.raises(InputError, match="not an intact release"):
        publish([accepted()], "v1", tmp_path)
    assert list(contents(tmp_path)) == ["v1"]


@pytest.mark.parametrize(("second", "loser"), [("t1", "False"), ("t2", "refused")])
def test_of_two_publishers_at_once_one_wins(tmp_path, monkeypatch, second, loser):
    barrier, rename = Barrier(2, timeout=60), Path.rename
    monkeypatch.setattr(Path, "rename", lambda *paths: (barrier.wait(), rename(*paths)))

    def attempt(name):
        try:
            return str(publish([accepted(name)], "v1", tmp_path).created)
        except InputError:
            return "refused"

    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(attempt, ["t1", second])) == {"True", loser}
    assert [len(open_release(path).tasks) for path in tmp_path.iterdir()] == [1]


def test_a_failed_write_leaves_nothing(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(publisher, "write_table", full)
    with pytest.raises(InfrastructureError, match="No space"):
        publish([accepted()], "v1", tmp_path)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize(
    ("task", "says"),
    [
        (accepted().without_candidate(), "no validation"),
        (mined().updated(status=Status.ACCEPTED), "no validation"),
        (accepted().without_validation(), "no validation"),
        (accepted().updated(screening=None), "history screening"),
        (
            with_part(accepted(), "snapshot", checks=(Check(name="x", result="failed", detail=""),)),
            "check 'x'",
        ),
        (with_part(accepted(), "validation", fail_to_pass=()), "no test that fails"),
        (with_part(accepted(), "screening", verdict="exact"), "overlaps"),
        (with_part(accepted(), "screening", verdict="likely"), "overlaps"),
        (with_part(accepted(), "screening", before=EARLY), "screened only"),
        (accepted(first_public_at=EARLY), "was public"),
        (accepted(landed_at=EARLY), "before its cutoff"),
        (accepted("../t1"), "cannot name a file"),
        (accepted("good"), "2 records"),
    ],
)
def test_one_unfit_task_stops_the_release(tmp_path, task, says):
    with pytest.raises(InputError, match=says):
        publish([accepted("good"), task], "v1", tmp_path / "releases")
    assert contents(tmp_path) == {}


def test_a_task_dated_at_the_cutoffs_end_is_fresh(tmp_path):
    assert publish([accepted(first_public_at=CUTOFF)], "v1", tmp_path).created


def test_a_release_needs_an_accepted_task(tmp_path):
    with pytest.raises(InputError, match="no accepted task"):
        publish([mined()], "v1", tmp_path)


@pytest.mark.parametrize("name", ["", "..", "../v", ".v", "-v", "v.", "a b", "a:b", "v*", "v\n", "é", "v.py", "v" * 65])
def test_unsafe_versions_are_refused(tmp_path, name):
    with pytest.raises(InputError):
        check_version(name)
    with pytest.raises(InputError, match="cannot name a release"):
        publish([accepted()], name, tmp_path / "releases")
