import gzip
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.host.retry_after import asked_wait
from freshbench.mine.issues.github import client
from freshbench.model.errors import InputError
from freshbench.model.tracker import IssueRef
from support.github import Refused, Reply
from support.socks import PROXY_VARIABLES, socks_proxy

NOW = 1782864000
FOREVER = 10**6
SPENT = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": NOW + 599}
LEFT = {"x-ratelimit-remaining": 4000, "x-ratelimit-reset": NOW + 599}
PRIMARY = {"errors": [{"type": "RATE_LIMITED", "message": "Slow down"}]}
SECONDARY = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."
LIMITS = {
    "200 RATE_LIMITED": (Reply(200, PRIMARY, SPENT), 600),
    "200 RATE_LIMIT": (Reply(200, {"errors": [{"type": "RATE_LIMIT"}]}, SPENT), 600),
    "200 without headers": (Reply(200, {"data": None, **PRIMARY}), 60),
    "200 secondary": (Reply(200, {"errors": [{"message": SECONDARY}]}, LEFT), 60),
    "200 secondary as a message": (Reply(200, {"message": SECONDARY}), 60),
    "403 retry-after": (Reply(403, {"message": "Wait"}, {"retry-after": 30, **LEFT}), 30),
    "429 retry-after": (Reply(429, "", {"retry-after": 7}), 7),
    "429 retry-after as a date": (Reply(429, "", {"retry-after": "Wed, 01 Jul 2026 00:01:30 GMT"}), 90),
    "429 bare": (Reply(429, "<html>Whoa there</html>", {"retry-after": "nan"}), 60),
    "403 spent": (Reply(403, {"message": "No"}, SPENT), 600),
    "403 spent, by a clock ahead of ours": (Reply(403, {}, {**SPENT, "date": "Wed, 01 Jul 2026 00:05:00 GMT"}), 300),
    "403 spent, reset in the past": (Reply(403, {}, {**SPENT, "x-ratelimit-reset": NOW - 50}), 1),
    "403 secondary": (Reply(403, {"message": SECONDARY}, LEFT), 60),
}
HEAD = {"nameWithOwner": "acme/project", "isFork": False, "parent": None, "licenseInfo": None}
BROKEN = {
    "web page": Reply(200, "<!DOCTYPE html><title>Sign in</title>"),
    "error page": Reply(500, "<html>Unicorn!</html>"),
    "a proxy's refusal": Reply(403, "<html>Blocked</html>"),
    "gateway": Reply(502, {"data": None, "errors": [{"message": "Something went wrong"}]}),
    "cut short": Reply(200, {"data": {"repository": HEAD}}, cut_short=True),
    "half a document": Reply(200, '{"data": {"repos'),
    "nothing": Reply(200, ""),
    "not UTF-8": Reply(200, b"\xff\xfe\xfd"),
    "not gzip": Reply(200, "{}", {"Content-Encoding": "gzip"}),
    "deep": Reply(200, "[" * 100_000),
    "a list": Reply(200, []),
    "no data": Reply(200, {}),
    "empty data": Reply(200, {"data": {}}),
    "null without a reason": Reply(200, {"data": {"repository": None}}),
    "no list": Reply(200, {"data": {"repository": HEAD}}),
    "no nodes": Reply(200, {"data": {"repository": {**HEAD, "pullRequests": {"totalCount": 0}}}}),
    "errors of another shape": Reply(200, {"errors": "no"}),
    "a passing fault": Reply(200, {"data": {"repository": None}, "errors": [{"path": ["repository"]}]}),
}


@pytest.mark.parametrize(("reply", "seconds"), LIMITS.values(), ids=LIMITS)
def test_a_rate_limit_is_waited_out(hub, user, fill, reply, seconds):
    fill(2)
    hub.fail(reply, after=1)
    result = user.fetch()
    assert (result.state, len(result.pull_requests), user.clock.slept) == ("complete", 2, [seconds])
    words = {1: "1 second", 300: "5 minutes", 600: "10 minutes"}.get(seconds, f"{seconds} seconds")
    assert user.told == [f"GitHub's rate limit is reached. Waiting {words}."]


def test_the_last_point_is_used_and_the_next_request_waits(hub, user, fill):
    fill(1)
    hub.intercept = lambda request: Reply(200, hub.answer(request).body, SPENT if request.name == "Merged" else {})
    assert (user.fetch().state, user.clock.slept, len(hub.requests)) == ("complete", [600], 2)


def test_a_server_that_is_down_for_a_stated_time_gets_it(hub, user):
    hub.fail(Reply(503, "", {"retry-after": 45}))
    assert (user.fetch().state, user.clock.slept[0]) == ("complete", 45)


def test_a_name_is_not_taken_for_a_rate_limit(user):
    assert user.look_up(IssueRef(repo="acme/rate-limiter", key="1")).missing[0].for_good
    assert user.clock.slept == []


def test_a_limit_that_never_lifts_ends(hub, user):
    hub.fail(Reply(403, {"message": SECONDARY}), times=FOREVER)
    result = user.fetch()
    assert (result.state, user.clock.slept) == ("not read", [60, 120, 240, 480, 960])
    assert "rate limit" in result.problem


def test_waiting_is_bounded_in_all(hub, user, fill, short_pages):
    fill(20)
    hub.intercept = lambda _: Reply(429, "", {"retry-after": 3000}) if len(hub.requests) % 2 == 0 else None
    result = user.fetch()
    assert (result.state, user.clock.slept) == ("partial", [3000, 3000])
    assert "50 minutes more would pass the 2 hours" in result.problem


@given(st.dictionaries(st.sampled_from(["retry-after", "date", "x-ratelimit-reset"]), st.text() | st.floats().map(str)))
def test_any_headers_give_a_wait_or_none(headers):
    wait = asked_wait({"x-ratelimit-remaining": "0", **headers}, datetime.now(UTC))
    assert wait is None or 0 <= wait < 10**13


@pytest.mark.parametrize("status", [500, 502, 503, 504])
def test_a_page_that_is_too_much_shrinks(hub, user, fill, status):
    fill(30)
    hub.intercept = lambda request: (
        Reply(status) if request.variables.get("size", 0) > 25 or "number6" in request.variables else None
    )
    result = user.fetch()
    assert (result.state, len(result.pull_requests)) == ("complete", 30)
    assert [request.variables["size"] for request in hub.requests[:3]] == [100, 50, 25]


def test_a_page_grows_back(hub, user, fill, short_pages):
    fill(30)
    hub.fail(Reply(502))
    user.fetch()
    assert [each.variables["size"] for each in hub.requests if each.name == "Merged"][:7] == [4, 2, 2, 2, 2, 2, 4]


@pytest.mark.parametrize("reply", BROKEN.values(), ids=BROKEN)
def test_a_broken_reply_is_retried_and_never_reads_as_empty(hub, user, fill, short_pages, reply):
    fill(6)
    hub.fail(reply, times=FOREVER)
    result = user.fetch()
    assert (result.state, result.pull_requests, result.fetched_at) == ("not read", (), None)
    assert result.failed
    assert 5 <= len(hub.requests) <= 7
    (missing,) = user.look_up(IssueRef(key="1")).missing
    assert not missing.for_good
    hub.recover()
    hub.fail(reply, after=2, times=FOREVER)
    result = user.fetch()
    assert (result.state, len(result.pull_requests)) == ("partial", 4)
    hub.recover()
    hub.fail(reply, times=2)
    result = user.fetch()
    assert (result.state, len(result.pull_requests)) == ("complete", 6)


@pytest.mark.parametrize("packed", [False, True])
def test_an_oversized_reply_is_refused(hub, user, monkeypatch, packed):
    monkeypatch.setattr(client, "REPLY_MB", 1)
    body = b" " * 2**21
    hub.fail(Reply(200, gzip.compress(body), {"Content-Encoding": "gzip"}) if packed else Reply(200, body), times=99)
    assert "over 1 MB" in user.fetch().problem


def test_a_reply_that_takes_too_long_is_dropped(hub, user):
    hub.intercept = lambda _: user.clock.sleep(121) if len(hub.requests) == 1 else None
    assert (user.fetch().state, "took over 2 minutes" in user.told[0]) == ("complete", True)


def test_a_server_that_goes_away_midway_is_retried_and_then_left_alone(hub, user, fill, short_pages):
    fill(6)
    hub.intercept = lambda _: hub.stop() if len(hub.requests) == 2 else None
    tracker = user.source()
    result = tracker.fetch(user.clock.now().replace(month=1))
    assert (result.state, len(result.pull_requests), "not be reached" in result.problem) == ("partial", 4, True)
    assert tracker.look_up([IssueRef(key="1"), IssueRef(key="6")]).state == "partial"
    assert user.clock.slept == [1, 2, 4, 8]


@pytest.mark.parametrize("fault", [{"labels": Refused("INTERNAL", "Oops")}, {"createdAt": "yesterday"}])
def test_one_post_that_always_fails_does_not_stop_the_others(user, fill, short_pages, fault):
    fill(6)[3].fields.update(fault)
    result = user.fetch()
    assert (result.state, [pull.ref.key for pull in result.pull_requests]) == ("partial", list("12356"))
    assert [(str(each.ref), each.for_good) for each in result.missing] == [("#4", False)]
    assert result.problem.startswith("#4 could not be read.")


def test_a_fault_in_every_post_ends_soon(hub, user, fill):
    for pull in fill(30):
        pull.fields["labels"] = Refused("INTERNAL", "Oops")
    assert (user.fetch().state, len(hub.requests)) == ("not read", 1 + 4 + 3 * 5)


def test_a_passing_fault_is_not_taken_for_a_private_issue(hub, remote, user):
    issue = remote.issue(1)
    remote.pull(2, merged="2026-02-01", closes=[issue])
    hub.intercept = lambda _: setattr(issue, "refusal", Refused(None, "Oops") if len(hub.requests) in (1, 3) else None)
    result = user.fetch()
    assert (result.state, len(result.issues), result.missing) == ("complete", 1, ())


def test_half_a_history_is_not_kept(hub, remote, user):
    issue = remote.issue(1)
    for hour in range(24):
        issue.edit(f"2026-01-03T{hour:02}:00", f"Text {hour}")
    hub.intercept = lambda request: Reply(body={"data": {"node": None}}) if request.name == "More" else None
    found = user.look_up(IssueRef(key="1"))
    assert (found.state, found.issues, found.missing[0].for_good) == ("not read", (), False)


SSO = "Resource protected by organization SAML enforcement."
REFUSALS = {
    "wrong token": (Reply(401, {"message": "Bad credentials"}), "does not accept the token from GITHUB_TOKEN"),
    "403": (Reply(403, {"message": SSO}, LEFT), "SAML"),
    "scopes": (Reply(200, {"errors": [{"type": "INSUFFICIENT_SCOPES", "message": "Needs repo"}]}), "Needs repo"),
    "no API": (Reply(404, {"message": "Not Found"}), "no GraphQL API"),
}


@pytest.mark.parametrize(("reply", "words"), REFUSALS.values(), ids=REFUSALS)
def test_a_lasting_refusal_is_the_users_to_mend(hub, user, reply, words):
    hub.fail(reply)
    with pytest.raises(InputError, match=words) as caught:
        user.fetch()
    assert ("`github = false`" in caught.value.remedy, len(hub.requests), user.clock.slept) == (True, 1, [])


@pytest.mark.parametrize(("kind", "words"), [("NOT_FOUND", "has no repository acme/project"), ("FORBIDDEN", "SAML")])
def test_a_repository_that_cannot_be_read_is_the_users_to_mend(remote, user, kind, words):
    remote.refusal = Refused(kind, SSO)
    for call in (user.fetch, lambda: user.look_up(IssueRef(key="1"))):
        with pytest.raises(InputError, match=f"(?s){words}.*`github = false`"):
            call()


def test_a_servers_words_are_short_and_plain(hub, user):
    hub.fail(Reply(500, {"message": "\x1b[31mRed\r\n" + "x" * 5000}), times=FOREVER)
    problem = user.fetch().problem
    assert ("Red" in problem, problem.isprintable(), len(problem) < 500) == (True, True, True)


@pytest.mark.parametrize(
    ("scheme", "greeting", "words"),
    [
        ("socks5", b"\5\0", "Connection refused"),
        ("socks5", b"HTTP/1.1 400 Bad Request\r\n\r\n", "the proxy does not speak SOCKS5"),
        ("socks", b"\5\0", "Write a SOCKS proxy as socks5://"),
    ],
    ids=["refusing", "of another protocol", "unknown scheme"],
)
def test_a_socks_proxy_that_fails_is_named(user, monkeypatch, scheme, greeting, words):
    for name in (*PROXY_VARIABLES, "FRESHBENCH_NO_REMOTE"):
        monkeypatch.delenv(name, raising=False)
    with socks_proxy(greeting=greeting) as (address, _):
        monkeypatch.setenv("all_proxy", f"{scheme}://{address}")
        result = user.fetch(url="https://forge.invalid")
    assert result.state == "not read"
    assert words in result.problem
