import json
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshbench.mine.issues.files import IssueFile
from freshbench.mine.issues.linker import Linker
from freshbench.mine.patch_similarity import delta_of
from freshbench.model.dates import Gate

CUTOFF = datetime(2026, 1, 1, tzinfo=UTC)
OLD = "2025-09-01T10:00:00Z"
OLDER = "2025-07-01T10:00:00Z"
CODE = (
    "import os\n__version__ = '1.0'\n"
    + "".join(f"def {name}(x):\n    x = load_{name}(x)\n    check_{name}(x)\n    return True\n" for name in "abcdef")
    + "finish()\n"
)


def edited(*pairs, code=CODE):
    for old, new in pairs:
        assert old in code
        code = code.replace(old, new, 1)
    return code


def steps(count, word="step"):
    return "".join(f"    x = {word}_{n}(x)\n" for n in range(count))


ONE_LINE = ("check_b(x)", "check_b(x, strict=True)")
MANY_LINES = ("    check_c(x)\n", steps(10))
UNRELATED = ("    check_f(x)\n", steps(12, "other"))


@pytest.fixture
def project(project):
    project.commit("Write the code", {"pkg/code.py": CODE}, date="2025-06-02T12:00:00Z")
    return project


def land(project, *pairs, message="Mend it", files=None, **who_and_when):
    """Commit a fix with a test to the current branch."""
    files = files or {"pkg/code.py": edited(*pairs, code=(project.path / "pkg/code.py").read_text())}
    return project.commit(message, files | {"tests/test_code.py": f"# {message}\n"}, **who_and_when)


def aside(project, ref, *versions, start="main", date=OLD, author="fan", path="pkg/code.py"):
    """Commit each version of a file, a day apart, where only `ref` reaches them."""
    project.git("switch", "-q", "--detach", start)
    days = ((datetime.fromisoformat(date) + timedelta(days=n)).isoformat() for n in range(len(versions)))
    commits = [
        project.commit(f"Work of {day}", {path: text}, date=day, author=author)
        for day, text in zip(days, versions, strict=True)
    ]
    project.git("update-ref", ref, "HEAD")
    project.switch("main")
    return commits


def squash(project, number, *pairs):
    return land(project, *pairs, message=f"Mend it (#{number})", author="fan", committer="GitHub")


def verdict(project, commit, **options):
    task = project.mine(**options)[commit]
    return task.reason, task.change.dated_by


def fresh(commit):
    return "unfinished", f"author date of {commit[:12]}"


def stale(noun, commit, place):
    return "before_cutoff", f"author date of {noun}{commit[:12]} {place}"


def copy_of(commit, ref):
    return stale("the equal patch ", commit, f"on {ref}")


def tracker(tmp_path, created, body="It breaks."):
    path = tmp_path / "issues.json"
    path.write_text(json.dumps([{"number": 7, "title": "Broken", "body": body, "createdAt": created}]))
    return Linker([IssueFile(path, name="acme/project")], name="acme/project", since=CUTOFF)


def test_an_old_author_date_decides_and_the_other_is_kept(project):
    commit = land(project, ONE_LINE, authored=OLD, date="2026-02-01T00:00:00Z")
    task = project.mine()[commit]
    assert (task.reason, task.as_json()["candidate"]) == ("before_cutoff", None)
    assert [(date.kind, date.at.month) for date in task.change.dates] == [("author", 9), ("committer", 2)]
    assert task.detail.startswith(f"The author date of {commit[:12]} is 2025-09-01")


@pytest.mark.parametrize(
    ("moment", "reason"),
    [("2025-12-31T23:30:00-05:00", "unfinished"), ("2026-01-01T00:30:00+01:00", "before_cutoff")],
)
@pytest.mark.parametrize("where", ["own commit", "copy", "issue"])
def test_near_midnight_in_another_zone(project, tmp_path, where, moment, reason):
    if where == "copy":
        aside(project, "refs/heads/other", edited(ONE_LINE), date=moment)
    commit = land(project, ONE_LINE, message="Fixes #7", authored=moment if where == "own commit" else None)
    task = project.mine(linker=tracker(tmp_path, moment) if where == "issue" else None)[commit]
    assert task.reason == reason
    assert task.change.first_public_at == datetime.fromisoformat(moment)


def test_the_margin_moves_the_boundary_and_the_change_stays_on_record(project):
    before = land(project, ONE_LINE, message="One", date="2026-01-30T23:59:59Z")
    at = land(project, MANY_LINES, message="Two", date="2026-01-31T00:00:00Z")
    assert [task.reason for task in project.mine().values()] == ["unfinished"] * 2
    tasks = project.mine(gate=Gate(margin_days=30))
    assert [tasks[commit].reason for commit in (before, at)] == ["before_cutoff", "unfinished"]
    assert "a margin of 30 days" in tasks[before].detail


def test_an_old_issue_decides_unless_the_gate_is_on_the_solution(project, tmp_path):
    commit = land(project, ONE_LINE, message="Mend it\n\nFixes #7")
    linker = tracker(tmp_path, OLDER)
    assert verdict(project, commit, linker=linker) == ("before_cutoff", "creation of issue #7 in issues.json")

    task = project.mine(linker=linker, gate=Gate(on="solution"))[commit]
    assert task.reason == "unfinished"
    assert task.change.first_public_at == datetime.fromisoformat(OLDER)
    assert task.change.solution_public_at == task.change.landed_at


def test_a_gate_on_the_solution_still_sees_an_old_copy(project, tmp_path):
    [copy] = aside(project, "refs/heads/stable", edited(ONE_LINE))
    commit = land(project, ONE_LINE, message="Fixes #7")
    task = project.mine(linker=tracker(tmp_path, OLDER), gate=Gate(on="solution"))[commit]
    assert task.reason == "before_cutoff"
    assert copy[:12] in task.detail


def test_an_issue_that_holds_the_fix_dates_the_solution(project, tmp_path):
    commit = land(project, ("check_b(x)", "x = normalise(x, strict=True)"), message="Fixes #7")
    linker = tracker(tmp_path, OLDER, body="Try this:\n\n    x = normalise(x, strict=True)\n")
    assert project.mine(linker=linker, gate=Gate(on="solution"))[commit].reason == "before_cutoff"


def test_an_unread_issue_is_bounded_by_a_later_pull_request(project):
    project.feature("one", "Add one (#8)", date=OLD, committer="GitHub")
    old = land(project, ONE_LINE, message="Fixes #7")
    new = land(project, MANY_LINES, message="Fixes #9")
    tasks = project.mine()
    assert (tasks[old].reason, tasks[new].reason) == ("before_cutoff", "unfinished")
    assert tasks[old].change.first_public_at == datetime.fromisoformat(OLD) - timedelta(seconds=1)
    assert "issue #7" in tasks[old].change.dated_by
    assert [issue.opened_by for issue in tasks[new].tracking.unread] == [None]
    assert project.mine(gate=Gate(on="solution"))[old].reason == "unfinished"


def test_a_squash_is_as_old_as_its_number_shows_under_either_gate(project):
    project.feature("one", "Add one (#8)", date=OLD, committer="GitHub")
    old = project.feature("two", "Add two (#7)", committer="GitHub")
    new = project.feature("three", "Add three (#9)", committer="GitHub")
    tasks = project.mine(gate=Gate(on="solution"))
    assert (tasks[old].reason, tasks[new].reason) == ("before_cutoff", "unfinished")
    assert "pull request #7" in tasks[old].detail


def test_a_landing_with_a_wrong_clock_makes_no_issue_old(project):
    fix = land(project, ONE_LINE, message="Fixes #7")
    project.feature("one", "Add one (#8)", date=OLD, committer="GitHub")
    assert project.mine()[fix].reason == "unfinished"


@pytest.mark.parametrize(("own_numbers", "is_bounded"), [((1, 2, 3, 880), False), ((1, 2, 880), True)])
def test_a_fork_that_has_caught_up_with_its_parent_s_numbers_is_not_dated_by_them(
    project, monkeypatch, own_numbers, is_bounded
):
    monkeypatch.setattr("freshbench.mine.dates_from_numbers._LONG_RUN", 3)
    project.feature("one", "Add one (#900)", date=OLD, committer="GitHub")
    for number in own_numbers:
        project.feature(f"own{number}", f"Add more (#{number})", committer="GitHub")
    commit = land(project, ONE_LINE, message="Fixes #890")
    assert [bool(issue.opened_by) for issue in project.mine()[commit].tracking.unread] == [is_bounded]


def test_a_fork_that_counts_from_one_again_bounds_nothing(project):
    project.feature("one", "Add one (#900)", date=OLD, committer="GitHub")
    project.feature("two", "Add two (#1)", committer="GitHub")
    commit = land(project, ONE_LINE, message="Fixes #7")
    assert [issue.opened_by for issue in project.mine()[commit].tracking.unread] == [None]


@pytest.mark.parametrize("ref", ["refs/heads/1.x", "refs/tags/v1.0.1", "refs/remotes/fork/work", "refs/pull/3/head"])
def test_a_backport_on_any_ref(project, ref):
    [copy] = aside(project, ref, edited(ONE_LINE))
    assert verdict(project, land(project, ONE_LINE)) == copy_of(copy, ref)


def test_a_backport_that_only_an_annotated_tag_reaches(project):
    _, copy = aside(project, "refs/heads/gone", edited(UNRELATED), edited(UNRELATED, MANY_LINES))
    project.git("tag", "-a", "-m", "Release", "v1.0.1", "gone")
    project.git("branch", "-D", "gone")
    project.git("tag", "a-tree", "HEAD^{tree}")
    assert verdict(project, land(project, MANY_LINES)) == copy_of(copy, "refs/tags/v1.0.1")


def test_a_later_backport_is_kept_and_decides_nothing(project):
    commit = land(project, ONE_LINE)
    aside(project, "refs/heads/1.x", edited(ONE_LINE), start="main~", date="2026-03-01T00:00:00Z")
    task = project.mine()[commit]
    assert (task.reason, task.change.dated_by) == fresh(commit)
    assert task.change.dates[-1].kind == "equal_patch"


BARE = ("check_b(x)\n    return True", "check_b(x)\n    return False")
REMOVAL = (CODE[CODE.index("def b(") : CODE.index("def d(")], "")
CUT = (CODE[CODE.index("    check_b") : CODE.index("    check_d")], "")
SWAP = ("    x = load_b(x)\n    check_b(x)\n", "    check_b(x)\n    x = load_b(x)\n")


@pytest.mark.parametrize(
    ("fix", "theirs"),
    [
        pytest.param(MANY_LINES, [MANY_LINES, ("step_4", "old_step_4")], id="lightly edited"),
        pytest.param(MANY_LINES, [MANY_LINES, UNRELATED], id="inside a larger commit"),
        pytest.param(ONE_LINE, [ONE_LINE, UNRELATED], id="one line inside a larger commit"),
        pytest.param(ONE_LINE, [ONE_LINE, ("load_b", "read_b")], id="one line beside a different one"),
        pytest.param(("    check_b(x)\n", ""), [("    check_b(x)\n", ""), UNRELATED], id="a removal"),
        pytest.param(REMOVAL, [REMOVAL, UNRELATED], id="whole functions removed"),
        pytest.param(CUT, [CUT, ("check_d(x)", "check_d(x, y)"), UNRELATED], id="a removal beside another edit"),
        pytest.param(BARE, [BARE], id="a bare keyword"),
        pytest.param(SWAP, [SWAP], id="lines that only move"),
    ],
)
def test_a_copy_need_not_be_the_same_commit(project, fix, theirs):
    [copy] = aside(project, "refs/heads/other", edited(*theirs))
    assert verdict(project, land(project, fix)) == copy_of(copy, "refs/heads/other")


def test_an_edited_backport_to_a_branch_whose_other_lines_differ(project):
    fix = [(f"check_{name}(x)", f"verify_{name}(x)") for name in "abcde"]
    older = CODE.replace("load_", "read_")
    _, copy = aside(project, "refs/heads/1.x", older, edited(*fix, ("verify_e", "assure_e"), code=older))
    assert verdict(project, land(project, *fix)) == copy_of(copy, "refs/heads/1.x")


def test_a_new_file_that_was_offered_before_in_another_folder(project):
    module = f"def new(x):\n{steps(20)}"
    [copy] = aside(project, "refs/pull/3/head", module.replace("step_4", "draft_4"), path="old/new.py")
    assert verdict(project, land(project, files={"pkg/new.py": module})) == copy_of(copy, "refs/pull/3/head")


def test_a_copy_made_in_steps_is_as_old_as_its_first_step_and_no_older(project):
    half = ("    check_c(x)\n", steps(5))
    versions = edited(UNRELATED), edited(UNRELATED, half), edited(UNRELATED, MANY_LINES)
    _, first, _ = aside(project, "refs/heads/other", *versions)
    assert verdict(project, land(project, MANY_LINES)) == copy_of(first, "refs/heads/other")


def test_a_backport_in_steps_is_compared_from_where_it_left_its_branch(project):
    [stable] = aside(project, "refs/heads/1.x", edited(UNRELATED), date=OLDER)
    versions = edited(UNRELATED, ("check_b(x)\n    return True", "check_b(x)\n    pass")), edited(UNRELATED, BARE)
    _, last = aside(project, "refs/pull/3/head", *versions, start=stable)
    assert verdict(project, land(project, BARE)) == copy_of(last, "refs/pull/3/head")


def test_one_old_commit_among_new_work(project):
    [copy] = aside(project, "refs/heads/other", edited(MANY_LINES))
    project.switch("topic", "main")
    land(project, MANY_LINES, message="One")
    land(project, UNRELATED, message="Two")
    project.switch("main")
    assert verdict(project, project.merge("topic", "Both (#1)")) == copy_of(copy, "refs/heads/other")


def test_a_cherry_pick_names_its_origin_however_it_was_rewritten(project):
    [origin] = aside(project, "refs/heads/gone", edited(UNRELATED))
    project.git("branch", "-D", "gone")
    commit = land(project, ONE_LINE, message=f"Mend it\n\n(cherry picked from commit {origin[:10]})")
    unknown = land(project, MANY_LINES, message=f"More\n\n(cherry picked from commit {'1a' * 20})")
    assert verdict(project, commit) == stale("the cherry-picked commit ", origin, "on no ref")
    assert verdict(project, unknown) == fresh(unknown)


IMPORT = ("import os\n", "import os\nimport re\n")
VERSION = ("'1.0'", "'1.1'")
COMMENT = ("def b(", "# noqa\ndef b(")


@pytest.mark.parametrize(
    ("fix", "theirs"),
    [
        pytest.param(IMPORT, IMPORT, id="an import"),
        pytest.param(VERSION, VERSION, id="a version"),
        pytest.param(COMMENT, COMMENT, id="a comment"),
        pytest.param(BARE, ("check_e(x)\n    return True", "check_e(x)\n    return False"), id="a keyword elsewhere"),
        pytest.param(("def b(", "reset()\ndef b("), ("def e(", "reset()\ndef e("), id="a line elsewhere"),
        pytest.param(("def b(", f"{steps(7)}def b("), ("def e(", f"{steps(9)}def e("), id="boilerplate elsewhere"),
        pytest.param(("    check_b(x)\n", ""), (CODE, "rewritten()\n"), id="a removal, and a rewrite of the file"),
        pytest.param(ONE_LINE, ("check_b(x)", "check_b(x or 0)"), id="another edit of the line"),
    ],
)
def test_what_is_no_copy(project, fix, theirs):
    aside(project, "refs/heads/other", edited(theirs))
    commit = land(project, fix)
    assert verdict(project, commit) == fresh(commit)


def test_deleting_a_file_is_no_copy_of_removing_a_part(project):
    aside(project, "refs/heads/other", None)
    commit = land(project, REMOVAL)
    assert verdict(project, commit) == fresh(commit)


def test_deleting_the_same_file_is_no_copy(project):
    aside(project, "refs/heads/other", None)
    project.switch("topic", "main")
    first = land(project, files={"pkg/code.py": None})
    project.feature("better")
    project.switch("main")
    assert verdict(project, project.merge("topic", "Replace the code (#1)")) == fresh(first)


DRAFT = ("check_b(x)", "assert x")


@pytest.mark.parametrize("ref", ["refs/pull/5/head", "refs/merge-requests/5/head", "refs/remotes/origin/pr/5"])
def test_a_squash_is_as_old_as_the_first_draft_on_its_ref(project, ref):
    draft, _ = aside(project, ref, edited(DRAFT), edited(ONE_LINE), date="2025-12-31T12:00:00Z")
    assert verdict(project, squash(project, 5, ONE_LINE)) == stale("", draft, f"on {ref}")


def test_a_ref_that_no_message_names_is_found_by_its_content(project):
    draft, _ = aside(project, "refs/pull/5/head", edited(DRAFT), edited(ONE_LINE), date="2025-12-31T12:00:00Z")
    commit = land(project, ONE_LINE, author="fan", committer="dev")
    change = project.mine()[commit].change
    assert (change.pull_number, change.dated_by) == ("5", stale("", draft, "on refs/pull/5/head")[1])


def test_the_ref_of_someone_elses_pull_request_dates_nothing(project):
    aside(project, "refs/pull/5/head", edited(UNRELATED), author="stranger")
    aside(project, "refs/pull/6/head", edited(DRAFT), author="dev")
    commit = land(project, ONE_LINE, message="Mend what was seen in (#5)")
    assert verdict(project, commit) == fresh(commit)


def test_a_strangers_equal_patch_gives_a_date_and_no_number(project):
    [copy] = aside(project, "refs/pull/5/head", edited(ONE_LINE), author="stranger")
    commit = land(project, ONE_LINE)
    change = project.mine()[commit].change
    assert (change.pull_number, change.dated_by) == (None, copy_of(copy, "refs/pull/5/head")[1])


def test_the_forges_trial_merge_dates_nothing(project):
    aside(project, "refs/pull/5/merge", edited(ONE_LINE))
    commit = squash(project, 5, ONE_LINE)
    assert verdict(project, commit) == fresh(commit)


TOUCHED_UP = (UNRELATED[0], UNRELATED[1].replace("other_3", "better_3"))


@pytest.mark.parametrize(
    ("lower_ref", "landed", "landing"),
    [
        pytest.param("refs/pull/4/head", TOUCHED_UP, {"message": "Lower (#4)", "committer": "GitHub"}, id="by its ref"),
        pytest.param("refs/pull/5/head", UNRELATED, {"message": "Lower"}, id="by its content"),
        pytest.param(
            "refs/pull/5/head",
            TOUCHED_UP,
            {"message": "Work of 2025-09-01T10:00:00+00:00", "authored": OLD},
            id="by its date and subject",
        ),
    ],
)
def test_a_pull_request_on_top_of_another_does_not_take_its_age(project, lower_ref, landed, landing):
    [lower] = aside(project, lower_ref, edited(UNRELATED))
    [upper] = aside(project, "refs/pull/5/head", edited(UNRELATED, ONE_LINE), start=lower, date="2026-01-01T12:00:00Z")
    first, second = land(project, landed, **landing), squash(project, 5, ONE_LINE)
    assert verdict(project, first)[0] == "before_cutoff"
    assert verdict(project, second) == ("unfinished", f"author date of {upper[:12]} on refs/pull/5/head")


def test_a_pull_request_from_a_maintenance_branch_does_not_take_its_age(project):
    [stable] = aside(project, "refs/heads/1.x", edited(UNRELATED))
    [own] = aside(project, "refs/pull/5/head", edited(UNRELATED, ONE_LINE), start=stable, date="2026-01-01T12:00:00Z")
    commit = squash(project, 5, ONE_LINE)
    assert verdict(project, commit) == ("unfinished", f"author date of {own[:12]} on refs/pull/5/head")


@pytest.mark.parametrize("merged", ["main", "1.x"])
def test_a_fork_that_long_ago_merged_upstream_does_not_take_that_age(project, merged):
    aside(project, "refs/heads/1.x", "other()\n", path="pkg/other.py", date=OLDER)
    project.switch("fork", project.root)
    merge = project.merge(merged, "Merge upstream", date=OLD)
    [own] = aside(project, "refs/pull/5/head", edited(ONE_LINE), start=merge, date="2026-01-01T12:00:00Z")
    commit = squash(project, 5, ONE_LINE)
    assert verdict(project, commit) == ("unfinished", f"author date of {own[:12]} on refs/pull/5/head")


def test_a_commit_of_a_maintenance_branch_is_its_own_if_the_edit_landed(project):
    [stable] = aside(project, "refs/heads/1.x", edited(ONE_LINE))
    aside(project, "refs/pull/5/head", edited(ONE_LINE, MANY_LINES), start=stable, date="2026-01-01T12:00:00Z")
    commit = squash(project, 5, ONE_LINE, MANY_LINES)
    assert verdict(project, commit) == stale("", stable, "on refs/pull/5/head")


def test_the_earliest_of_all_dates_decides_in_every_zone(project):
    start = project.git("rev-parse", "main")
    zones = st.integers(-48, 56).map(lambda quarters: timezone(timedelta(minutes=15 * quarters)))
    seconds = st.sampled_from([-1, 0, 86_399, 86_400]) | st.integers(-50_000, 200_000)
    moments = st.builds(lambda after, zone: (CUTOFF + timedelta(seconds=after)).astimezone(zone), seconds, zones)

    @settings(max_examples=15)
    @given(moments, moments, st.integers(0, 1))
    def check(authored, copied, margin):
        project.git("switch", "-q", "-C", "main", start)
        aside(project, "refs/tags/copy", edited(ONE_LINE), date=copied.isoformat())
        commit = land(project, ONE_LINE, authored=authored.isoformat(), date="2026-02-01T00:00:00Z")
        task = project.mine(gate=Gate(margin_days=margin))[commit]
        assert task.change.first_public_at == min(authored, copied)
        assert task.unfinished == (min(authored, copied) >= CUTOFF + timedelta(days=margin))

    check()


texts = st.lists(st.sampled_from([b"a", b"ab", b" a", b"b ", b""]), max_size=8).map(b"\n".join)


@given(texts, texts, texts)
def test_the_deltas_of_two_steps_add_up_to_that_of_the_whole(first, second, third):
    def delta(old, new):
        return delta_of({"file": ([old], [new])})

    whole = delta(first, third)
    assert whole.total([delta(first, second), delta(second, third)]) == whole
    # A second file of the same name turns off the skipping of common ends.
    assert delta_of({"file": ([first, b"x"], [third, b"x"])}) == whole
