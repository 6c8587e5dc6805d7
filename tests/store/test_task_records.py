"""Listing and reading records, also those that were stored before evidence was kept apart from them."""

import json

import pytest

from freshbench.model.audit import NotChecked
from freshbench.model.dates import Window, period_end
from freshbench.model.kept_evidence import ChangeKey
from freshbench.model.review_decision import Decision
from freshbench.model.tracker import IssueRef, UnreadIssue
from freshbench.store import Build, task_records
from freshbench.store.files import write_record
from support.corpora import NEW, lines, screened, written
from support.records import CUTOFF, dated, with_part

OLD_ISSUE = UnreadIssue(ref=IssueRef(key="6"), why="", for_good=False, opened_by=period_end("2025-06"))
GAP = NotChecked(location="data.7z", reason="it is in 7z")


def stored(workspace, *tasks):
    for task in tasks:
        write_record(workspace.root / f"tasks/{task.id}.json", task)


def reasons(workspace):
    listed = {row.id: row.reason for row in workspace.rows()}
    assert listed == {task.id: task.reason for task in workspace.tasks()}
    return listed


def test_a_stored_status_is_decided_again_with_or_without_a_write(workspace):
    stored(
        workspace,
        dated("sound"),
        dated("unaudited").updated(audit=None),
        with_part(dated("gap"), "audit", not_checked=(GAP,)),
        with_part(dated("old"), "tracking", unread=(OLD_ISSUE,)),
        dated("unread", repo="acme/partial"),
    )
    window = Window(start=CUTOFF)
    workspace.save_build(Build(repo="acme/partial", mirror="m", root="r", tip="t", window=window, partial=True))
    expected = {
        "sound": None,
        "unaudited": "unfinished",
        "gap": "incomplete_audit",
        "old": "before_cutoff",
        "unread": "incomplete_issues",
    }
    assert reasons(workspace) == expected
    with workspace.writing():
        assert reasons(workspace) == expected


def test_a_hit_in_such_a_record_outlives_the_record(workspace, tmp_path):
    hit = screened(tmp_path, written(tmp_path / "c.jsonl", lines(NEW)))
    stored(workspace, dated("a").updated(corpus_screening=hit))
    with workspace.writing():
        workspace.save(dated("a"))
    assert reasons(workspace) == {"a": "overlap"}
    assert workspace.task("a").corpus_screening == hit


@pytest.mark.parametrize(("named", "reason"), [((), "incomplete_audit"), (("incomplete_audit",), None)])
def test_only_an_approval_that_names_it_lifts_an_incomplete_check(workspace, named, reason):
    task = with_part(dated("a"), "audit", not_checked=(GAP,))
    workspace.save(task.updated(decision=Decision(commit=task.change.fix_commit, verdict="approve", reasons=named)))
    assert reasons(workspace) == {"a": reason}


def test_a_listing_reads_a_whole_record_only_if_there_is_a_hit_on_it(workspace, tmp_path, monkeypatch):
    for name in "ab":
        workspace.save(dated(name))
    parsed, parse = [], task_records.parse_task
    monkeypatch.setattr(task_records, "parse_task", lambda record: parsed.append(record["id"]) or parse(record))
    assert [row.reason for row in workspace.rows()] == [None, None]
    hit = screened(tmp_path, written(tmp_path / "c.jsonl", lines(NEW)))
    workspace.evidence.keep_scan(ChangeKey.of(dated("b")), hit)
    assert [row.reason for row in workspace.rows()] == [None, "overlap"]
    assert parsed == ["b"]


@pytest.mark.parametrize("subject", ['Quote ,"candidate":', "long " * 10_000], ids=["quoting", "long"])
@pytest.mark.parametrize("sort_keys", [False, True])
def test_a_listing_does_not_depend_on_how_a_record_begins(workspace, subject, sort_keys):
    workspace.save(dated("a", subject=subject))
    path = workspace.root / "tasks/a.json"
    path.write_text(json.dumps(json.loads(path.read_text()), separators=(",", ":"), sort_keys=sort_keys))
    assert [(row.status, row.subject) for row in workspace.rows()] == [("accepted", subject)]
