"""What the workspace learns about a published task reaches its slices and the next release."""

import pytest

import freshbench
from freshbench.model.dates import PublicDate, period_end
from freshbench.model.errors import Rejection
from freshbench.model.kept_evidence import ChangeKey
from freshbench.model.screening import Flaw, HistoryMatch
from freshbench.model.snapshot import TestCommand
from freshbench.model.status import Reason
from freshbench.pipeline.release.select import select
from freshbench.pipeline.release.slice import make_slice
from freshbench.release import publisher
from freshbench.release.publisher import publish
from freshbench.release.slices import SliceFilters
from support.corpora import ADDED, NEW, lines, screened, written
from support.records import dated, store, with_part

OTHER_FIX = "--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-tax = 1\n+tax = 2\n"
A, B = dated("a", "2026-06-01"), dated("b", "2026-06-02", fix_patch=OTHER_FIX)


@pytest.fixture
def published(workspace):
    store(workspace, A, B)
    freshbench.publish("1", workspace.root)
    return workspace


def sliced(workspace, after):
    return make_slice(workspace.root, None, SliceFilters(after=period_end(after)))[0]


def retired(workspace):
    return [(gone.id, gone.reason) for gone in freshbench.publish("2", workspace.root).retired]


def test_a_saved_slice_loses_a_task_that_proves_older_than_its_cutoff(published):
    saved = sliced(published, "2026-03")
    issue = PublicDate(at=period_end("2026-01"), kind="issue", what="creation of issue #1", solution=False)
    published.evidence.keep_dates(A.repo, [(ChangeKey.of(A), [issue])])
    assert [task.id for task in select(published, saved.digest, None).tasks] == ["b"]
    assert sliced(published, "2025").tasks == ("a", "b")


def test_a_hit_on_the_commit_that_replaced_a_published_one_retires_it(published, tmp_path):
    published.forget("a")
    replacement = ChangeKey.of(dated("amended"))
    published.evidence.keep_scan(replacement, screened(tmp_path, written(tmp_path / "c.jsonl", lines(NEW))))
    assert sliced(published, "2025").tasks == ("b",)
    assert retired(published) == [("a", "leaked")]


def test_an_overlap_under_a_later_cutoff_keeps_a_task_from_later_slices_only(published):
    cutoff = period_end("2026-03")
    match = HistoryMatch(location="abc:app.py:1", channel="words", containment=1, matched=9, total=9, excerpt="")
    published.save(with_part(A.updated(cutoff=cutoff), "screening", verdict="exact", before=cutoff, matches=(match,)))
    assert (sliced(published, "2026-03").tasks, sliced(published, "2025").tasks) == (("b",), ("a", "b"))


def test_a_task_without_control_tests_is_retired_once_a_build_finds_it_cheatable(workspace, monkeypatch):
    old = with_part(A, "snapshot", tests=TestCommand(command="sh run.sh", junit="report.xml"))
    with monkeypatch.context() as earlier_rules:
        earlier_rules.setattr(publisher, "require_fit", lambda tasks: None)
        publish([old, B], "1", workspace.releases)
    store(workspace, B, A.without_validation().rejected(Rejection(Reason.CHEATABLE, "No control works.")))
    assert retired(workspace) == [("a", "broken")]


def test_a_repaired_corpus_ends_the_hold_for_an_incomplete_one(workspace, tmp_path):
    whole = screened(tmp_path, written(tmp_path / "c.jsonl", lines("".join(ADDED.splitlines(True)[:5]))))
    cut = whole.corpora[0].model_copy(update={"flaws": (Flaw(kind="cut", effect="lost", count=1, first="c"),)})
    workspace.save(A)
    workspace.evidence.keep_scan(ChangeKey.of(A), whole.model_copy(update={"corpora": (cut,)}))
    assert "could not be read" in workspace.task("a").detail
    workspace.evidence.keep_scan(ChangeKey.of(A), whole)
    assert workspace.task("a").corpus_screening.corpora == whole.corpora
