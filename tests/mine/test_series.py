import pytest

REBASED = {"date": "2026-03-01T10:00:00Z", "authored": "2026-02-01T10:00:00Z"}


def groups(project):
    return [task.change.commits for task in project.mine().values()]


@pytest.mark.parametrize("committer", ["maintainer", "GitHub"])
def test_a_contributors_commits_landed_together_are_one_change(project, committer):
    who = {"author": "fan", "committer": committer}
    commits = (
        project.feature("one", **REBASED, **who),
        project.feature("two", **REBASED | {"date": "2026-03-01T10:00:01Z"}, **who),
    )
    (task,) = project.mine().values()
    assert (task.change.kind, task.change.base_commit, task.change.commits) == (
        "series",
        project.root,
        commits,
    )
    assert task.candidate.fix_files == ("pkg/one.py", "pkg/two.py")


@pytest.mark.parametrize(
    "second",
    [{"author": "other"}, {"committer": "deputy"}, {"date": "2026-03-01T10:05:00Z"}],
    ids=["author", "committer", "time"],
)
def test_commits_that_did_not_land_together_stay_apart(project, second):
    first = {"author": "fan", "committer": "maintainer", **REBASED}
    commits = [(project.feature("one", **first),), (project.feature("two", **first | second),)]
    assert groups(project) == commits


def test_a_merge_queue_lands_separate_squashes_in_one_second(project):
    who = {"author": "fan", "committer": "GitHub", **REBASED}
    commits = [(project.feature("one", "One (#1)", **who),), (project.feature("two", "Two (#2)", **who),)]
    assert groups(project) == commits


def test_in_a_maintainers_batch_only_source_followed_by_its_tests_is_joined(project):
    whole = project.feature("one", **REBASED)
    more = project.commit("More tests", {"tests/test_more.py": "pass\n"}, **REBASED)
    source = project.commit("Fix the value", {"pkg/core.py": "VALUE = 1\n"}, **REBASED)
    tests = project.commit("Test the value", {"tests/test_core.py": "assert VALUE\n"}, **REBASED)
    last = project.feature("two", **REBASED)
    assert groups(project) == [(whole,), (more,), (source, tests), (last,)]


def test_commits_that_were_never_rebased_stay_apart(project):
    source = project.commit("Fix the value", {"pkg/core.py": "VALUE = 1\n"}, date=REBASED["date"])
    tests = project.commit("Test something", {"tests/test_core.py": "assert 1\n"}, date=REBASED["date"])
    assert groups(project) == [(source,), (tests,)]
