import hmac
from datetime import UTC, datetime

import pytest

from freshbench.git.repository import GitError, Repository
from freshbench.mine import Linker, MinedHistory, MiningRequest, link_issues, mine_history, refs_digest, split
from freshbench.model.dates import Window
from freshbench.model.errors import InputError
from freshbench.model.tracker import FetchResult, IssueRef, PullRequest, Revision
from support.history import START

REQUEST = MiningRequest(name="acme/project", tip="main", window=Window(start=START))
OLD = "2025-09-01T10:00:00Z"


def finish(project, history, *sources):
    tasks = link_issues(project.repository, history, Linker(sources, name="acme/project", since=START), "salt")
    return {task.change.fix_commit: task for task in tasks}


def test_ids_are_keyed_by_the_salt(project):
    commit = project.feature("one")
    expected = "fb-" + hmac.new(b"pepper", commit.encode(), "sha256").hexdigest()[:12]
    assert project.mine(salt="pepper")[commit].id == expected != project.mine()[commit].id


@pytest.mark.parametrize(
    ("authored", "reason"),
    [
        ("2025-12-31T23:59:59Z", "before_cutoff"),
        ("2026-01-01T00:00:00Z", "unfinished"),
        ("2025-12-31T23:30:00-05:00", "unfinished"),
        ("2026-01-01T00:30:00+01:00", "before_cutoff"),
    ],
)
def test_a_change_is_as_old_as_its_oldest_commit(project, authored, reason):
    project.switch("topic", "main")
    project.feature("one")
    oldest = project.feature("two", authored=authored)
    project.switch("main")
    merge = project.merge("topic", "Count (#1)")

    task = project.mine()[merge]

    assert task.reason == reason
    assert task.change.first_public_at == datetime.fromisoformat(authored)
    assert task.change.dated_by == f"author date of {oldest[:12]}"


def test_an_old_committer_date_counts_too(project):
    project.switch("topic", "main")
    old = project.feature("one", date="2025-12-01T00:00:00Z", authored="2026-02-01T00:00:00Z")
    project.switch("main")
    merge = project.merge("topic", "Count (#1)")
    assert f"committer date of {old[:12]} is 2025-12-01" in project.mine()[merge].detail


def test_an_old_commit_hides_nothing_behind_it_and_the_window_ends(project):
    may = project.feature("one", date="2026-05-01T00:00:00Z")
    project.feature("two", date="2025-01-01T00:00:00Z")
    june = project.feature("three", date="2026-06-01T00:00:00Z")
    assert list(project.mine()) == [may, june]
    assert list(project.mine(end=datetime(2026, 6, 1, tzinfo=UTC))) == [may]


def test_older_work_that_is_carried_in_during_the_window_has_an_outcome(project):
    project.switch("stable", "main")
    old = project.feature("one", date="2025-12-01T00:00:00Z")
    project.switch("main")
    project.merge("stable", "Merge branch 'stable'")
    assert project.mine()[old].reason == "before_cutoff"


def test_only_gives_the_tasks_of_a_whole_run(project):
    work, merge = project.pull_request("one", "Add one (#1)")
    undone = project.feature("two")
    project.commit("Drop two", {"pkg/two.py": None})
    kept = project.feature("three")
    whole = project.mine()
    assert whole[undone].reason == "revert"
    for commit, fix in ((work, merge), (undone, undone), (kept, kept)):
        assert project.mine(only=[commit]) == {fix: whole[fix]}
    assert project.mine(only=[project.root]) == {}


def test_an_odd_commit_object_stops_nothing(project, tmp_path):
    raw = tmp_path / "commit"
    tree = project.git("rev-parse", "HEAD^{tree}")
    raw.write_bytes(
        f"tree {tree}\nparent {project.root}\nauthor a <a@example.org> soon +0000\n".encode()
        + b"committer \xff <a@example.org> 1767225600 +0000\n\n--caf\xe9\n"
    )
    odd = project.git("hash-object", "--literally", "-w", "-t", "commit", str(raw))
    project.git("update-ref", "refs/heads/main", odd)
    good = project.feature("one")
    assert {c: task.reason for c, task in project.mine().items()} == {
        odd: "before_cutoff",
        good: "unfinished",
    }


def test_a_tip_is_never_an_option(project, tmp_path):
    with pytest.raises(GitError):
        project.mine(tip=f"--output={tmp_path / 'written'}")
    assert not (tmp_path / "written").exists()


def test_a_history_survives_json_and_needs_only_a_copy_of_the_clone(project, tmp_path):
    project.pull_request("one", "Add one (#1)")
    project.commit("Odd path", {"pkg/caf\udce9.py": "x = 1\n", "tests/test_odd.py": b"# \xff\n"})
    project.commit("Odd text", {"pkg/odd.py": b"# \xff\n", "tests/test_odd.py": "odd()\n", "NEWS.md": b"- \xff\n"})
    project.git("clone", "-q", "--mirror", "--no-local", ".", str(tmp_path / "copy"))

    history = mine_history(Repository(tmp_path / "copy"), MiningRequest.model_validate_json(REQUEST.model_dump_json()))
    stored = MinedHistory.model_validate_json(history.model_dump_json())

    assert stored == history
    assert stored.is_current(project.repository)
    assert finish(project, stored) == project.mine()


def test_a_failure_or_a_missing_object_must_not_be_cached(project, monkeypatch):
    old = project.commit("Old work", {"pkg/one.py": "def one():\n    return 0\n"}, date=OLD)
    project.commit("Drop it", {"pkg/one.py": None}, date=OLD)
    project.feature("one")
    assert mine_history(project.repository, REQUEST).is_cacheable
    with monkeypatch.context() as patch:
        patch.setattr(split, "file_patches", lambda *args, **options: 1 / 0)
        assert not mine_history(project.repository, REQUEST).is_cacheable
    blob = project.git("rev-parse", f"{old}:pkg/one.py")
    (project.path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert not mine_history(project.repository, REQUEST).is_cacheable


def test_a_commit_that_arrives_without_a_ref_makes_a_history_stale(project, tmp_path):
    project.switch("gone", "main")
    origin = project.feature("other", date=OLD)
    project.switch("main")
    project.git("branch", "-D", "gone")
    stored = project.path / ".git/objects" / origin[:2] / origin[2:]
    stored.rename(tmp_path / "object")
    fix = project.feature("one", f"Add one\n\n(cherry picked from commit {origin})")
    history = mine_history(project.repository, REQUEST)
    assert finish(project, history)[fix].unfinished

    (tmp_path / "object").rename(stored)

    assert refs_digest(project.repository) == history.refs
    assert not history.is_current(project.repository)
    assert finish(project, history)[fix].reason == "before_cutoff"


def test_a_new_ref_makes_a_history_stale(project):
    fix = project.feature("one")
    history = mine_history(project.repository, REQUEST)
    project.switch("old", project.root)
    project.feature("one", date=OLD)
    assert finish(project, history)[fix].reason == "before_cutoff"


def test_a_pull_request_that_the_request_did_not_list_still_dates_the_change(project):
    project.switch("topic", "main")
    project.commit("Plan it", {"plan.md": "Soon\n"}, date=OLD, author="fan")
    project.git("update-ref", "refs/pull/7/head", project.feature("one", "Draft", author="fan"))
    project.switch("main")
    fix = project.feature("one")
    text = (Revision(at=START, text="Add one"),)
    pull = PullRequest(
        ref=IssueRef(key="7"), created_at=START, titles=text, bodies=text, merged_at=START, merge_commit=fix
    )

    class Forge:
        def fetch(self, since):
            return FetchResult(source="Forge", state="complete", pull_requests=[pull])

    history = mine_history(project.repository, REQUEST)
    assert finish(project, history)[fix].unfinished
    assert "on refs/pull/7/head" in finish(project, history, Forge())[fix].detail


def test_grafts_hide_nothing_and_a_shallow_clone_is_refused(project):
    project.feature("one")
    last = project.feature("two")
    whole = project.mine()
    (project.path / ".git/info").mkdir(exist_ok=True)
    (project.path / ".git/info/grafts").write_text(f"{last}\n")
    assert finish(project, mine_history(project.repository, REQUEST)) == whole
    (project.path / ".git/shallow").write_text(f"{last}\n")
    with pytest.raises(InputError, match="shallow"):
        mine_history(project.repository, REQUEST)
