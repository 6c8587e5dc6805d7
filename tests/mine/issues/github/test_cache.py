import json
from datetime import timedelta

import pytest

from freshbench.model.errors import InputError
from freshbench.model.tracker import IssueRef
from support.github import FakeGitHub, Refused, Reply

OUTAGE = Reply(500)


def asked(hub):
    """The numbers whose texts were asked for since the last call."""
    found = [value for each in hub.requests for name, value in each.variables.items() if name.startswith("number")]
    hub.requests.clear()
    return sorted(found)


def same(one, other):
    return one.model_copy(update={"problem": ""}) == other.model_copy(update={"problem": ""})


@pytest.fixture(params=["no token", "no network", "no remote"])
def cut_off(request, hub, monkeypatch):
    """Returns words of the problem that follows."""

    def cut():
        if request.param == "no token":
            monkeypatch.delenv("GITHUB_TOKEN")
        elif request.param == "no network":
            hub.stop()
        else:
            monkeypatch.setattr("freshbench.mine.issues.github.source.may_contact", lambda host: False)
        return {"no token": "Set GITHUB_TOKEN", "no network": "Check the network"}.get(request.param, "NO_REMOTE")

    return cut


def test_a_build_repeats_offline(hub, remote, user, cut_off):
    remote.pull(2, merged="2026-02-01", closes=[remote.issue(1).edit("2026-03-01", "Later")])
    remote.rename("acme/tool")
    refs = [IssueRef(key=str(remote.issue(3).number)), IssueRef(key="4"), IssueRef(repo="acme/tool", key="1")]
    result, found = user.fetch(), user.look_up(*refs)
    words = cut_off()
    user.clock.time += timedelta(days=30)
    assert same(user.fetch(), result)
    assert same(user.look_up(*refs), found)
    assert words in user.fetch().problem
    assert "saved on 2026-07-01" in user.fetch().problem
    assert user.look_up(*refs, IssueRef(key="5")).state == "partial"
    assert user.clock.slept == []


def test_offline_with_nothing_saved_is_not_read_at_once(user, cut_off):
    words = cut_off()
    for result in (user.fetch(), user.look_up(IssueRef(key="1"))):
        assert (result.state, result.fetched_at, words in result.problem) == ("not read", None, True)
    assert (user.clock.slept, user.told) == ([], [])


def test_what_is_saved_serves_a_later_start_but_not_an_earlier_one(hub, remote, user):
    for month in (1, 2, 3):
        remote.pull(month, merged=f"2026-0{month}-15")
    user.fetch("2026-02-01")
    hub.stop()
    later, earlier = user.fetch("2026-03-01"), user.fetch("2026-01-01")
    assert (later.state, len(later.pull_requests)) == ("complete", 1)
    assert (earlier.state, len(earlier.pull_requests)) == ("partial", 2)
    assert "reach back only to 2026-02-01" in earlier.problem


@pytest.mark.parametrize(("start", "state"), [("2026-06-01", "complete"), ("2026-08-01", "partial")])
def test_a_later_start_adds_to_what_is_saved_unless_it_leaves_a_gap(hub, remote, user, start, state):
    remote.pull(1, merged="2026-02-01")
    user.fetch()
    user.clock.time += timedelta(days=90)
    remote.pull(2, merged="2026-09-01")
    user.fetch(start)
    hub.stop()
    result = user.fetch()
    assert (result.state, len(result.pull_requests)) == (state, 2)


def test_a_later_run_asks_only_for_what_changed(hub, remote, user, fill):
    pulls, issue = fill(5), remote.issue(10)
    pulls[0].closes.append(issue)
    first = user.fetch()
    assert asked(hub) == [1, 2, 3, 4, 5, 10]
    assert (user.fetch(), asked(hub)) == (first, [])
    issue.edit("2026-06-01", "Edited")
    pulls[1].rename("2026-06-01", "Renamed")
    pulls[2].closes.append(remote.issue(11, at="2020-01-01"))
    remote.pull(6, merged="2026-06-02")
    result = user.fetch()
    assert asked(hub) == [2, 6, 10, 11]
    assert result == user.fetch(folder=user.folder / "anew")


def test_a_link_that_was_undone_goes_but_a_deleted_issue_is_reported(remote, user):
    undone, deleted = remote.issue(1), remote.issue(2)
    pull = remote.pull(3, merged="2026-02-01", closes=[undone, deleted])
    user.fetch()
    pull.closes.remove(undone)
    deleted.delete()
    for result in (user.fetch(), user.fetch()):
        assert (result.state, result.pull_requests[0].closes, result.issues) == (
            "complete",
            (IssueRef(key="2"),),
            (),
        )
        assert [(each.for_good, "deleted" in each.why) for each in result.missing] == [(True, True)]
        assert result.missing[0].created_at.isoformat() == "2026-01-02T00:00:00+00:00"


def test_a_part_that_was_refused_is_asked_for_again(remote, user):
    pull = remote.pull(1, merged="2026-02-01", labels=["bug"])
    labels, pull.fields["labels"] = pull.fields["labels"], Refused("FORBIDDEN", "No")
    assert user.fetch().pull_requests[0].labels == ()
    pull.fields["labels"] = labels
    assert user.fetch().pull_requests[0].labels == ("bug",)


def test_a_pull_request_that_was_saved_while_open_does_not_stand_for_the_merged_one(remote, user):
    remote.pull(1, at="2026-01-05", merged=None)
    user.look_up(IssueRef(key="1"))
    remote.pull(1, at="2026-01-05", merged="2026-02-01").fields["labels"] = Refused("INTERNAL", "Oops")
    result = user.fetch()
    assert (result.state, result.pull_requests) == ("partial", ())


def test_an_interrupted_harvest_resumes(hub, user, fill, short_pages, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    fill(10)
    hub.fail(OUTAGE, after=3)
    monkeypatch.setattr("freshbench.mine.issues.github.client.sleep", interrupt)
    with pytest.raises(KeyboardInterrupt):
        user.fetch()
    hub.recover()
    asked(hub)
    result = user.fetch()
    assert (result.state, len(result.pull_requests), asked(hub)) == ("complete", 10, [1, 2, 3, 4, 5, 6])


def test_a_partial_harvest_stays_partial_offline(hub, user, fill, short_pages):
    fill(10)
    hub.fail(OUTAGE, after=3, times=99)
    result = user.fetch()
    hub.stop()
    assert (result.state, len(result.pull_requests), same(user.fetch(), result)) == ("partial", 4, True)
    assert [(each.ref.key, each.for_good) for each in result.missing] == [(key, False) for key in "3456"]


@pytest.mark.parametrize("after", range(4))
def test_a_failed_refresh_leaves_the_saved_result(hub, remote, user, fill, short_pages, after):
    fill(10)
    before = user.fetch()
    user.clock.time += timedelta(days=30)
    remote.pull(11, merged="2026-07-15")
    hub.fail(OUTAGE, after=after, times=99)
    failed = user.fetch()
    assert (same(failed, before), "status 500" in failed.problem) == (True, True)
    hub.recover()
    hub.token = "another"
    with pytest.raises(InputError):
        user.fetch()
    hub.stop()
    assert same(user.fetch(), before)


def test_repositories_and_servers_are_kept_apart(hub, user, fill):
    fill(1)
    user.fetch()
    with FakeGitHub() as other:
        pass
    hub.stop()
    assert [user.fetch(setting="acme/other").state, user.fetch(url=other.url).state] == ["not read"] * 2
    assert user.fetch(setting="Acme/Project").state == "complete"


def test_saved_files_have_a_format_and_damage_is_noticed(hub, user, fill):
    fill(2)
    user.fetch()
    hub.stop()
    assert [json.loads(path.read_text())["format"] for path in user.folder.rglob("*.json")] == [1] * 4
    (path,) = user.folder.rglob("1.json")
    path.write_text(path.read_text()[:40])
    with pytest.raises(InputError, match="is damaged"):
        user.fetch()
    path.unlink()
    result = user.fetch()
    assert (result.state, len(result.pull_requests)) == ("partial", 1)
