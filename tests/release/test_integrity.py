import json
import shutil
from pathlib import Path

import pytest

from freshbench.model.audit import Finding, NotChecked
from freshbench.model.errors import InputError
from freshbench.model.record import digest_of
from freshbench.model.review_decision import Decision
from freshbench.model.snapshot import Layer
from freshbench.model.statement import ReviewFlag
from freshbench.release import publisher
from freshbench.release.integrity import DamagedReleaseError, file_entry, open_release, unfit_tasks
from freshbench.release.manifest import as_json, release_digest
from freshbench.release.publisher import PublishOptions, publish
from support.records import CUTOFF, dated, with_part

SAMPLES = Path(__file__).parent / "samples"


def writable(path):
    for file in path.rglob("*"):
        file.chmod(0o700)
    return path


def test_a_stored_release_opens_though_its_tasks_lack_checks_that_are_now_required():
    release = open_release(SAMPLES / "format-2")
    assert (list(release.by_id), list(unfit_tasks(release))) == (["t1", "t2"], [])
    assert release.contents["t1"] == release.manifest.tasks[0].content


def test_a_release_of_format_1_is_refused_by_name(tmp_path):
    (tmp_path / "manifest.json").write_bytes(as_json({"format": 1, "version": "old"}))
    with pytest.raises(InputError, match="has release format 1") as caught:
        open_release(tmp_path)
    assert not isinstance(caught.value, DamagedReleaseError)


UNCHECKED = dated("a").updated(audit=None, battery=None)
LEAK = Finding(kind="fix", location="app.py", evidence="")
THIN = ReviewFlag(reason="thin_statement", detail="")


def published_without_checks(folder, task, monkeypatch):
    monkeypatch.setattr(publisher, "require_fit", lambda tasks: None)
    return open_release(publish([task], "v1", folder).path)


@pytest.mark.parametrize(
    ("task", "says"),
    [
        (with_part(dated("a"), "audit", findings=(LEAK,)), "rejected as leak"),
        (with_part(dated("a"), "audit", digest="0" * 64), "audit of another snapshot"),
        (with_part(UNCHECKED, "screening", before=CUTOFF.replace(2025)), "screened only"),
        (with_part(UNCHECKED, "screening", verdict="exact"), "overlaps"),
        (with_part(UNCHECKED, "fairness", doubts=(THIN,)), "no maintainer has lifted"),
        (UNCHECKED.updated(decision=Decision(commit="f" * 40, verdict="reject")), "rejected as maintainer"),
    ],
)
def test_evidence_against_a_published_task_is_a_finding(tmp_path, monkeypatch, task, says):
    (finding,) = unfit_tasks(published_without_checks(tmp_path, task, monkeypatch))
    assert says in finding.evidence


def test_an_incomplete_audit_stops_a_new_task_and_not_a_published_one(tmp_path, monkeypatch):
    task = with_part(dated("a"), "audit", not_checked=(NotChecked(location="data.bin", reason="too large"),))
    with pytest.raises(InputError, match="not ready"):
        publish([task], "v1", tmp_path)
    assert list(unfit_tasks(published_without_checks(tmp_path, task, monkeypatch))) == []


def test_a_published_record_without_a_screening_is_damage(tmp_path, monkeypatch):
    with pytest.raises(DamagedReleaseError, match="has no screening"):
        published_without_checks(tmp_path, dated("a").updated(screening=None), monkeypatch)


def test_no_byte_can_change_unnoticed(tmp_path):
    """Every byte of the manifest, since no other file vouches for it, and both ends and the middle of the rest."""
    options = PublishOptions(registry="localhost:5000/bench")
    path = writable(publish([dated("a").updated(image="freshbench/w:1")], "v1", tmp_path, options).path)
    for file in (file for file in path.rglob("*") if file.is_file()):
        whole = file.read_bytes()
        for place in range(len(whole)) if file.name == "manifest.json" else (0, len(whole) // 2, len(whole) - 1):
            # Truncating the file each time would make the file system flush it.
            with file.open("r+b") as edited:
                edited.write(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
            with pytest.raises(InputError):
                open_release(path)
        file.write_bytes(whole)
    assert open_release(path).manifest.registry == "localhost:5000/bench"


def test_a_record_cannot_be_edited_under_the_same_digest(tmp_path):
    path = writable(publish([dated("a")], "v1", tmp_path).path)
    record, manifest = (json.loads((path / name).read_text()) for name in ("evidence/a.json", "manifest.json"))
    record["screening"]["documents"] += 1
    (path / "evidence/a.json").write_bytes(as_json(record))
    manifest["files"]["evidence/a.json"] = file_entry(path / "evidence/a.json").model_dump()
    manifest["tasks"][0]["digest"] = digest_of(record)
    (path / "manifest.json").write_bytes(as_json(manifest))
    with pytest.raises(DamagedReleaseError, match="is not the record"):
        open_release(path)


@pytest.mark.parametrize("key", ["repo", "grader"])
def test_a_manifest_cannot_describe_a_task_otherwise_than_its_record(tmp_path, key):
    path = writable(publish([dated("a")], "v1", tmp_path).path)
    manifest = json.loads((path / "manifest.json").read_text())
    manifest["tasks"][0][key] = "other"
    (path / "manifest.json").write_bytes(as_json(manifest | {"digest": release_digest(manifest)}))
    with pytest.raises(DamagedReleaseError, match="is not the record"):
        open_release(path)


def test_a_digest_that_is_a_path_is_refused(tmp_path):
    task = dated("a")
    stack = task.snapshot.stack.plus(Layer(name="task", digest="../../x", size=1, roots=()))
    with pytest.raises(DamagedReleaseError, match="cannot name a file"):
        open_release(publish([with_part(task, "snapshot", stack=stack)], "v1", tmp_path).path)


def test_every_missing_file_is_named(tmp_path):
    path = publish([dated("a"), dated("b")], "v1", tmp_path).path
    shutil.rmtree(path / "evidence")
    with pytest.raises(DamagedReleaseError) as caught:
        open_release(path)
    assert [finding.location for finding in caught.value.findings] == ["evidence/a.json", "evidence/b.json"]


@pytest.mark.parametrize(
    ("name", "edit", "says"),
    [
        ("data/more.parquet", lambda _: b"rows", "lists other files"),
        ("README.md", lambda text: text.replace(b"path: solver/", b"path: data/"), "loads other data"),
    ],
)
def test_the_list_of_files_is_not_taken_on_trust(tmp_path, name, edit, says):
    path = writable(publish([dated("a")], "v1", tmp_path).path)
    (path / name).write_bytes(edit((path / "README.md").read_bytes()))
    manifest = json.loads((path / "manifest.json").read_text())
    manifest["files"][name] = file_entry(path / name).model_dump()
    (path / "manifest.json").write_bytes(as_json(manifest))
    with pytest.raises(DamagedReleaseError, match=says):
        open_release(path)
