from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from freshbench.model.tracker import IssueRef, PullCommit
from support.github import Reply

A, B, C = "a" * 40, "b" * 40, "c" * 40


def day(month, number):
    return datetime(2026, month, number, tzinfo=UTC)


def numbers(result):
    return [int(pull.ref.key) for pull in result.pull_requests]


def test_a_pull_request_comes_with_its_commits_labels_and_issues(hub, remote, user):
    issue = remote.issue(1, "It crashes", "Call it twice.", at="2026-01-02", labels=["bug"])
    elsewhere = hub.repo("Acme/Plans").issue(1, "Be quick", at="2025-03-01")
    subject = "Keep the cache " + "very " * 20 + "warm"
    commits = [(A, f"{subject}\n\nBecause.", "2026-01-02T23:00-01:00", "2026-01-04")]
    merge = {"at": "2026-01-04", "merged": "2026-01-05", "merge_commit": B}
    remote.pull(2, "Fix", "Why.", **merge, commits=commits, closes=[issue, elsewhere], labels=["ready"])
    result = user.fetch()
    assert (result.state, result.problem, result.licence, result.missing) == ("complete", "", "MIT", ())
    assert (result.source, result.names, result.fetched_at) == ("GitHub", ("acme/project",), user.clock.now())
    (pull,) = result.pull_requests
    assert (pull.ref, pull.created_at, pull.merged_at, pull.merge_commit) == (
        IssueRef(key="2"),
        day(1, 4),
        day(1, 5),
        B,
    )
    assert (pull.as_of(day(1, 5)), pull.labels) == (("Fix", "Why."), ("ready",))
    assert pull.commits == (PullCommit(oid=A, subject=subject, authored_at=day(1, 3), committed_at=day(1, 4)),)
    assert pull.closes == (IssueRef(key="1"), IssueRef(repo="acme/plans", key="1"))
    assert [(post.as_of(day(1, 5))[0], post.created_at.year, post.labels, post.fixed_by) for post in result.issues] == [
        ("It crashes", 2026, ("bug",), ("#2",)),
        ("Be quick", 2025, (), ("#2",)),
    ]
    assert user.told == []


def test_more_than_a_thousand(hub, user, fill):
    fill(1001)
    result = user.fetch()
    assert (result.state, numbers(result)) == ("complete", list(range(1, 1002)))
    assert len(hub.requests) == 11 + 1 + 41


def test_the_date_of_merging_decides_and_older_pages_are_left_alone(hub, remote, user, short_pages):
    for number in range(1, 21):
        remote.pull(number, merged="2025-06-01")
    remote.pull(21, merged="2025-12-31T23:59:59").touch("2026-03-01")
    remote.pull(22, at="2024-01-01", merged="2026-01-01T00:00:00")
    remote.pull(23, at="2026-02-01", merged=None)
    assert numbers(user.fetch()) == [22]
    assert [request.name for request in hub.requests] == ["Merged", "Posts"]


def test_a_repository_without_pull_requests_is_complete(remote, user):
    remote.fields["licenseInfo"] = {"spdxId": "NOASSERTION"}
    result = user.fetch()
    assert (result.state, result.pull_requests, result.licence) == ("complete", (), None)


@pytest.mark.parametrize("jumping", [1, 6])
@pytest.mark.parametrize("turn", range(1, 7))
def test_one_that_is_updated_while_we_page_is_not_lost(hub, user, fill, short_pages, turn, jumping):
    pulls = fill(14)

    def update(_):
        for pull in pulls[:jumping] if len(hub.requests) == turn + 1 else ():
            pull.touch("2026-06-01")

    hub.intercept = update
    result = user.fetch()
    assert (result.state, numbers(result)) == ("complete", list(range(1, 15)))


def test_one_that_jumps_again_while_we_catch_up_is_not_lost(hub, remote, user, fill, short_pages):
    remote.pull(99, merged="2025-01-01")
    pulls, turns = fill(14), count(1)

    def update(request):
        turn = next(turns) if request.name == "Merged" else 0
        for pull in {2: pulls[:6], 5: pulls[:1]}.get(turn, ()):
            pull.touch(day(6, turn))

    hub.intercept = update
    assert numbers(user.fetch()) == list(range(1, 15))


def test_pages_that_all_share_one_date_end(user, fill, short_pages):
    for pull in fill(10):
        pull.touch("2026-06-01")
    result = user.fetch()
    assert (result.state, len(result.pull_requests)) == ("complete", 10)


def test_a_list_that_never_settles_is_partial(hub, user, fill, short_pages):
    pulls = fill(10)

    def update(request):
        for pull in pulls if request.variables.get("after") else ():
            pull.touch(day(6, 1) + timedelta(minutes=len(hub.requests)))

    hub.intercept = update
    result = user.fetch()
    assert (result.state, "faster than" in result.problem) == ("partial", True)


@pytest.mark.parametrize("cursor", ["same", "none", "ever new"])
def test_a_cursor_that_does_not_advance_ends_as_partial(hub, user, fill, short_pages, cursor):
    fill(10)

    def stuck(request):
        request.variables["after"] = None
        reply = hub.answer(request)
        if request.name == "Merged":
            given = {"same": "x", "none": None, "ever new": str(len(hub.requests))}[cursor]
            reply.body["data"]["repository"]["pullRequests"]["pageInfo"]["endCursor"] = given
        return reply

    hub.intercept = stuck
    result = user.fetch()
    assert (result.state, numbers(result)) == ("partial", [7, 8, 9, 10])
    assert "does not advance" in result.problem
    assert len(hub.requests) == {"same": 3, "none": 2, "ever new": 5}[cursor]


def test_a_list_over_the_limit_ends_as_partial(user, fill, short_pages, monkeypatch):
    monkeypatch.setattr("freshbench.mine.issues.github.merged_pulls.MOST_PULLS", 8)
    fill(10)
    result = user.fetch()
    assert (result.state, len(result.pull_requests), "limit of 8" in result.problem) == ("partial", 8, True)


@pytest.mark.parametrize(("kept", "state"), [(0, "not read"), (2, "partial")])
def test_a_list_that_ends_before_its_own_count_is_not_complete(hub, user, fill, kept, state):
    fill(5)

    def cap(request):
        body = hub.answer(request).body
        if request.name == "Merged":
            del body["data"]["repository"]["pullRequests"]["nodes"][kept:]
        return Reply(body=body)

    hub.intercept = cap
    result = user.fetch()
    assert (result.state, len(result.pull_requests)) == (state, kept)
    assert f"counts 5 merged pull requests, but listed only {kept}" in result.problem


def test_a_pull_request_that_is_withheld_makes_it_partial(user, fill):
    fill(3)[1].forbid()
    result = user.fetch()
    assert (result.state, numbers(result), "withheld" in result.problem) == ("partial", [1, 3], True)


def test_every_inner_list_is_read_to_its_end(remote, user):
    issues = [remote.issue(n, "Title 0", "Text 0", labels=map(str, range(130 * (n == 1)))) for n in range(1, 13)]
    for n in range(1, 126):
        at = day(1, 2) + timedelta(minutes=n)
        issues[0].edit(at, f"Text {n}").rename(at, f"Title {n}").close(at, by=f"{n:040}")
    commits = [(f"{n:040}", "Work", "2026-01-03") for n in range(250)]
    remote.pull(20, merged="2026-02-01", commits=commits, closes=issues).rename("2026-02-02", "Later")
    result = user.fetch()
    (pull,), issue = result.pull_requests, result.issues[0]
    assert (result.state, result.missing, len(pull.closes), len(pull.commits)) == ("complete", (), 12, 250)
    assert [revision.text for revision in issue.bodies] == [f"Text {n}" for n in range(126)]
    assert [revision.text for revision in issue.titles] == [f"Title {n}" for n in range(126)]
    assert (len(issue.labels), len(issue.fixed_by), pull.as_of(day(2, 1))[0]) == (130, 126, "A fix")


def test_commits_that_github_does_not_list_are_reported(remote, user):
    remote.pull(1, merged="2026-02-01", commits=[(f"{n:040}", "Work", "2026-01-03") for n in range(260)])
    result = user.fetch()
    assert (result.state, len(result.pull_requests[0].commits)) == ("complete", 250)
    assert [(str(each.ref), "10 of them" in each.why) for each in result.missing] == [("#1", True)]


@pytest.mark.parametrize("form", ["null node", "null list", "count alone"])
def test_a_closing_issue_that_the_token_may_not_read_does_not_vanish(remote, user, form):
    secret = remote.issue(1)
    pull = remote.pull(3, merged="2026-02-01", closes=[secret])
    secret.forbid()
    if form != "null node":
        counted = {"totalCount": 1, "nodes": [], "pageInfo": {"hasNextPage": False}}
        pull.fields["closingIssuesReferences"] = secret.refusal if form == "null list" else counted
    result = user.fetch()
    (missing,) = result.missing
    assert (result.pull_requests[0].closes, missing.for_good, result.state) == ((missing.ref,), True, "complete")
    assert "#3 closes, and that the token may not read" in missing.why
    assert user.look_up(missing.ref).missing == (missing,)


def test_only_fixes_in_this_repository_are_named(hub, remote, user):
    other = hub.repo("acme/other")
    issue = remote.issue(1).close("2026-01-03").close("2026-01-04", by=C)
    other.pull(7, merged="2026-01-05", closes=[issue])
    other.issue(1).close("2026-01-04", by=A)
    found = user.look_up(IssueRef(key="1"), IssueRef(repo="acme/other", key="1"))
    assert [post.fixed_by for post in found.issues] == [(C,), ()]


def test_a_renamed_repository_goes_by_both_names(remote, user):
    remote.pull(2, merged="2026-02-01", closes=[remote.issue(1)])
    remote.rename("NewCo/Tool")
    result = user.fetch()
    assert (result.state, result.names) == ("complete", ("acme/project", "newco/tool"))
    assert (result.pull_requests[0].closes, result.issues[0].fixed_by) == ((IssueRef(key="1"),), ("#2",))
    assert user.told == ["acme/project is now called newco/tool on GitHub. Both names are recognised."]
    assert len(user.look_up(IssueRef(repo="newco/tool", key="1"), IssueRef(repo="acme/project", key="1")).issues) == 2


def test_a_fork_points_upstream(hub, user):
    hub.repo("me/project", fork_of="acme/project")
    user.fetch(setting="me/project")
    (told,) = user.told
    assert "probably upstream" in told
    assert 'github = "acme/project"' in told


def test_look_up_answers_for_every_ref(hub, remote, user):
    remote.issue(1, "Here")
    remote.pull(2, "Open", at="2026-01-03", merged=None)
    remote.issue(3).delete()
    remote.issue(4).forbid()
    hub.repo("acme/other").issue(1, "There")
    hub.repo("acme/private").issue(1).repo.hide()
    odd = [IssueRef(key=key) for key in ("PROJ-1", "0", "9" * 10, "9" * 5000, "\u0663")] + [
        IssueRef(repo='a/b") {', key="1")
    ]
    elsewhere = [IssueRef(repo=f"acme/{name}", key="1") for name in ("other", "private", "unknown")]
    found = user.look_up(*(IssueRef(key=key) for key in "1234"), *elsewhere, *odd)
    assert [(str(post.ref), post.kind, post.titles[0].text) for post in found.issues] == [
        ("#1", "issue", "Here"),
        ("#2", "pull request", "Open"),
        ("acme/other#1", "issue", "There"),
    ]
    assert (found.state, found.licence, all(each.for_good for each in found.missing)) == ("complete", "MIT", True)
    assert ["deleted" in found.missing[0].why, "not accessible" in found.missing[1].why] == [True, True]
    (request,) = hub.requests
    assert "acme" not in request.query


def test_look_up_is_batched_and_asks_once_in_a_build(hub, remote, user):
    refs = [IssueRef(key=str(remote.issue(n).number)) for n in range(1, 61)]
    tracker = user.source()
    assert (tracker.look_up([]).state, hub.requests) == ("complete", [])
    assert [post.ref for post in tracker.look_up(refs).issues] == refs
    assert len(tracker.look_up(refs[:5]).issues) == 5
    assert len(hub.requests) == 3
