"""The anchor, the frontier, and the ways out of them."""

import shutil
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.model.dates import period_end
from freshbench.model.errors import InputError, Rejection
from freshbench.model.release import PendingRetirement
from freshbench.model.snapshot import TestCommand
from freshbench.model.status import Reason, Status
from freshbench.release import publisher
from freshbench.release.diff import diff_releases
from freshbench.release.publisher import publish
from freshbench.release.sets import draw_anchor, rolling_window
from freshbench.release.slices import SliceFilters, slice_release
from support.records import CUTOFF, dated, with_part

Q1 = [dated("a", "2026-01-10"), dated("b", "2026-02-10"), dated("c", "2026-03-10")]
Q2 = [*Q1, dated("d", "2026-05-10"), dated("e", "2026-06-10")]
Q3 = [*Q2, dated("f", "2026-09-10")]


def sets(release):
    return "".join(release.manifest.members("anchor")), "".join(release.manifest.members("frontier"))


def retirements(release):
    return [(task.id, task.sets, task.reason, task.release) for task in release.manifest.retired]


def test_the_anchor_stays_while_the_frontier_rolls(issue):
    releases = [issue("q1", Q1, anchor_size=1, frontier_months=4), issue("q2", Q2), issue("q3", Q3)]
    assert list(map(sets, releases)) == [("b", "abc"), ("b", "cde"), ("b", "ef")]
    assert len({release.manifest.anchor for release in releases}) == 1
    assert [(release.manifest.pool.version, release.manifest.grader.version) for release in releases] == [
        (1, 1),
        (2, 1),
        (3, 1),
    ]
    assert [(name, release) for name, _, reason, release in retirements(releases[2]) if reason == "aged_out"] == [
        *(("a", "q2"), ("b", "q2"), ("c", "q3"), ("d", "q3"))
    ]
    assert sorted(path.stem for path in (releases[0].path / "evidence").iterdir()) == ["a", "b", "c"]
    moved = diff_releases(releases[0], releases[2])
    assert [(task.id, task.reason) for task in moved.added] == [("e", "new"), ("f", "new")]
    assert [(task.id, task.reason) for task in moved.removed] == [(name, "aged_out") for name in "abc"]
    assert moved.same_anchor
    assert {task.reason for task in diff_releases(releases[2], releases[0]).removed} == {"not_recorded"}


def test_the_cap_keeps_a_repository_s_newest_and_accounts_for_the_rest(issue):
    other = dated("x", "2026-01-02", repo="acme/other")
    first = issue("q1", [*Q1, other], anchor_size=0, frontier_cap=2)
    assert (sets(first), list(first.manifest.left_out)) == (("", "bcx"), ["a"])
    second = issue("q2", [*Q2, other])
    assert sets(second) == ("", "dex")
    assert all("cap of 2" in task.detail for task in second.manifest.retired)
    assert [task.reason for task in diff_releases(second, issue("wide", Q2, frontier_cap=9)).added] == ["returned"] * 3


@given(
    st.lists(
        st.tuples(st.sampled_from("rst"), st.sampled_from(["bug_fix", "feature"]), st.sampled_from(["small", "large"])),
        min_size=1,
        max_size=40,
    ),
    st.integers(0, 45),
)
def test_each_stratum_gets_its_share(strata, size):
    tasks = {f"t{n}": dated(f"t{n}", repo=r, category=c, size=s) for n, (r, c, s) in enumerate(strata)}
    drawn = draw_anchor(list(tasks.values()), size)
    assert len(drawn) == min(size, len(tasks))
    assert drawn == draw_anchor(list(reversed(tasks.values())), size)
    for depth in (1, 2, 3):
        got = Counter(strata[int(name[1:])][:depth] for name in drawn)
        for stratum, count in Counter(full[:depth] for full in strata).items():
            assert abs(got[stratum] - count * len(drawn) / len(tasks)) < 1


@given(st.datetimes(datetime(2000, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)), st.integers(1, 1200))  # noqa: DTZ001
def test_the_window_holds_the_newest_task_and_whole_months(newest, months):
    window = rolling_window(newest, months)
    assert newest in window
    assert (window.end - timedelta(seconds=1)).month == newest.month
    assert (window.end.year - window.start.year) * 12 + window.end.month - window.start.month == months


def test_an_anchor_task_is_frozen_and_a_frontier_task_follows_its_record(issue):
    first = issue("q1", Q1, anchor_size=1)
    second = issue("q2", [with_part(task, "candidate", statement="Rewritten.") for task in Q1])
    assert [task.candidate.statement == "Rewritten." for task in second.tasks] == [True, False, True]
    changed = diff_releases(first, second).changed
    assert [(task.id, task.parts, task.affects_scores) for task in changed] == [(n, ("statement",), True) for n in "ac"]


def test_the_anchor_outlives_the_cutoff_and_the_workspace(issue):
    issue("q1", Q1, anchor_size=1)
    later = CUTOFF.replace(month=3)
    elsewhere = dated("c", "2026-03-10", cutoff=later).updated(id="salted-otherwise")
    second = issue("q2", [elsewhere, dated("d", "2026-05-10", cutoff=later)])
    assert sets(second) == ("b", "cd")
    assert second.manifest.cutoff == CUTOFF
    assert all("before the cutoff" in task.detail for task in second.manifest.retired)


def test_a_retired_anchor_leaves_both_sets_and_is_not_replaced_or_readmitted(issue):
    first = issue("q1", Q1, anchor_size=2)
    second = issue("q2", Q2, retirements=[PendingRetirement(id="a", reason="saturated", detail="All solve it.")])
    third = issue("q3", Q3)
    assert (sets(first)[0], sets(second), sets(third)) == ("ac", ("c", "bcde"), ("c", "bcdef"))
    assert retirements(third) == [("a", ("anchor", "frontier"), "saturated", "q2")]
    assert third.manifest.anchor.drawn == ("a", "c")
    assert (diff_releases(first, third).same_anchor, diff_releases(first, third).shared_anchor) == (False, 1)
    assert "| q2 | anchor and frontier | `saturated` | 1 |" in (third.path / "README.md").read_text()


def test_a_new_anchor_is_drawn_only_on_request_and_on_record(issue):
    issue("q1", Q1, anchor_size=1)
    assert sets(issue("q2", Q2, anchor_size=3))[0] == "b"
    third = issue("q3", Q3, new_anchor=True, anchor_size=1)
    assert (sets(third)[0], third.manifest.anchor.version) == ("d", 2)
    assert retirements(third) == [("b", ("anchor",), "aged_out", "q3")]
    assert issue("q3", Q3).manifest == third.manifest


def rejected(reason, **fields):
    return Q1[0].updated(**fields).rejected(Rejection(reason, "Because."))


@pytest.mark.parametrize(
    ("now", "reason"),
    [
        (rejected(Reason.LEAK), "leaked"),
        (rejected(Reason.BEFORE_CUTOFF), "leaked"),
        (rejected(Reason.STATEMENT_LEAK).updated(status=Status.HELD), "leaked"),
        (rejected(Reason.FLAKY), "broken"),
        (rejected(Reason.MAINTAINER), "broken"),
        (rejected(Reason.ENVIRONMENT).with_candidate(Q1[0].candidate), None),
        (rejected(Reason.TOO_LARGE), None),
        (rejected(Reason.OVERLAP, cutoff=CUTOFF + timedelta(days=1)), None),
        (with_part(rejected(Reason.FLAKY), "snapshot", tests=TestCommand(command="other")), None),
        (with_part(rejected(Reason.STATEMENT_LEAK), "candidate", statement="Another."), None),
        (Q1[0].updated(status=Status.ERROR, reason="The engine went away."), None),
    ],
)
def test_only_a_verdict_on_what_was_published_retires_it(issue, now, reason):
    issue("q1", Q1)
    second = issue("q2", [now, *Q1[1:]])
    assert [task.reason for task in second.manifest.retired] == ([reason] if reason else [])
    assert ("a" in second.by_id) == (reason is None)


def test_the_grader_has_a_version_of_its_own(issue, monkeypatch):
    issue("v1", Q1)
    monkeypatch.setattr(publisher, "installed_grader", lambda: "e" * 64)
    second = issue("v2", Q1).manifest
    assert (second.pool.version, second.grader.version) == (1, 2)


def test_timings_and_the_name_of_an_image_do_not_change_the_digest(tmp_path):
    def digest(place, seconds, **fields):
        runs = tuple(run.model_copy(update={"seconds": seconds}) for run in Q1[0].validation.runs)
        task = with_part(Q1[0], "validation", runs=runs, **fields).updated(image=f"freshbench/{place}:1")
        return publish([task], "v1", tmp_path / place).digest

    assert digest("one", 1.5) == digest("other", 2.0) != digest("third", 1.5, dropped={"test": "flaky"})


def test_an_earlier_release_can_be_published_again(issue):
    first = issue("q1", Q1, frontier_months=2)
    issue("q2", Q2)
    assert issue("q1", Q1).manifest == first.manifest


@pytest.mark.parametrize("name", ["manifest.json", "evidence/a.json"])
def test_nothing_follows_a_half_copied_release(issue, name):
    path = issue("q1", Q1).path
    (path / name).unlink()
    with pytest.raises(InputError, match="not an intact release"):
        issue("q2", Q2)
    assert list(path.parent.iterdir()) == [path]


def test_a_date_that_is_found_later_holds_though_the_record_is_frozen(issue):
    first = issue("q1", Q1)
    redated = with_part(Q1[2], "change", first_public_at=CUTOFF + timedelta(days=3))
    copied = with_part(Q1[1], "screening", verdict="exact").updated(cutoff=period_end("2026-01"))
    second = issue("q2", [redated, copied.rejected(Rejection(Reason.OVERLAP, ""))])
    third = issue("q3", Q2[3:])
    assert (second.manifest.anchor, sets(second)[1]) == (first.manifest.anchor, "")
    assert slice_release(third, SliceFilters(after=period_end("2026-01"))).tasks == ("d", "e")
    assert [(task.id, task.parts) for task in diff_releases(first, second).changed] == [
        ("b", ("date",)),
        ("c", ("date",)),
    ]
    with pytest.raises(InputError, match="now known to be older"):
        slice_release(first, SliceFilters(after=period_end("2026-01"))).tasks_in(third)


def test_a_task_that_proves_older_than_its_own_cutoff_is_leaked_under_any_later_one(issue):
    issue("q1", Q1)
    older = with_part(
        rejected(Reason.BEFORE_CUTOFF, cutoff=CUTOFF + timedelta(days=1)),
        "change",
        first_public_at=CUTOFF.replace(2025),
    )
    assert retirements(issue("q2", [older])) == [("a", ("anchor", "frontier"), "leaked", "q2")]


def test_a_holdout_outlives_its_release_and_takes_only_unseen_tasks_of_a_set(issue, tmp_path):
    first = issue("q1", Q2, anchor_size=0, frontier_months=2, holdout_share=0.5)
    assert (len(first.tasks), len(first.manifest.holdout), list(first.manifest.left_out)) == (1, 1, ["a", "b", "c"])
    later = [*Q2, Q3[-1].updated(repo="acme/other")]
    issue("q2", later, holdout_share=0)
    shutil.rmtree(first.path)
    elsewhere = [task.updated(id=task.id.upper()) for task in later[3:]]
    third = issue("q3", elsewhere, frontier_months=12, holdout_share=0.9)
    assert (list(third.by_id), third.manifest.holdout) == ([first.tasks[0].id.upper(), "f"], ())


def test_a_build_that_lacks_a_date_makes_no_task_fresher(issue):
    issue("q1", Q1, anchor_size=0)
    second = issue("q2", [*Q1[1:], dated("a", "2026-03-20")])
    assert slice_release(second, SliceFilters(after=period_end("2026-02"))).tasks == ("c",)


@pytest.mark.parametrize("first", ["a", "series"])
def test_a_retired_change_does_not_return_in_another_kind_of_task_when_its_release_is_gone(issue, first):
    a, b, c = Q1
    commits = (a.change.fix_commit, b.change.fix_commit)
    series = with_part(b, "change", commits=commits, combines=commits).updated(id="series")
    released, later = (a, series) if first == "a" else (series, a)
    gone = issue("q1", [released, c]).path
    issue("q2", [released, c], retirements=[PendingRetirement(id=first, reason="leaked", detail="It is public.")])
    shutil.rmtree(gone)
    assert list(issue("q3", [later, c]).by_id) == ["c"]
