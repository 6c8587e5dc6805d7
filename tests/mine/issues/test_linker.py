from datetime import UTC, datetime

import pytest

from freshbench.git.history import read_history
from freshbench.mine.issues.files import IssueFile
from freshbench.mine.issues.linker import ChangeToLink, Linker
from freshbench.model.tracker import FetchResult, IssueRef, Post, PullCommit, PullRequest, Revision, UnreadIssue


def day(number, year=2026):
    return datetime(year, 1, number, tzinfo=UTC)


def post(key, at=None, body="", title="Title", kind=Post, repo="", **more):
    at = at or day(1, 2024)
    texts = {"titles": (Revision(at=at, text=title),), "bodies": (Revision(at=at, text=body),)}
    return kind(ref=IssueRef(repo=repo, key=str(key)), created_at=at, **texts, **more)


def pull(key, merge_commit=None, at=None, closes=(), merged_at=None, **more):
    fields = {"merged_at": merged_at or day(2), "closes": [IssueRef(key=str(number)) for number in closes]}
    return post(key, at or day(1), kind=PullRequest, merge_commit=merge_commit, **fields, **more)


def copy(commit, **changes):
    fields = {"subject": commit.subject, "authored_at": commit.author.at, "committed_at": commit.author.at}
    return PullCommit(**{"oid": commit.oid[::-1], **fields, **changes})


class Forge:
    """Harvests merged pull requests and what they close, and has the rest for the asking."""

    def __init__(self, *posts, answers=True, **harvest):
        self.posts = {post.ref: post for post in posts}
        self.answers, self.asked = answers, []
        self.fields = {"source": "Forge", "state": "complete", "fetched_at": day(31), **harvest}

    def fetch(self, since):
        pulls = [post for post in self.posts.values() if isinstance(post, PullRequest) and post.merged_at >= since]
        issues = [self.posts[ref] for found in pulls for ref in found.closes if ref in self.posts]
        return FetchResult(**self.fields, pull_requests=pulls, issues=issues)

    def look_up(self, refs):
        self.asked.append(sorted(map(str, refs)))
        posts = self.posts if self.answers else {}
        missing = [UnreadIssue(ref=ref, why="was deleted", for_good=self.answers) for ref in refs if ref not in posts]
        return FetchResult(**self.fields, issues=[posts[ref] for ref in refs if ref in posts], missing=missing)


@pytest.fixture
def commit(project):
    def commit(message, **who_and_when):
        oid = project.commit(message, **who_and_when)
        return read_history(project.repository, oid)[oid]

    return commit


@pytest.fixture
def sheet(tmp_path):
    def sheet(*rows):
        (tmp_path / "issues.csv").write_text("\n".join(["key,created (UTC),fixed by", *rows, ""]))
        return IssueFile(tmp_path / "issues.csv", name="acme/project")

    return sheet


def work(*commits, number=None, branch=(), changelog=None):
    return ChangeToLink(commits, branch, changelog or {}, number, commits[-1].committer.at)


def linker(*trackers):
    return Linker(trackers, name="acme/project", since=day(1))


def link(change, *trackers):
    return linker(*trackers).link([change])[0]


def refs(items):
    return " ".join(str(item.ref) for item in items)


def test_each_way_of_linking_is_recorded_strongest_first(project, commit):
    project.switch("issue-8", "main")
    fix = commit("#5: Stop a hang\n\nCloses #4, see #9")
    project.switch("main")
    oid = project.merge("issue-8", "Merge pull request #20 from dev/issue-8", committer="GitHub")
    merge = read_history(project.repository, oid)[oid]
    own = pull(20, oid, closes=[1], body="Fixes #3 and #1", title="Stop a hang (#10)")
    forge = Forge(own, *(post(n) for n in (1, *range(3, 11))), post(2, fixed_by=("#20",)), pull(21, closes=[2]))
    linked = link(work(fix, merge, number="20", changelog={"news/6.bugfix": "Stop it (#7)"}), forge)
    assert [(link.ref.key, link.found_by) for link in linked.tracking.links] == [
        ("20", f"merge commit {oid[:12]}"),
        ("1", "closing link of pull request #20"),
        ("2", "Forge, which says that #20 fixed it"),
        ("3", "closing keyword in pull request #20"),
        ("4", f"closing keyword in {fix.oid[:12]}"),
        ("5", f"subject of {fix.oid[:12]}"),
        ("10", "title of pull request #20"),
        ("6", "name of news/6.bugfix"),
        ("7", "entry in news/6.bugfix"),
        ("8", "name of the branch issue-8"),
    ]
    assert (linked.pull_request, refs(linked.issues)) == (own, "#1 #2 #3 #4 #5 #10 #6 #7 #8")
    assert (linked.tracking.state, linked.tracking.sources) == ("complete", ("Forge",))


def test_an_issue_dates_the_problem_and_a_pull_request_the_solution(commit):
    squash = commit("Stop a hang (#20)", committer="GitHub")
    draft = copy(squash, subject="Draft", authored_at=day(3, 2025), committed_at=day(4, 2025))
    linked = link(work(squash, number="20"), Forge(pull(20, squash.oid, closes=[12], commits=[draft]), post(12)))
    assert sorted((seen.at, seen.kind, seen.solution, seen.what) for seen in linked.dates) == [
        (day(1, 2024), "issue", False, "creation of issue #12 in Forge"),
        (day(3, 2025), "pull_request", True, f"author date of {draft.oid[:12]} in pull request #20"),
        (day(4, 2025), "pull_request", True, f"committer date of {draft.oid[:12]} in pull request #20"),
        (day(1), "pull_request", True, "creation of pull request #20 in Forge"),
    ]


def test_the_merge_commit_outranks_the_number(commit):
    backport = commit("Stop a hang (#20)")
    first = pull(20, "a" * 40, at=day(1, 2025), closes=[12])
    assert link(work(backport, number="20"), Forge(first, post(12))).pull_request == first
    linked = link(work(backport, number="20"), Forge(first, post(12), pull(21, backport.oid)))
    assert (linked.pull_request.ref.key, linked.issues, refs(linked.tracking.links)) == ("21", [], "#21 #20 #12")


def test_a_closed_pull_request_is_a_date_and_a_cited_one_is_nothing(commit):
    attempt = post(11, day(1, 2025)).model_copy(update={"kind": "pull request"})
    change = work(commit("Stop a hang\n\nCloses #11"), changelog={"NEWS.md": "- Stop it (#15)"})
    linked = link(change, Forge(attempt, pull(15, closes=[3]), post(3)))
    assert (linked.issues, linked.pull_request, refs(linked.tracking.links)) == ([], None, "#11")
    assert [(seen.at, seen.solution) for seen in linked.dates] == [(day(1, 2025), True)]


def test_another_pull_request_gives_its_date_and_those_of_the_shared_commits(commit):
    fix = commit("Stop a hang")
    commits = [copy(fix, subject="Unrelated", authored_at=day(1, 2020)), copy(fix, oid=fix.oid)]
    linked = link(work(fix), Forge(pull(30, "a" * 40, at=day(5, 2025), commits=commits, closes=[3]), post(3)))
    assert {seen.at for seen in linked.dates} == {day(5, 2025), fix.author.at}
    assert (linked.pull_request, linked.issues) == (None, [])


def test_the_number_in_a_subject_may_be_an_issue_s(commit, sheet):
    issues = sheet("12,2025-01-01,")
    assert refs(link(work(commit("Stop a hang (#12)"), number="12"), issues).issues) == "#12"
    for message in ("Stop a hang (!12)", "Stop a hang\n\nSee merge request acme/project!12"):
        assert link(work(commit(message), number="12"), issues).issues == []


def test_a_merge_request_and_an_issue_may_share_a_number(commit):
    request = pull("!12", body="Closes #12")
    linked = link(work(commit("Stop a hang (!12)"), number="12"), Forge(request, post(12)))
    assert (linked.pull_request, refs(linked.issues)) == (request, "#12")


def test_git_alone_lists_the_issues_that_it_could_not_read(commit):
    squash = commit("Stop a hang (#20)\n\nFixes other/lib#3 and PROJ-1", committer="GitHub")
    change = work(squash, number="20", branch=[commit("Fix #12")], changelog={"NEWS.md": "- Stop it (#20, #13)"})
    linked = link(change)
    assert (linked.tracking.state, refs(linked.tracking.unread)) == ("not read", "other/lib#3 #12 #13")
    assert linked.dates == []
    assert refs(link(work(commit("Stop a hang (#12)\n\nFixes #12"), number="12")).tracking.unread) == "#12"
    unreachable = Forge(state="not read")
    assert (link(change, unreachable).tracking, unreachable.asked) == (linked.tracking, [])


@pytest.mark.parametrize(
    ("message", "options", "state", "unread"),
    [
        ("Fix #12", {}, "complete", ""),
        ("Fix #12", {"state": "partial"}, "partial", ""),
        ("Fix #12", {"fetched_at": day(1)}, "partial", ""),
        ("Fix #12", {"answers": False}, "partial", "#12"),
        ("Fix #12 and #13", {}, "partial", "#13"),
    ],
)
def test_tracking_is_complete_only_if_all_was_read(commit, message, options, state, unread):
    tracking = link(work(commit(message)), Forge(post(12), **options)).tracking
    assert (tracking.state, refs(tracking.unread)) == (state, unread)


def test_a_deleted_issue_is_unread(commit):
    fix = commit("Stop a hang")
    tracking = link(work(fix), Forge(pull(20, fix.oid, closes=[12]))).tracking
    assert (tracking.state, tracking.unread) == (
        "partial",
        (UnreadIssue(ref=IssueRef(key="12"), why="was deleted", for_good=True),),
    )


def test_a_file_covers_the_changes_whose_issues_it_has(commit, sheet):
    silent = commit("Stop a hang (#20)", committer="GitHub")
    works = [
        work(silent, number="20"),
        work(commit("PROJ-2 Read UTF-8")),
        work(commit("PROJ-9 Go")),
        work(commit("Fix #7")),
    ]
    found = linker(sheet(f"PROJ-1,2025-01-01,{silent.oid[:8]}", "PROJ-2,2025-01-01,#2")).link(works)
    assert [(linked.tracking.state, refs(linked.issues), refs(linked.tracking.unread)) for linked in found] == [
        *(("complete", "PROJ-1", ""), ("complete", "PROJ-2", "")),
        *(("partial", "", "PROJ-9"), ("partial", "", "#7")),
    ]


def test_a_list_of_pull_requests_does_not_cover_one_that_it_lacks(commit):
    change = work(commit("Stop a hang (#21)", committer="GitHub"), number="21")
    for forge in (Forge(pull(20), fetched_at=None), Forge(answers=False, fetched_at=None), Forge()):
        tracking = link(change, forge).tracking
        assert (tracking.state, tracking.unread) == ("partial", ())


def test_two_trackers_give_both_dates_and_one_text(commit, sheet):
    linked = link(
        work(commit("Fix #12 and #13")), sheet("12,2020-01-01,", "13,2021-01-01,"), Forge(post(12, body="Text"))
    )
    assert sorted(seen.at.year for seen in linked.dates) == [2020, 2021, 2024]
    assert [(issue.ref.key, issue.bodies[0].text) for issue in linked.issues] == [("12", "Text"), ("13", None)]
    assert (linked.tracking.state, linked.tracking.sources) == ("complete", ("issues.csv", "Forge"))


def test_one_look_up_serves_every_change_under_any_name_of_the_repository(commit):
    forge = Forge(pull(20, closes=[1]), post(1), post(2), post(3, repo="other/lib"), names=["new/name"], licence="MIT")
    issue_linker = linker(forge)
    found = issue_linker.link([work(commit("Fix #1, new/name#2")), work(commit("Fix #2, other/lib#3"))])
    assert ([refs(linked.issues) for linked in found], issue_linker.licence) == (["#1 #2", "#2 other/lib#3"], "MIT")
    assert forge.asked == [["#2", "other/lib#3"]]


def test_an_issue_of_a_pull_request_that_was_only_looked_up_is_not_passed_over(commit):
    old = pull(20, merged_at=day(1, 2025), body="Fixes #12")
    linked = link(work(commit("Stop a hang (#20)"), number="20"), Forge(old, post(12)))
    assert (linked.tracking.state, refs(linked.issues)) == ("complete", "#12")


def test_a_second_attempt_is_as_old_as_the_issues_of_the_unmerged_first(commit):
    first = post(19, day(1), "Fixes #12 and #13", kind=lambda **fields: Post(**fields, kind="pull request"))
    linked = link(work(commit("Stop a hang\n\nCloses #19")), Forge(first, post(12)))
    assert (refs(linked.tracking.links), refs(linked.tracking.unread)) == ("#19 #12", "#13")
    assert min(sighting.at for sighting in linked.dates) == day(1, 2024)


def test_a_bare_number_in_another_repository_s_pull_request_is_that_repository_s(commit):
    theirs = pull(19, body="Fixes #12 and acme/project#13", repo="other/lib")
    tracking = link(work(commit("Closes other/lib#19")), Forge(theirs, post(12), post(13))).tracking
    assert (refs(tracking.links), refs(tracking.unread)) == ("other/lib#19 #13", "other/lib#12")


def test_a_complete_file_does_not_make_up_for_a_partial_forge(commit, sheet):
    trackers = sheet("12,2025-01-01,"), Forge(state="partial")
    assert link(work(commit("Fix #12")), *trackers).tracking.state == "partial"


def test_a_rebased_series_is_known_by_its_authors_dates_and_subjects(commit):
    first = commit(
        "Stop a hang that shows when the file is empty and the reader is told to wait", authored="2026-01-01T01:00Z"
    )
    second, other = commit("Add a test", authored="2026-01-01T02:00Z"), commit("Other", authored="2026-01-01T02:00Z")
    later = commit(first.subject, authored="2026-01-01T01:00Z", date="2026-01-20T00:00Z")
    own = pull(20, second.oid, commits=[copy(first, subject=f"{first.subject[:69]}…"), copy(second)])
    issue_linker = linker(Forge(own))
    assert [issue_linker.rebased_from(each) for each in (first, second, other, later)] == ["20", "20", None, None]
    assert issue_linker.link([work(first)])[0].pull_request == own


def test_a_merged_or_squashed_pull_request_was_not_rebased(commit):
    fix, titled = commit("Stop a hang"), commit("Stop a long hang (#20)")
    cases = [
        (fix, pull(20, "a" * 40, commits=[copy(fix, oid=fix.oid)]), None),
        (fix, pull(20, fix.oid, commits=[copy(fix), copy(fix, subject="Add a test")]), None),
        (titled, pull(20, titled.oid, commits=[copy(titled, subject="Stop a long…")]), None),
        (fix, pull(20, fix.oid, commits=[copy(fix, oid=fix.oid)]), "20"),
    ]
    assert [linker(Forge(own)).rebased_from(each) for each, own, _ in cases] == [number for *_, number in cases]
