"""Which tasks are held, whoever wrote the statement."""

import pytest

from freshbench.model.review_decision import Decision
from freshbench.model.statement import Passage, ReviewFlag
from freshbench.statement.writer import write_statement
from support.records import with_part
from support.statements import CORE, FIXED, GOOD, TEST, TESTS, Change, Stated, copy_of


@pytest.fixture(scope="module")
def numbered_change(library, tmp_path_factory):
    change = Change(copy_of(library, tmp_path_factory.mktemp("numbered")))
    return change, change("Fix (#4711)").task.change.fix_commit


@pytest.mark.parametrize("message", ["Fix bug", "Fixes #12", "Fix shorten (#12)", "Update core.py", "wip"])
def test_a_message_that_says_nothing_is_thin(change, message):
    assert list(change(message).flags) == ["thin_statement"]


def test_a_message_that_says_only_how_is_thin_once_that_is_gone(change):
    stated = change("Use `text[: max(width, 0)].rstrip()` so that shorten gives an empty string for a negative width")
    assert (stated.text, list(stated.flags)) == ("", ["thin_statement"])


def test_a_message_about_other_work_is_thin(change):
    stated = change("Prepare the spring meeting's agenda, speakers, rooms and catering")
    assert "about other work" in stated.flags["thin_statement"]


def test_a_larger_fix_needs_more_words(change):
    message = "Make shorten() give an empty string for a negative width"
    small = change(message)
    assert not small.flags
    more = "".join(f"step{number} = {number}\n" for number in range(40))
    assert "needs 10" in change(f"{message}.", FIXED + more, TEST + TEST.replace("_w", "_W")).flags["thin_statement"]


@pytest.mark.parametrize(
    ("leak", "what"),
    [
        ("return text[: max(width, 0)].rstrip()", "a line of the fix"),
        ("```\nreturn text[\n    :max(width,0)\n].rstrip()\n```", "a line of the fix"),
        ("Try [: max(width, 0)].", "code of the fix"),
        ("See #99.", "an identifying reference"),
        ("See https://forge.invalid/acme/project/pull/1.", "an identifying reference"),
        ("It is PROJ-12.", "an identifying reference"),
        ("Ask dev@corp.invalid.", "an identifying reference"),
        ("It is number 4711.", "an identifying reference"),
        ("It is in {commit}.", "an identifying reference"),
        ("Make test_negative_width pass.", "the name of a hidden test"),
    ],
)
def test_a_written_statement_is_held_for_a_leak_and_not_edited(numbered_change, leak, what):
    change, commit = numbered_change
    text = f"{GOOD}\n\n{leak.replace('{commit}', commit[:9])}"
    stated = change.stated(commit, written=text)
    assert what in stated.flags["statement_leak"]
    assert stated.text == text


def test_a_written_statement_without_a_leak_is_not_held(numbered_change):
    change, commit = numbered_change
    assert not change.stated(commit, written=GOOD).flags


def test_a_line_that_the_fix_copies_leaks_except_in_a_traceback(change, project):
    line = "return text[width:].lstrip()"
    project.commit("Add tail", {"pkg/tail.py": f"def tail(text, width):\n    {line}\n"})
    stated = change(source=f"{FIXED}def rest(text, width):\n    {line}\n", written=f"{GOOD} Write `{line}`.")
    assert line in stated.flags["statement_leak"]
    traceback = f'{GOOD}\n\n    File "tail.py", line 2\n      {line}'
    assert not change.stated(stated.task.change.fix_commit, written=traceback).flags


def test_a_short_line_leaks_where_it_stands_alone(change):
    stated = change(
        source=CORE.replace("    return", "    width += 1\n    return"), written=f"{GOOD}\n\n    width += 1"
    )
    assert "width += 1" in stated.flags["statement_leak"]


def test_what_a_docstring_gains_is_quoted_and_is_no_leak(change):
    wanted = "A negative width gives an empty string."
    stated = change("Fix shorten", FIXED.replace("a width.", f"a width.\n\n    {wanted}\n    "))
    assert stated.text.endswith(f"says:\n\n```text\n{wanted}\n```")
    assert "Cut a text" not in stated.text
    assert not stated.flags


def test_quoted_documentation_loses_its_markup(change):
    lines = [
        ".. note:: A negative width gives ``''``, as :ref:`Cutting <cutting-texts>` and :func:`~pkg.cut` explain::",
        ".. code-block:: python\n       :linenos:",
        ":param int width: The number of letters to keep.",
        ":raises TypeError: For other widths.",
    ]
    stated = change("Fix shorten", FIXED.replace("a width.", "\n\n    ".join(["a width.", *lines, ""])))
    assert stated.text.endswith(
        "```text\nnote: A negative width gives `''`, as `Cutting` and `pkg.cut` explain:\n\n"
        "`width`: The number of letters to keep.\n\nraises TypeError: For other widths.\n```"
    )
    assert not stated.flags


def test_a_written_statement_may_not_name_the_fixs_private_helper(change):
    stated = change(source=f"{FIXED}def _clamped(width): ...\n", written=f"{GOOD} Write _clamped for that.")
    assert "a private name" in stated.flags["statement_leak"]


def test_many_entries_are_a_broad_change_even_on_one_topic(change):
    entries = "".join(f"- shorten() accepts {what}.\n" for what in ("bytes", "lists", "paths", "tuples"))
    assert "4 entries" in change(files={"CHANGES.md": entries}).flags["broad_change"]


def test_unrelated_changelog_entries_are_a_broad_change(change):
    entries = "- shorten() gives an empty string for a negative width.\n- Colours can be named in Welsh.\n"
    assert "2 unrelated topics" in change(files={"CHANGES.md": entries}).flags["broad_change"]


def test_entries_on_one_topic_are_one_change(change):
    entries = "- shorten() gives an empty string for a negative width.\n- shorten() leaves no space at the end.\n"
    assert not change(files={"CHANGES.md": entries}).flags


def test_unrelated_issues_are_a_broad_change(change):
    issues = [Passage(kind="issue", source="issue", text=text) for text in (GOOD, "Colours cannot be named in Welsh")]
    assert "The change closes 2 issues" in change(passages=issues).flags["broad_change"]


def test_a_branch_of_unrelated_commits_is_a_broad_change(change, project):
    project.switch("topic", "main")
    project.commit(GOOD, {"pkg/core.py": FIXED, "tests/test_core.py": TESTS + TEST})
    project.feature("welsh", "Name colours in Welsh")
    project.switch("main")
    merge = project.merge("topic", "Merge pull request #4 from fan/topic", committer="GitHub")
    assert "Name colours in Welsh" in change.stated(merge).flags["broad_change"]


def test_a_release_is_a_broad_change(change):
    assert "The change is a release" in change(f"Release v2.1.0\n\n{GOOD}", f"{CORE}NEXT = 2\n").flags["broad_change"]


def test_long_entries_are_not_one_topic_for_one_word(change):
    entries = f"- {GOOD}\n- A text may name colours, shapes, sizes and numbers in Welsh, Irish, Breton or Manx.\n"
    assert "broad_change" in change(files={"docs/versionhistory.rst": entries}).flags


MOCKED = "def test_new(mocker):\n    assert mocker.patch('subprocess.run').call_args\n"
COLOURS = [f"colour{letter}" for letter in "abcdefghi"]
ISSUES = [Passage(kind="issue", source="issue", text=text) for text in (GOOD, "Colours cannot be named in Welsh")]
EARLIER_DETAILS = {
    "The statement holds a look-up key and the name of a hidden test.": {
        "written": f"{GOOD} See #99 and test_negative_width."
    },
    "The statement has 1 telling words; a fix of 1 lines needs 5.": {"message": "Fix shorten"},
    "The tests need 9 new values, and to list them would give the fix.": {
        "source": f"{FIXED}KNOWN = {COLOURS}\n",
        "tests": f"def test_new():\n    assert core.shorten({' '.join(COLOURS)!r})\n",
    },
    "The tests check the calls of run, which the statement does not give.": {
        "source": CORE.replace("text[:width]", "subprocess.run(text)"),
        "tests": MOCKED,
    },
    "It closes 2 issues, on 2 unrelated topics.": {"passages": ISSUES},
    "Its changelog has 4 entries.": {
        "files": {
            "CHANGES.md": "".join(f"- shorten() accepts {what}.\n" for what in ("bytes", "lists", "paths", "sets"))
        }
    },
    "Its commits have 2 subjects, on 2 unrelated topics.": {
        "passages": [issue.model_copy(update={"kind": "commit", "paths": ("tests/a.py",)}) for issue in ISSUES]
    },
    "It is a release.": {"message": f"Release v2.1.0\n\n{GOOD}"},
}


@pytest.mark.parametrize(("detail", "options"), EARLIER_DETAILS.items(), ids=[text[:30] for text in EARLIER_DETAILS])
def test_an_approval_holds_after_a_flag_is_reworded(change, detail, options):
    task = change(**options).task
    [flag] = task.fairness.doubts
    earlier_flag = ReviewFlag(reason=flag.reason, detail=detail)
    earlier = task.updated(fairness=task.fairness.model_copy(update={"doubts": (earlier_flag,)}))
    approval = Decision(
        commit=task.change.fix_commit, verdict="approve", reasons=[flag.reason], seen=earlier.under_review
    )
    assert flag.detail != detail
    assert task.updated(decision=approval).is_lifted(flag)


def test_a_dependency_with_its_version_is_not_taken_for_an_address(change):
    task = change().task
    added = ("flate2@1.1.9", "github.com/acme/tea@v1.0.0")
    environment = task.snapshot.environment.model_copy(update={"added_to_build": added})
    stated = Stated(write_statement(change.project.repository, with_part(task, "snapshot", environment=environment)))
    assert "`flate2@1.1.9`" in stated.text
    assert stated.flags == {}


def test_a_name_that_the_tests_need_is_no_leak_though_a_test_has_it_too(change):
    source = f"{FIXED}\n\ndef test_width(text):\n    return len(text)\n"
    stated = change(source=source, tests="def test_width():\n    assert core.test_width('ab') == 2\n")
    assert "test_width" in stated.interface
    assert "statement_leak" not in stated.flags
