"""Corpora as a gate of the build."""

import json

import pytest

import freshbench
from freshbench.model.dates import Gate
from freshbench.model.decide_status import decide
from freshbench.model.errors import InputError
from freshbench.model.review_decision import Decision
from freshbench.model.task import SealedTask
from freshbench.release import publisher
from support.corpora import ADDED, NEW, OLD, RUNNABLE_TEST, STATEMENT, UNRELATED, lines, screened, written
from support.in_process import as_json
from support.in_process import freshbench as command
from support.records import accepted
from support.sandboxes import BEFORE, PYTHON

SETTINGS = f"""
cutoff = "2026-01"
runtime = "local"
min_sensitivity = 0
corpora = "shards"
repos = [{{ source = "project", recipe.python = "{PYTHON}" }}]
"""


@pytest.mark.builds
def test_a_build_rejects_a_copy_before_sealing_and_records_the_corpus(tmp_path, repo, workspace):
    repo.commit("Start", {"freight.py": OLD, "tests/test_old.py": "def test_old(): pass\n"}, date=BEFORE)
    files = {"freight.py": NEW, "tests/test_new.py": RUNNABLE_TEST}
    commit = repo.commit(f"Add freight_quote\n\n{STATEMENT}", files, date="2026-03-01T00:00:00Z")
    config, where = written(tmp_path / "freshbench.toml", SETTINGS), ("--workspace", workspace.root)
    written(tmp_path / "shards/0.jsonl", lines(UNRELATED, OLD))
    leak = written(tmp_path / "leak.jsonl", lines(UNRELATED + NEW))

    assert as_json("build", "--config", config, "--corpus", leak, *where)["rejected"] == {"overlap": 1}
    [task] = workspace.tasks()
    assert not isinstance(task, SealedTask)
    assert "leak.jsonl:1" in task.detail
    assert "The task beside the corpus" in command("show", commit, *where).stdout

    assert freshbench.build(freshbench.load_config(config), workspace.root).rejected == {"overlap": 1}
    command("review", commit, "--clear", *where)
    assert freshbench.build(freshbench.load_config(config), workspace.root).accepted == 1
    [task] = workspace.tasks()
    [corpus] = task.corpus_screening.corpora
    assert (task.corpus_screening.verdict, corpus.name, corpus.documents) == ("clean", "shards", 2)
    assert corpus.digest in (freshbench.publish("1", workspace.root).path / "README.md").read_text()
    assert as_json("screen", workspace.root, "--corpus", leak, *where, status=1)[0]["instance_id"] == task.id


def found_in(tmp_path, text):
    return screened(tmp_path, written(tmp_path / "c.jsonl", lines(text)))


def test_a_partial_copy_holds_a_task_until_that_very_text_is_approved(tmp_path):
    task = accepted()
    approval = Decision(commit="abcdef0", verdict="approve", reasons="overlap_review", seen=task.under_review)
    part = found_in(tmp_path, "".join(ADDED.splitlines(True)[:5]))
    held = decide(task.updated(corpus_screening=part, decision=approval))
    assert (held.status, held.reason) == ("held", "overlap_review")
    approval = approval.model_copy(update={"seen": held.under_review})
    assert decide(held.updated(decision=approval)).status == "accepted"


def test_an_old_issue_only_holds_a_task_that_is_gated_on_its_solution(tmp_path):
    task = accepted().updated(corpus_screening=found_in(tmp_path, STATEMENT))
    assert task.is_in_a_corpus
    lenient = task.updated(gate=Gate(on="solution"))
    assert not lenient.is_in_a_corpus
    assert decide(lenient).status == "held"


def test_a_release_refuses_a_copy_and_is_unchanged_without_a_scan(tmp_path):
    with pytest.raises(InputError, match="is in a corpus"):
        publisher.publish([accepted().updated(corpus_screening=found_in(tmp_path, NEW))], "1", tmp_path / "releases")
    folder = publisher.publish([accepted()], "1", tmp_path / "releases").path
    assert "corpus_screening" not in json.loads((folder / "evidence/t1.json").read_text())
