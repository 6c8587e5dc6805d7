import pytest

OLD = {"date": "2025-11-01T00:00:00Z"}


def lines(name, count=8):
    return "".join(f"{name}_{number} = {number}\n" for number in range(count))


def change(project, message, source, path="pkg/core.py", **when):
    return project.commit(message, {path: source, "tests/test_core.py": f"# {project.now()}\n"}, **when)


def backport(project, source, message="Fix it on stable", path="pkg/core.py", **when):
    """Land a fix on main, and then `source` on a branch that forked before it."""
    change(project, "Prepare", lines("old"), date="2025-10-01T00:00:00Z")
    project.git("branch", "stable")
    original = change(project, "Fix it", lines("new"), **when)
    project.switch("stable")
    copy = change(project, message.format(original), source, path)
    project.switch("main")
    project.git("merge", "-q", "-s", "ours", "-m", "Merge branch 'stable'", "stable", date=project.now())
    return original, copy


@pytest.mark.parametrize("source", [lines("new"), lines("new") + "# since 1.1\n"], ids=["identical", "lightly edited"])
def test_a_backport_is_a_duplicate_of_the_earlier_change(project, source):
    original, copy = backport(project, source)
    tasks = project.mine()
    assert (tasks[original].reason, tasks[copy].reason) == ("unfinished", "duplicate")
    assert original[:12] in tasks[copy].detail


def test_a_copy_of_a_change_from_before_the_window_is_a_duplicate(project):
    original, copy = backport(project, lines("new"), **OLD)
    assert original[:12] in project.mine()[copy].detail


@pytest.mark.parametrize(
    ("message", "reason"), [("Fix\n\n(cherry picked from commit {})", "duplicate"), ("Fix", "unfinished")]
)
def test_a_rewritten_cherry_pick_is_known_by_its_message(project, message, reason):
    _, copy = backport(project, lines("other"), message, "pkg/legacy.py")
    assert project.mine()[copy].reason == reason


def test_the_same_line_in_another_place_is_no_duplicate(project):
    change(project, "Prepare", "a\nb\nc\nd\n", **OLD)
    change(project, "Guard a", "a\ncheck()\nb\nc\nd\n")
    change(project, "Guard c", "a\ncheck()\nb\nc\ncheck()\nd\n")
    assert [task.reason for task in project.mine().values()] == ["unfinished"] * 2


def test_shared_boilerplate_is_no_duplicate(project):
    for language in ("de", "fr"):
        change(project, f"Add {language}", lines("key", 20) + language, f"pkg/{language}/words.py")
    assert [task.reason for task in project.mine().values()] == ["unfinished"] * 2


def test_content_alone_shows_a_revert_its_target_and_a_re_land(project):
    first = change(project, "Raise the value", "VALUE = 1\n")
    undo = change(project, "Calm down", "VALUE = 0\n")
    again = change(project, "Try once more", "VALUE = 1\n")
    tasks = project.mine()
    assert [task.reason for task in tasks.values()] == ["revert"] * 3
    assert f"undone later, by {undo[:12]}" in tasks[first].detail
    assert f"undoes {first[:12]}" in tasks[undo].detail
    assert f"undoes {undo[:12]}" in tasks[again].detail


def test_an_edited_re_land_is_a_revert_too(project):
    change(project, "Rework", lines("new"))
    undo = change(project, "Calm down", "VALUE = 0\n")
    again = change(project, "Rework with care", lines("new") + "CARE = True\n")
    assert f"undoes {undo[:12]}" in project.mine()[again].detail


def test_a_revert_of_a_change_from_before_the_window_is_found(project):
    old = change(project, "Raise the value", "VALUE = 1\n", **OLD)
    undo = change(project, "Calm down", "VALUE = 0\n")
    assert old[:12] in project.mine()[undo].detail


@pytest.mark.parametrize("message", ['Revert "Raise the value" (#2)', "revert: calm\n\nThis reverts commit {}."])
def test_a_message_shows_a_revert_whose_content_differs(project, message):
    first = change(project, "Raise the value (#1)", lines("new"))
    undo = change(project, message.format(first), lines("new") + "OFF = True\n")
    tasks = project.mine()
    assert f"undone later, by {undo[:12]}" in tasks[first].detail
    assert f"undoes {first[:12]}" in tasks[undo].detail


@pytest.mark.parametrize(
    ("message", "reason"),
    [('Revert "Something unknown"', "revert"), ("Revert the transaction on failure", "unfinished")],
)
def test_a_revert_needs_more_than_the_verb(project, message, reason):
    commit = change(project, message, "VALUE = 1\n")
    assert project.mine()[commit].reason == reason


@pytest.mark.parametrize(("other_lines", "reason"), [(2, "revert"), (30, "unfinished")])
def test_a_branch_that_holds_a_revert_is_judged_by_its_share(project, other_lines, reason):
    target = change(project, "Rework", lines("new"), **OLD)
    project.switch("release", "main")
    change(project, f'Revert "Rework"\n\nThis reverts commit {target}.', "VALUE = 0\n")
    change(project, "Other work", lines("other", other_lines), "pkg/other.py")
    project.switch("main")
    merge = project.merge("release", "Release (#9)")
    assert project.mine()[merge].reason == reason


def test_a_branch_may_take_back_its_own_commit(project):
    project.switch("topic", "main")
    attempt = change(project, "Try", "VALUE = 1\n")
    undo = change(project, f'Revert "Try"\n\nThis reverts commit {attempt}.', "VALUE = 0\n")
    change(project, f'Reapply "Try"\n\nThis reverts commit {undo}.', "VALUE = 1\n")
    project.switch("main")
    merge = project.merge("topic", "Fix (#9)")
    assert project.mine()[merge].unfinished
