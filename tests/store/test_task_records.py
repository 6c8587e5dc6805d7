"""Records that were stored before evidence was kept apart from them."""

import pytest

from freshbench.model.audit import NotChecked
from freshbench.model.dates import Window, period_end
from freshbench.model.review_decision import Decision
from freshbench.model.tracker import IssueRef, UnreadIssue
from freshbench.store import Build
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
