"""A date that one build finds holds in every later one.

Dates are gated before anything is sealed, so the changes here have no tests: `no_tests` shows that one was fresh.
"""

import json
import shutil

import pytest

import freshbench
from freshbench.model.config import Config, RepoConfig
from support import corpora
from support.in_process import freshbench as command
from support.mining import mined_repos

OLD, NEW = "2025-11-01T12:00:00Z", "2026-02-10T12:00:00Z"
CODE = "def total(amounts):\n    kept = [amount for amount in amounts if amount > 0]\n    return sum(kept)\n"
FIXED = CODE.replace(" if amount > 0", " if amount is not None")


@pytest.fixture
def build(repo, workspace):
    repo.commit("Start", {"shop.py": CODE, "tests/test_shop.py": ""}, date="2025-10-01T12:00:00Z")

    def run(*issues, **settings):
        repos = [RepoConfig(source=str(repo.path), issues=list(map(str, issues)))]
        freshbench.build(Config(cutoff="2025-12", runtime="local", repos=repos, **settings), workspace.root)
        return {task.change.subject: task.reason for task in workspace.tasks()}

    return run


@pytest.fixture
def old_issue(tmp_path):
    path = tmp_path / "issues.json"
    path.write_text(json.dumps([{"number": 1, "createdAt": OLD}]))
    return path


def forget_replaced_commits(repo, workspace):
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "-q", "--prune=now")
    shutil.rmtree(workspace.repos)


def test_the_date_of_an_issue_outlives_its_file_until_it_is_cleared(repo, workspace, build, old_issue):
    commit = repo.commit("Fix #1", {"shop.py": FIXED}, date=NEW)
    assert build(old_issue) == {"Fix #1": "before_cutoff"}
    assert build() == {"Fix #1": "before_cutoff"}
    assert build(gate_on="solution") == {"Fix #1": "no_tests"}
    assert build() == {"Fix #1": "before_cutoff"}
    command("review", commit, "--clear", "--workspace", workspace.root)
    assert build() == {"Fix #1": "no_tests"}


def test_a_date_outlives_a_window_that_leaves_its_change_out(repo, build, old_issue):
    repo.commit("Other", {"other.py": "x = 1\n"}, date="2026-01-10T12:00:00Z")
    repo.commit("Fix #1", {"shop.py": FIXED}, date=NEW)
    build(old_issue)
    assert build(until="2026-01") == {"Other": "no_tests"}
    assert build()["Fix #1"] == "before_cutoff"


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_force_push_does_not_make_a_recorded_change_fresh(repo, workspace, build, is_pruned):
    repo.commit("Fix", {"shop.py": FIXED}, date=NEW, authored=OLD)
    assert build() == {"Fix": "before_cutoff"}
    repo.git("commit", "--amend", "--reset-author", "-m", "Fix anew", date=NEW)
    repo.commit("Other", {"other.py": "x = 1\n"}, date=NEW)
    if is_pruned:
        forget_replaced_commits(repo, workspace)
    assert build() == build() == {"Fix anew": "before_cutoff", "Other": "no_tests"}


def test_a_wrong_date_that_a_force_push_corrects_can_be_cleared(repo, workspace, build):
    repo.commit("Fix", {"shop.py": FIXED}, date=NEW, authored="2001-01-01T00:00:00Z")
    build()
    repo.git("commit", "--amend", "--reset-author", "--no-edit", date=NEW)
    assert build() == {"Fix": "before_cutoff"}
    command("review", repo.git("rev-parse", "HEAD"), "--clear", "--workspace", workspace.root)
    assert build() == {"Fix": "no_tests"}


def test_the_date_of_copied_code_outlives_its_branch(repo, workspace, build):
    repo.git("switch", "-q", "-c", "draft")
    repo.commit("Draft", {"draft.py": corpora.NEW}, date="2026-01-15T00:00:00Z")
    repo.git("switch", "-q", "main")
    repo.commit("Fix", {"freight.py": corpora.NEW, "tests/test_shop.py": "def test_it(): ...\n"}, date=NEW)

    def mined():
        config = Config(cutoff="2025-12", repos=[RepoConfig(source=str(repo.path))])
        return mined_repos(workspace, config)[0].changes[0]

    first = mined()
    assert (first.change.first_public_at.isoformat(), mined()) == ("2026-01-15T00:00:00+00:00", first)
    repo.git("branch", "-D", "draft")
    assert mined().change == first.change


def test_a_force_push_does_not_move_an_old_change_into_the_window(repo, workspace, build):
    repo.commit("Fix", {"shop.py": FIXED}, date=OLD)
    repo.commit("Other", {"other.py": "x = 1\n"}, date=NEW)
    assert build() == {"Other": "no_tests"}
    repo.git("rebase", "--ignore-date", "--committer-date-is-author-date", "HEAD~2", date=NEW)
    assert build()["Fix"] == "before_cutoff"
    forget_replaced_commits(repo, workspace)
    assert build()["Fix"] == "before_cutoff"


def test_the_funnel_counts_the_candidates_that_only_an_old_issue_keeps_out(repo, workspace, build):
    repo.commit("Other (#8)", {"other.py": "x = 1\n"}, date=OLD, committer="GitHub")
    repo.commit("Fix #7", {"shop.py": FIXED, "tests/test_shop.py": "def test_it(): ...\n"}, date=NEW)
    repo.commit("Fix #6", {"other.py": "x = 2\n"}, date=NEW)
    where = "--workspace", workspace.root
    built = command("build", repo.path, "--cutoff=2025-12", "--runtime=local", "--json", *where)
    for funnel in (json.loads(built.stdout), json.loads(command("status", "--json", *where).stdout)):
        assert (funnel["rejected"], funnel["old_issue_only"]) == ({"before_cutoff": 2}, 1)
    assert "--gate-on solution" in command("status", *where).stdout
