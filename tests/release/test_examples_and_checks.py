"""A task's examples, held-out checks and hints: where a release keeps them, and who may see them."""

import base64
import gzip
import json
import re

import pyarrow.parquet
import pytest

from freshbench.model.examples import HeldOutChecks, Symptoms
from freshbench.release.bundle import open_bundle
from freshbench.release.card import check_results
from freshbench.release.integrity import open_release
from freshbench.release.manifest import content_digest
from support.in_process import as_json, freshbench
from support.records import dated, example, store, with_part

HINTS = "<b>The cause</b> is\na missing guard.\x1b[2J"


def task_with_checks(name, day="2026-03-01"):
    shown, hidden = example("print(last('shown'))"), example(f"print(last('unseen by {name}'))", with_fix="unseen")
    return with_part(dated(name, day), "fairness", hints=HINTS).updated(
        symptoms=Symptoms(version=1, examples=[shown], outdated_tests={"tests/test_app.py::test_was": ""}, seconds=1),
        held_out=HeldOutChecks(version=1, checks=[hidden, hidden], mutants_caught=1, seconds=1),
    )


def task_with_causes(name):
    return dated(name).updated(
        symptoms=Symptoms(version=1, not_run="No result can be printed.", seconds=1),
        held_out=HeldOutChecks(version=1, not_run="No input can be changed.", seconds=1),
    )


@pytest.fixture(autouse=True)
def filled(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("FRESHBENCH_WORKSPACE", str(workspace.root))
    monkeypatch.chdir(tmp_path)
    store(workspace, task_with_checks("fb-0001"), task_with_causes("fb-0002"), dated("fb-0003"))


def text_in(folder):
    """Every file, with tables and the graders that scripts carry unpacked."""
    texts = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        if path.suffix == ".parquet":
            texts.append(str(pyarrow.parquet.read_table(path).to_pylist()))
            continue
        texts.append(path.read_text())
        for packed in re.findall(r"<<'END_OF_JOB'(.*?)END_OF_JOB", texts[-1].replace("\\n", "\n"), re.DOTALL):
            texts.append(gzip.decompress(base64.b64decode(packed)).decode(errors="replace"))
    return "\n".join(texts)


def test_a_release_and_its_bundle_keep_them(workspace, tmp_path):
    freshbench("publish", "v1")
    freshbench("bundle", "v1", "bundle.tar")
    for release in (open_release(workspace.releases / "v1"), open_bundle(tmp_path / "bundle.tar")):
        for task in workspace.tasks():
            read = release.by_id[task.id]
            assert (read.held_out, read.symptoms, read.fairness) == (task.held_out, task.symptoms, task.fairness)
        assert release.by_id["fb-0001"].held_out == task_with_checks("fb-0001").held_out


def test_a_task_without_them_is_stored_as_before():
    record = dated("fb-0003").model_dump(mode="json")
    assert {"held_out", "symptoms", "hints"}.isdisjoint([*record, *record["fairness"]])


def test_new_checks_change_the_release_and_keep_the_results_of_a_task(workspace):
    assert content_digest(task_with_checks("fb-0003")) == content_digest(dated("fb-0003"))
    freshbench("publish", "v1", "--anchor-size=0")
    store(workspace, task_with_checks("fb-0003"))
    assert "1 task changed" in freshbench("publish", "v1", status=2).stderr
    freshbench("publish", "v2")
    assert "In its held-out checks. Its results still hold, except" in freshbench("diff", "v1", "v2").stdout


def test_only_the_evidence_holds_the_checks(workspace):
    freshbench("publish", "v1")
    freshbench("slice", "--after=2025")
    release = workspace.releases / "v1"
    assert "unseen" in text_in(release / "evidence")
    assert "unseen" not in text_in(release / "data") + text_in(workspace.slices) + freshbench("list", "--json").stdout
    assert not re.search("unseen|missing guard", text_in(release / "solver"))
    assert not re.search("unseen", (release / "manifest.json").read_text() + (release / "README.md").read_text())


@pytest.mark.parametrize("kind", ["hf", "swebench", "harbor"])
def test_no_export_holds_the_checks_and_only_swebench_has_the_hints(tmp_path, kind):
    freshbench("publish", "v1")
    exported = as_json("export", "--format", kind, "--out=out", "--registry=127.0.0.1:9/bench")
    text = text_in(tmp_path / "out")
    assert "Prices must be whole." in text
    assert "unseen" not in text
    assert ("missing guard" in text) == (kind == "swebench")
    if kind != "hf":
        assert "def run_scripts" in text
        assert any(line.startswith("Held-out checks: only those of a speed-up") for line in exported["not_kept"])
    if kind == "swebench":
        rows = map(json.loads, (tmp_path / "out/test.jsonl").read_text().splitlines())
        assert [row["hints_text"] for row in rows] == [HINTS, "", ""]


def test_the_checks_of_a_private_task_stay_private_until_it_is_revealed(workspace, tmp_path):
    store(workspace, task_with_checks("fb-0004", "2026-06-01"))
    freshbench("publish", "v1", "--holdout=0.25")
    assert "unseen by fb-0004" in text_in(workspace.holdouts)
    assert "unseen by fb-0004" not in text_in(workspace.releases)
    freshbench("reveal", "v1", "--out=shown")
    assert open_release(tmp_path / "shown").by_id["fb-0004"].held_out == task_with_checks("fb-0004").held_out


@pytest.mark.parametrize(
    "check", ["Examples, run with and without the fix", "Held-out checks, with inputs that no test has"]
)
def test_the_card_counts_the_tasks_that_have_some(workspace, check):
    freshbench("publish", "v1")
    assert f"| {check} | 1 of 3 have some |" in (workspace.releases / "v1/README.md").read_text()
    assert dict(check_results([task_with_causes("fb-0002")]))[check] == "0 of 1 have some"
    assert dict(check_results([dated("fb-0003")]))[check] == "not run"


@pytest.mark.parametrize(
    ("task", "examples", "checks"),
    [
        (
            "fb-0001",
            "1 outdated tests 1 tests/test_app.py::test_was",
            "2; they catch 1 of the mutants that pass the tests",
        ),
        ("fb-0002", "none: No result can be printed.", "not run: No input can be changed."),
        ("fb-0003", "not run", "not run"),
    ],
)
def test_show_counts_them_or_says_why_there_are_none(task, examples, checks):
    text = freshbench("show", task).stdout
    assert f"held-out checks {checks} examples {examples} statement source" in " ".join(text.split())
    assert ("Hints" in text) == (task == "fb-0001")


def test_hints_are_shown_as_text_under_their_own_heading(tmp_path):
    heading = "Hints (not part of the statement)"
    assert f"{heading}:\n  <b>The cause</b> is\n  a missing guard.\\x1b[2J" in freshbench("show", "fb-0001").stdout
    freshbench("publish", "v1")
    freshbench("report", "v1", "--html=page.html")
    assert f"<h3>{heading}</h3>\n<pre>&lt;b&gt;The cause" in (tmp_path / "page.html").read_text()
