"""No command uses a task that an earlier one found unsound, or whose checks did not all run."""

import gzip
import json
import os
import shutil
from types import SimpleNamespace

import pytest

import freshbench
from freshbench.pipeline.progress import Progress
from support.corpora import ADDED, NEW, OLD, RUNNABLE_TEST, STATEMENT, UNRELATED, lines, written
from support.in_process import as_json
from support.in_process import freshbench as command
from support.quarters import add, share_unpacked_layers
from support.repos import Repo
from support.sandboxes import BEFORE, PYTHON

pytestmark = pytest.mark.builds
SETTINGS = """
cutoff = "2026-01"
runtime = "local"
min_sensitivity = 0
max_variants = 1
repos = [{{ source = "{source}", recipe.python = "{python}" }}]
"""


class StoppedAtTheAudit(Progress):
    def doing(self, activity, total=None):
        if activity.startswith("Auditing"):
            raise KeyboardInterrupt


def copied(folder, to):
    """Files are replaced and never written to, so the two can share them."""
    ignore = shutil.ignore_patterns("unpacked", "*.lock", "project")
    shutil.copytree(folder, to, copy_function=os.link, symlinks=True, ignore=ignore)
    (to / ".freshbench/.create.lock").touch()
    share_unpacked_layers(folder / ".freshbench", to / ".freshbench")
    return to


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Two valid tasks: once as an interruption before the audit leaves them, and once finished."""
    folder = tmp_path_factory.mktemp("built")
    repo = Repo(folder / "project")
    repo.commit("Start", {"freight.py": OLD, "tests/test_old.py": "def test_old(): pass\n"}, date=BEFORE)
    files = {"freight.py": NEW, "tests/test_new.py": RUNNABLE_TEST}
    freight = repo.commit(f"Add freight_quote\n\n{STATEMENT}\n\nFixes #1", files, date="2026-03-01T00:00:00Z")
    other = add(repo, "first", "04-15")
    config = written(folder / "freshbench.toml", SETTINGS.format(source=repo.path, python=PYTHON))
    with pytest.raises(KeyboardInterrupt):
        freshbench.build(freshbench.load_config(config), folder / ".freshbench", progress=StoppedAtTheAudit())
    interrupted = copied(folder, tmp_path_factory.mktemp("interrupted") / "copy")
    assert as_json("build", cwd=folder)["accepted"] == 2
    ids = {task["fix_commit"]: task["id"] for task in as_json("list", cwd=folder)}
    return SimpleNamespace(folder=folder, interrupted=interrupted, repo=repo, freight=ids[freight], other=ids[other])


@pytest.fixture
def here(built, tmp_path, monkeypatch):
    monkeypatch.chdir(copied(built.folder, tmp_path / "copy"))
    written(tmp_path / "copy/leak.jsonl", lines(UNRELATED + NEW))
    return tmp_path / "copy"


def reasons():
    return {task["id"]: task["reason"] for task in as_json("list", "--all")}


def published(version):
    command("publish", version)
    return [task["id"] for task in as_json("list", "--release", version)]


def sliced():
    return as_json("slice", "--after=2026-01")["tasks"]


def test_a_hit_of_screen_keeps_a_task_out_until_it_is_cleared(built, here):
    for _ in range(2):
        command("screen", ".freshbench", "--corpus=leak.jsonl", status=1)
    assert sliced() == published("1") == [built.other]
    command("build")
    assert reasons() == {built.freight: "overlap", built.other: None}
    command("review", built.freight, "--approve", status=2)
    command("review", built.freight, "--clear")
    assert as_json("build")["accepted"] == 2


def test_a_hit_in_a_published_task_reaches_slices_grades_and_the_next_release(built, here):
    published("1")
    earlier = as_json("slice", "--after=2026-01")["digest"]
    command("screen", ".freshbench/releases/1", "--corpus=leak.jsonl", status=1)
    assert sliced() == [built.other]
    graded = command("grade", "--reference", "--slice", earlier, "--runtime=local", "--json")
    assert [grade["instance_id"] for grade in json.loads(graded.stdout)] == [built.other]
    assert built.freight in graded.stderr
    # The cutoff moves past the task, so the workspace no longer has a record of it.
    command("build", "--cutoff=2026-03")
    assert [(gone["id"], gone["reason"]) for gone in as_json("publish", "2")["retired"]] == [(built.freight, "leaked")]


def test_a_run_resumes_after_one_of_its_tasks_is_found_in_a_corpus(built, here):
    published("1")
    before = as_json("run", "--agent=true", "--runtime=local")
    command("screen", ".freshbench", "--corpus=leak.jsonl", status=1)
    assert as_json("run", "--agent=true", "--runtime=local") == before
    assert as_json("report")["systems"][0]["total"] == 1
    assert [row["instance_id"] for row in as_json("run", "--agent=:", "--runtime=local")] == [built.other]


def test_a_hit_of_a_build_outlives_its_flag(built, here):
    assert as_json("build", "--corpus=leak.jsonl")["rejected"] == {"overlap": 1}
    assert as_json("build")["rejected"] == {"overlap": 1}
    assert as_json("refresh")["release"]["tasks"] == 1


def test_a_hit_follows_its_change_through_a_force_push(built, here):
    built.repo.git("clone", "-q", ".", here / "clone/project")
    (here / "freshbench.toml").unlink()
    written(here / "freshbench.toml", SETTINGS.format(source=here / "clone/project", python=PYTHON))
    command("screen", ".freshbench", "--corpus=leak.jsonl", status=1)
    git = "-C", here / "clone/project"
    built.repo.git(*git, "reset", "--hard", "HEAD~")
    written(here / "clone/project/README.md", "Quotes for freight.\n")
    built.repo.git(*git, "add", ".")
    built.repo.git(*git, "commit", "--amend", "--no-edit", "--reset-author", date="2026-06-01T00:00:00Z")
    assert as_json("build")["rejected"] == {"overlap": 1}


def test_an_approved_partial_hit_stays_approved_and_covers_no_later_one(built, here):
    rows = ADDED.splitlines(True)
    command("screen", ".freshbench", "--corpus", written(here / "a.jsonl", lines("".join(rows[:5]))), status=1)
    assert reasons()[built.freight] == "overlap_review"
    command("review", built.freight, "--approve")
    assert as_json("build", "--publish=1")["accepted"] == 2
    command("verify", "1")
    assert len(sliced()) == 2
    [match, *_] = as_json("show", built.freight, "--release=1")["corpus_screening"]["matches"]
    assert ("a.jsonl:1" in match["location"], match["excerpt"]) == (True, "")
    command("screen", ".freshbench", "--corpus", written(here / "b.jsonl", lines("".join(rows[6:11]))), status=1)
    assert reasons()[built.freight] == "overlap_review"
    assert sliced() == [built.other]


def test_a_refresh_sees_a_date_that_reaches_the_issue_file_later(built, here):
    issues = written(here / "issues.json", json.dumps([{"number": 9, "createdAt": "2026-02-05"}]))
    command("build", "--issues", issues, "--publish=1")
    (here / "freshbench.toml").unlink()
    command("refresh", "2")
    issues.write_text(json.dumps([{"number": 1, "createdAt": "2025-06-01"}]))
    retired = as_json("refresh", "3")["release"]["retired"]
    assert [(gone["id"], gone["reason"]) for gone in retired] == [(built.freight, "leaked")]


def test_a_corpus_that_is_cut_short_stops_screen_and_build(built, here):
    whole = gzip.compress(lines(*(f"{UNRELATED} {number}" for number in range(500)), NEW))
    (here / "cut.jsonl.gz").write_bytes(whole[: len(whole) // 2])
    assert "cut.jsonl.gz" in command("screen", ".freshbench", "--corpus=cut.jsonl.gz", status=2).stderr
    command("build", "--corpus=cut.jsonl.gz", "--corpus=leak.jsonl", "--publish=1", status=2)
    assert not (here / ".freshbench/releases/1").exists()
    assert reasons()[built.freight] == "overlap"


def test_a_partial_read_of_issues_holds_the_tasks_and_stops_publish(built, here):
    page = {"total_count": 50, "items": [{"number": 9, "created_at": "2026-02-05T00:00:00Z"}]}
    command("build", "--issues", written(here / "page.json", json.dumps(page)))
    assert "read only in part" in command("publish", "1", status=3).stderr
    assert set(reasons().values()) == {"incomplete_issues"}
    command("slice", "--after=2026-01", status=2)
    command("review", built.other, "--approve")
    command("review", built.freight, "--reject")
    assert published("1") == [built.other]


def test_a_task_is_not_accepted_before_its_audit(built, tmp_path, monkeypatch):
    monkeypatch.chdir(copied(built.interrupted, tmp_path / "copy"))
    assert set(reasons().values()) == {"unfinished"}
    assert "These checks have not run: audit." in command("show", built.other).stdout
    command("slice", "--after=2026-01", status=2)
    command("run", "--agent=true", "--runtime=local", status=2)
    assert sorted(published("1")) == sorted([built.freight, built.other])


@pytest.mark.parametrize("is_audited", [True, False])
def test_a_task_with_a_missing_layer_is_not_published(built, tmp_path, monkeypatch, is_audited):
    folder = copied(built.folder if is_audited else built.interrupted, tmp_path / "copy")
    monkeypatch.chdir(folder)
    own = as_json("show", built.other)["snapshot"]["stack"]["layers"][-1]["digest"]
    (folder / f".freshbench/layers/{own}.tar").unlink()
    assert built.other in command("publish", "1", status=3).stderr
    assert not (folder / ".freshbench/releases/1").exists()


@pytest.mark.parametrize(("reason", "needs_commit"), [("environment", False), ("flaky", True)])
def test_retry_tries_a_stored_rejection_again(built, here, reason, needs_commit):
    task = as_json("show", built.other)
    for path in (here / ".freshbench/steps/validation").glob("*.json"):
        if json.loads(path.read_text())["value"]["fail_to_pass"] == task["fail_to_pass"]:
            path.unlink()
            path.write_text(json.dumps({"format": 1, "rejection": [reason, "It failed.", ""]}))
    (here / f".freshbench/tasks/{built.other}.json").unlink()
    assert as_json("build")["rejected"] == {reason: 1}
    if needs_commit:
        assert as_json("build", "--retry")["rejected"] == {reason: 1}
    command("build", "--retry", *(["--commit", task["fix_commit"]] if needs_commit else []))
    assert set(reasons().values()) == {None}
