import hmac
from datetime import UTC, datetime

import pytest

from freshbench.git import GitError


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


def test_older_work_that_is_carried_in_during_the_window_has_a_fate(project):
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
