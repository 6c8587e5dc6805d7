import pytest


def shape(task):
    return task.change.kind, task.change.base_commit, task.change.commits, task.reason


def test_a_merge_is_based_on_its_first_parent_while_main_moves(project):
    project.switch("topic", "main")
    first, second = project.feature("one"), project.feature("two")
    project.switch("main")
    direct = project.feature("three")
    merge = project.merge("topic", "Teach it to count (#7)")
    squash = project.feature("four", "Add four (#8)", committer="GitHub")

    tasks = project.mine()

    assert list(tasks) == [direct, merge, squash]
    assert shape(tasks[direct]) == ("direct", project.root, (direct,), "unfinished")
    assert shape(tasks[merge]) == ("merge", direct, (first, second, merge), "unfinished")
    assert shape(tasks[squash]) == ("squash", merge, (squash,), "unfinished")
    assert tasks[merge].candidate.fix_files == ("pkg/one.py", "pkg/two.py")


@pytest.mark.parametrize(
    "subject", ["Merge pull request #1 from fan/one", "Add one (#1)", "Merge it\n\nSee merge request a/b!1"]
)
def test_pull_requests_inside_a_merge_are_changes_and_the_carrier_is_not(project, subject):
    project.switch("other", "main")
    work, inner = project.pull_request("one", subject, into="other")
    direct = project.feature("two")
    project.switch("main")
    carrier = project.merge("other", "Catch up (#2)")

    tasks = project.mine()

    assert shape(tasks[inner]) == ("merge", project.root, (work, inner), "unfinished")
    assert shape(tasks[direct]) == ("direct", inner, (direct,), "unfinished")
    assert shape(tasks[carrier]) == ("merge", project.root, (carrier,), "not_one_change")
    assert inner[:12] in tasks[carrier].detail


@pytest.mark.parametrize(("committer", "reason"), [("GitHub", "not_one_change"), ("dev", "unfinished")])
def test_a_numbered_commit_on_a_branch_is_a_pull_request_only_from_the_forge(project, committer, reason):
    project.switch("other", "main")
    project.feature("one", "Add one (#1)", committer=committer)
    project.switch("main")
    merge = project.merge("other", "Catch up")
    assert project.mine()[merge].reason == reason


@pytest.mark.parametrize(
    ("subject", "reason"),
    [
        ("Merge branch 'stable'", "not_one_change"),
        ("Merge remote-tracking branch 'origin/2.1.x'", "not_one_change"),
        ("Merge stable into main.  (#3)", "not_one_change"),
        ("Merge branch 'main' of example.org:acme/project", "not_one_change"),
        ("Merge pull request #3 from acme/develop", "not_one_change"),
        ("Merge pull request #3 from fan/main", "unfinished"),
        ("Merge branch 'stable-sort'", "unfinished"),
        ("Merge stable tables in place (#3)", "unfinished"),
    ],
)
def test_a_long_lived_branch_is_known_by_name(project, subject, reason):
    project.switch("other", "main")
    project.feature("one")
    project.switch("main")
    merge = project.merge("other", subject)
    assert project.mine()[merge].reason == reason


def test_a_branch_that_gathers_topics_without_a_forge_is_a_carrier(project):
    project.switch("queue", "main")
    inner = [project.pull_request(name, f"Merge branch '{name}' into queue", "queue")[1] for name in "ab"]
    project.switch("main")
    carrier = project.merge("queue", "Take the queue")
    reasons = {commit: task.reason for commit, task in project.mine().items()}
    assert reasons == {**dict.fromkeys(inner, "unfinished"), carrier: "not_one_change"}


def test_a_pull_request_that_merged_main_into_itself_is_one_change(project):
    project.switch("topic", "main")
    work = project.feature("one")
    _, other = project.pull_request("two", "Add two (#2)")
    project.switch("topic")
    sync = project.merge("main", "Merge branch 'main' into topic", committer="GitHub")
    project.switch("main")
    merge = project.merge("topic", "Add one (#1)")

    task = project.mine()[merge]

    assert shape(task) == ("merge", other, (work, sync, merge), "unfinished")
    assert task.candidate.statement == "Add one"


@pytest.mark.parametrize("named", [True, False])
def test_a_fast_forwarded_back_merge_does_not_swallow_the_main_line(project, named):
    project.switch("topic", "main")
    first, second = project.feature("one"), project.feature("two")
    work, other = project.pull_request("three", "Add three (#3)")
    project.switch("topic")
    back = project.merge("main", "Merge branch 'main' into topic" if named else "Resolve conflicts")
    project.git("branch", "-f", "main", back)

    tasks = project.mine()

    assert shape(tasks[other]) == ("merge", project.root, (work, other), "unfinished")
    if named:
        assert shape(tasks[back]) == ("merge", other, (first, second, back), "unfinished")
    else:
        assert [tasks[c].reason for c in (first, second, back)] == [*["unfinished"] * 2, "not_one_change"]


def test_a_merge_that_brings_nothing_new_is_not_a_change(project):
    project.switch("stable", "main")
    project.feature("one")
    project.switch("main")
    project.feature("two")
    project.switch("stable")
    sync = project.merge("main", "Catch up (#5)")
    project.switch("main")
    project.merge("stable", "Merge branch 'stable'")
    task = project.mine()[sync]
    assert task.reason == "not_one_change"
    assert "up to date" in task.detail


def test_an_octopus_and_a_second_root_are_taken_apart(project):
    project.switch("a", "main")
    first = project.feature("one")
    project.switch("b", "main")
    second = project.feature("two")
    project.git("switch", "-q", "--orphan", "c")
    root = project.feature("three")
    project.switch("main")
    tree = project.git("rev-parse", "a^{tree}")
    parents = [word for parent in ("main", "a", "b", "c") for word in ("-p", parent)]
    octopus = project.git("commit-tree", tree, *parents, "-m", "All at once", date=project.now())
    project.git("merge", "-q", "--ff-only", octopus)

    tasks = project.mine()

    assert [tasks[commit].reason for commit in (first, second)] == ["unfinished"] * 2
    assert shape(tasks[root]) == ("direct", "", (root,), "not_one_change")
    assert tasks[octopus].reason == "not_one_change"
