import json
import shutil
from pathlib import Path

import pytest

from freshbench.model.errors import InputError
from freshbench.model.record import digest_of
from freshbench.model.snapshot import Layer
from freshbench.release import publish
from freshbench.release.checking import Damaged, open_release, unsound
from freshbench.release.drafting import Orders
from freshbench.release.folder import listed
from freshbench.release.manifest import as_json
from support.records import dated, with_part

SAMPLES = Path(__file__).parent / "samples"


def writable(path):
    for file in path.rglob("*"):
        file.chmod(0o700)
    return path


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_stored_release_of_each_format_opens(name):
    edition = open_release(SAMPLES / name)
    assert (list(edition.by_id), list(unsound(edition))) == (["t1", "t2"], [])
    assert edition.contents["t1"] == open_release(SAMPLES / "format-2").manifest.tasks[0].content


def test_no_byte_can_change_unnoticed(tmp_path):
    """Every byte of the manifest, since no other file vouches for it, and both ends and the middle of the rest."""
    orders = Orders(registry="localhost:5000/bench")
    path = writable(publish([dated("a").updated(image="freshbench/w:1")], "v1", tmp_path, orders).path)
    for file in (file for file in path.rglob("*") if file.is_file()):
        whole = file.read_bytes()
        for place in range(len(whole)) if file.name == "manifest.json" else (0, len(whole) // 2, len(whole) - 1):
            file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
            with pytest.raises(InputError):
                open_release(path)
        file.write_bytes(whole)
    assert open_release(path).manifest.registry == "localhost:5000/bench"


def test_a_record_cannot_be_edited_under_the_same_digest(tmp_path):
    path = writable(publish([dated("a")], "v1", tmp_path).path)
    record, manifest = (json.loads((path / name).read_text()) for name in ("evidence/a.json", "manifest.json"))
    record["screening"]["documents"] += 1
    (path / "evidence/a.json").write_bytes(as_json(record))
    manifest["files"]["evidence/a.json"] = listed(path / "evidence/a.json").model_dump()
    manifest["tasks"][0]["digest"] = digest_of(record)
    (path / "manifest.json").write_bytes(as_json(manifest))
    with pytest.raises(Damaged, match="is not the record"):
        open_release(path)


def test_a_digest_that_is_a_path_is_refused(tmp_path):
    task = dated("a")
    stack = task.snapshot.stack.plus(Layer(name="task", digest="../../x", size=1, roots=()))
    with pytest.raises(Damaged, match="cannot name a file"):
        open_release(publish([with_part(task, "snapshot", stack=stack)], "v1", tmp_path).path)


def test_every_missing_file_is_named(tmp_path):
    path = publish([dated("a"), dated("b")], "v1", tmp_path).path
    shutil.rmtree(path / "evidence")
    with pytest.raises(Damaged) as caught:
        open_release(path)
    assert [one.location for one in caught.value.findings] == ["evidence/a.json", "evidence/b.json"]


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
    manifest["files"][name] = listed(path / name).model_dump()
    (path / "manifest.json").write_bytes(as_json(manifest))
    with pytest.raises(Damaged, match=says):
        open_release(path)
