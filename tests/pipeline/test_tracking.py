"""Builds that read issues, through the command line.

Dates are gated before anything is sealed, so most changes here have no tests: `no_tests` shows that one was fresh.
"""

import json
from datetime import timedelta

import pytest

from freshbench.mine.issues.linker import Linker
from freshbench.model.task import UNFINISHED
from freshbench.model.tracker import FetchResult
from freshbench.pipeline.build.issues import is_partial, tracking_notes
from support import commands
from support.github import FakeGitHub, Reply
from support.in_process import as_json, freshbench
from support.records import accepted
from support.sandboxes import PYTHON

pytestmark = pytest.mark.builds
STARTED, LANDED = "2025-10-01T12:00:00Z", "2026-02-10T12:00:00Z"
TITLE = "Totals ignore refunds"
REPORT = (
    "When a basket holds a negative amount, `total` skips it, so customers are charged too much.\n\n"
    "A refund should reduce the total: a basket with 5 and -2 should come to 3."
)
HINDSIGHT = "Edit: the culprit was a stray comparison."
SHOP = "def total(amounts):\n    return sum(amount for amount in amounts if amount > 0)\n"
TEST = "from shop import total\n\n\ndef test_sale():\n    assert total([5]) == 5\n"
FIX = {
    "shop.py": "def total(amounts):\n    return sum(amounts)\n",
    "tests/test_shop.py": f"{TEST}\n\ndef test_money_back():\n    assert total([5, -2]) == 3\n",
}
REDIRECT = Reply(302, "", {"Location": "/elsewhere"})
"""A failure that is not retried, so that no test waits."""


@pytest.fixture
def hub(monkeypatch):
    for name in ("GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITHUB_GRAPHQL_URL"):
        monkeypatch.delenv(name, raising=False)
    with FakeGitHub() as made:
        monkeypatch.setenv("GITHUB_TOKEN", made.token)
        yield made


@pytest.fixture
def remote(hub, repo):
    repo.git("remote", "add", "origin", hub.url.replace("api/graphql", "acme/project.git"))
    return hub.repo("acme/project", licence="MIT")


@pytest.fixture
def build(repo, workspace, tmp_path):
    repo.commit("Start", {".python-version": PYTHON, "shop.py": SHOP, "tests/test_shop.py": TEST}, date=STARTED)

    def run(*flags, command=freshbench, **options):
        """A test that looks for a token in the output needs a real process, which also shows what libraries log."""
        usual = "--cutoff=2025-12", "--runtime=local", "--workspace", workspace.root
        return command("build", repo.path, *usual, *flags, cwd=tmp_path, **options)

    return run


def change(repo, message):
    return repo.commit(message, {"shop.py": f"{SHOP}NOTE = {message!r}\n"}, date=LANDED)


def reasons(workspace):
    return {task.change.subject: task.reason for task in workspace.tasks()}


def holding(workspace, secret):
    files = (path for path in workspace.root.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if secret.encode() in path.read_bytes()]


def test_the_issue_as_it_read_before_the_fix_is_the_statement_also_offline(hub, remote, repo, workspace, build):
    fix = repo.commit("Tweak (#2)", FIX, date=LANDED, committer="GitHub")
    issue = remote.issue(1, TITLE, REPORT, at="2026-01-20", labels=["bug"])
    remote.pull(2, "Tweak", at="2026-02-09", merged=LANDED, merge_commit=fix, closes=[issue])
    issue.edit("2026-02-11", f"{REPORT}\n\n{HINDSIGHT}").rename("2026-02-11", "Stray comparison")

    online = build("--github-url", hub.url, command=commands.freshbench)
    [row] = as_json("list", "--all", "--workspace", workspace.root)
    assert (row["status"], row["problem_statement"].partition("\n\n## Examples")[0]) == (
        "accepted",
        f"{TITLE}\n\n{REPORT}",
    )
    assert (row["first_public_at"][:10], row["solution_public_at"][:10]) == ("2026-01-20", "2026-02-09")
    assert (row["statement_sources"], row["issues_read"], row["licence"]) == (
        ["issue #1", "examples"],
        "complete",
        "MIT",
    )

    tasks = workspace.tasks()
    hub.stop()
    offline = build("--github-url", hub.url, "--publish=1", command=commands.freshbench)
    assert "The responses saved on" in offline.stderr
    assert (workspace.tasks(), (workspace.releases / "1").is_dir()) == (tasks, True)
    assert hub.token not in online.stdout + online.stderr + offline.stdout + offline.stderr
    assert holding(workspace, hub.token) == []


def test_an_issue_from_a_file_is_the_statement(repo, workspace, build, tmp_path):
    repo.commit("SHOP-7 Tweak", FIX, date=LANDED)
    (tmp_path / "jira.csv").write_text(f'Summary,Issue key,Created,Description\n{TITLE},SHOP-7,20/Jan/26,"{REPORT}"\n')
    build("--issues=jira.csv")
    [task] = workspace.tasks()
    assert (task.status, task.candidate.statement.partition("\n\n## Examples")[0]) == (
        "accepted",
        f"{TITLE}\n\n{REPORT}",
    )
    assert task.change.dated_by == "creation of issue SHOP-7 in jira.csv"


def test_the_gate_and_the_margin_apply_to_the_issues_of_a_file(repo, workspace, build, tmp_path):
    dates = {1: "2025-12-31T23:59:59Z", 2: "2026-01-10T23:59:59Z", 3: "2026-01-11T00:00:00Z"}
    for number in dates:
        change(repo, f"Fix #{number}")
    (tmp_path / "issues.json").write_text(json.dumps([{"number": n, "createdAt": at} for n, at in dates.items()]))

    def too_old(*flags):
        build("--issues=issues.json", *flags)
        assert set(reasons(workspace).values()) <= {"before_cutoff", "no_tests"}
        return sorted(subject for subject, reason in reasons(workspace).items() if reason == "before_cutoff")

    assert too_old() == ["Fix #1"]
    assert too_old("--margin-days=10") == ["Fix #1", "Fix #2"]
    assert too_old("--margin-days=10", "--gate-on=solution") == []


def test_an_old_issue_stays_old_when_it_is_deleted_and_an_old_pull_request_fails_either_gate(
    hub, remote, repo, workspace, build
):
    issue = remote.issue(1, at="2025-11-01")
    remote.pull(2, at="2026-02-09", merged=LANDED, merge_commit=change(repo, "Old issue"), closes=[issue])
    remote.pull(3, at="2025-12-20", merged=LANDED, merge_commit=change(repo, "Old pull request"))
    build("--github-url", hub.url)
    assert reasons(workspace) == {"Old issue": "before_cutoff", "Old pull request": "before_cutoff"}
    issue.delete()
    build("--github-url", hub.url)
    assert reasons(workspace) == {"Old issue": "before_cutoff", "Old pull request": "before_cutoff"}
    build("--github-url", hub.url, "--gate-on=solution")
    assert reasons(workspace) == {"Old issue": "no_tests", "Old pull request": "before_cutoff"}


@pytest.mark.parametrize("lacking", ["token", "network"])
def test_without_github_a_build_says_what_is_lost_and_goes_on(hub, remote, repo, workspace, build, lacking):
    change(repo, "Fix #1")
    if lacking == "network":
        hub.stop()
    done = build("--github-url", hub.url, "--json", env={"GITHUB_TOKEN": ""} if lacking == "token" else {})
    assert {"token": "Set GITHUB_TOKEN", "network": "Check the network"}[lacking] in done.stderr
    assert "looks fresher than it is" in done.stderr
    assert (json.loads(done.stdout)["partial"], hub.requests) == ([], [])
    assert [(task.reason, task.tracking.state) for task in workspace.tasks()] == [("no_tests", "not read")]


def test_a_github_that_the_repository_is_not_from_is_not_passed_over_in_silence(hub, repo, build):
    change(repo, "Fix #1")
    assert 'set `github = "owner/name"`' in build("--github-url", hub.url).stderr
    assert hub.requests == []


def test_a_wrong_token_is_an_error_that_does_not_show_it(hub, remote, repo, workspace, build):
    change(repo, "Fix #1")
    wrong = "ghp_" + "wr0ng!" * 6
    done = build("--github-url", hub.url, env={"GITHUB_TOKEN": wrong}, status=2, command=commands.freshbench)
    assert "does not accept the token from GITHUB_TOKEN" in done.stderr
    assert (wrong in done.stdout + done.stderr, holding(workspace, wrong), workspace.tasks()) == (False, [], [])


@pytest.mark.parametrize("answered", range(3), ids=["at once", "in the list", "in a look-up"])
def test_a_fetch_that_breaks_off_is_marked_and_not_published(hub, remote, repo, workspace, build, answered):
    remote.issue(1, at="2025-11-01")
    remote.pull(2, merged=LANDED, merge_commit=change(repo, "Fix #1"))
    hub.fail(REDIRECT, after=answered, times=99)
    done = build("--github-url", hub.url, "--publish=1", "--json", status=3)
    assert [json.loads(done.stdout)[key] for key in ("partial", "release")] == [["acme/project"], None]
    assert ("redirects elsewhere" in done.stderr, "Nothing was published" in done.stderr) == (True, True)
    assert workspace.tasks()[0].tracking.state != "complete"
    assert not (workspace.releases / "1").exists()

    hub.recover()
    assert json.loads(build("--github-url", hub.url, "--json").stdout)["partial"] == []
    assert reasons(workspace) == {"Fix #1": "before_cutoff"}


@pytest.mark.parametrize(("days", "partial"), [(-1, True), (1, False)])
def test_saved_responses_do_not_cover_a_candidate_that_landed_later(days, partial):
    task = accepted("new").updated(reason=UNFINISHED)
    linker = Linker([], name=task.repo, since=task.cutoff)
    linker.results.append(
        FetchResult(source="GitHub", state="complete", fetched_at=task.change.landed_at + timedelta(days))
    )
    assert is_partial(linker, [task]) == partial
    assert any("landed after" in note for note in tracking_notes(linker, [task])) == partial
