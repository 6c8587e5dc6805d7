"""What is taken out of a statement, and what must stay."""

import pytest

from freshbench.model.examples import Symptoms
from freshbench.model.statement import Passage
from support.records import example
from support.statements import CORE, FIXED, GOOD, TEST, TESTS


def issue(text):
    return [Passage(kind="issue", source="issue #7", text=text)]


@pytest.mark.parametrize(
    "giveaway",
    [
        "It becomes `return text[: max(width, 0)].rstrip()`.",
        "Like this:\n\n    return text[:max(width,0)]\\\n        .rstrip()",
        "Slicing with [: max(width, 0)] is safe.",
        "The fix is to clamp the width first.",
        "Clamp the width before slicing.",
        "## Solution\n\nThe width never goes below zero.",
        "Changes:\n- the width never goes below zero",
        "See test_negative_width for a case.",
        "Clamps the width first.",
        "The fix clamps the width.",
        "**Root cause:** the slice takes the width as it is.",
        "It has `rstrip()` instead of `[:width]`.",
        "Add a regression test.",
        "Signed-off-by: Dev <dev@corp.invalid>\nFixes: #12",
    ],
)
def test_a_commit_loses_what_gives_the_fix_or_is_about_the_work(change, giveaway):
    stated = change(f"{GOOD}\n\n{giveaway}")
    assert (stated.text, stated.flags) == (GOOD, {})


def test_each_removal_is_recorded_with_its_cause(change):
    [removal] = change(f"{GOOD}\n\nThe fix is to clamp it.").task.fairness.removed
    assert (removal.text, removal.why) == ("The fix is to clamp it.", "gives the cause or the plan")


def test_a_title_that_gives_its_means_becomes_a_hint_and_is_not_cut(change):
    title = "Fix shorten() dropping letters for a negative width by clamping it at zero"
    stated = change(f"{title}\n\n{GOOD}")
    assert (stated.text, stated.task.fairness.hints) == (GOOD, title)


def test_hints_hold_the_cause_and_the_plan_and_no_code_of_the_fix(change):
    plan = "Clamp the width first. That is cheap."
    stated = change(f"{GOOD}\n\n{plan}\n\nIt becomes `return text[: max(width, 0)].rstrip()`.")
    assert (stated.text, stated.task.fairness.hints) == (GOOD, plan)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("releasenotes/notes/width.yaml", f"---\nfixes:\n  - |\n    {GOOD}\n"),
        (".changeset/width.md", f"---\n'pkg': patch\n---\n\n{GOOD}\n"),
        ("doc/changelog/width.rst", f".. change::\n    :tags: bug, core\n\n    {GOOD}\n"),
    ],
)
def test_a_changelog_entry_is_preferred_and_loses_its_markup(change, path, text):
    assert change("Rework the slice in shorten for odd widths of a text", files={path: text}).text == GOOD


def test_the_message_of_a_merged_branch_is_preferred_to_the_merges_short_title(change, project):
    project.switch("topic", "main")
    project.commit(GOOD, {"pkg/core.py": FIXED, "tests/test_core.py": TESTS + TEST})
    project.switch("main")
    assert change.stated(project.merge("topic", "Widths (#4)", committer="GitHub")).text == GOOD


def test_a_sentence_that_pointed_to_another_change_leaves_nothing_behind(change):
    assert change(f"Fix it\n\n{GOOD} It broke in #12.").text.endswith(GOOD)


def test_a_private_helper_of_the_fix_is_not_named(change):
    source = CORE.replace("text[:width]", "_at_least_zero(text, width)") + "def _at_least_zero(text, width): ...\n"
    assert change(f"{GOOD}\n\nThe new _at_least_zero does that.", source).text == GOOD


def test_an_issue_is_preferred_and_keeps_its_steps_and_examples(change):
    report = (
        "shorten() with a negative width\n\nCall shorten with a width below zero. Check the text:\n\n"
        "```python\n>>> shorten('abc', -1)\n'ab'\n```\n\n### Expected\n\nAn empty string."
    )
    stated = change(passages=issue(f"{report}\n\n### Possible fix\n\nNever go below zero."))
    assert (stated.text, stated.task.candidate.statement_sources) == (report, ("issue #7",))


def test_an_issue_that_says_too_little_is_joined_by_the_commit(change):
    stated = change(passages=issue("shorten is broken"))
    assert stated.text == f"shorten is broken\n\n{GOOD}"
    assert len(stated.task.candidate.statement_sources) == 2


def test_a_reporters_patch_goes_and_a_diff_of_outputs_stays(change):
    outputs = "```diff\n-expected nothing at all\n+ab\n```"
    patch = "```diff\n-    return text[:width]\n+    return text[:width] if width > 0 else ''\n```"
    assert change(passages=issue(f"{GOOD}\n\n{outputs}\n\n{patch}")).text == f"{GOOD}\n\n{outputs}"


def test_an_example_that_became_the_hidden_test_stays_under_another_name(change):
    stated = change(passages=issue(f"{GOOD}\n\n```\ndef test_negative_width():\n    shorten('abc', -1)\n```"))
    assert "def example():\n    shorten('abc', -1)" in stated.text
    assert not stated.flags


@pytest.mark.parametrize("label", ["Fix:(issue_2254) ", "fix(#12): ", "Fix:", "Fixed : ", "Bug fix (gh-7): "])
def test_the_type_of_a_title_is_no_hint_however_it_is_written(change, label):
    assert change(label + GOOD).text == GOOD


def test_a_squash_keeps_only_the_commits_that_are_about_the_software(change):
    aside = "Two runners start the suite on each platform."
    message = f"👷 ci: widen the matrix (#5)\n\n{aside}\n\n* 🐛 fix: {GOOD}\n\n* :memo: docs(guide): more\n\n{aside}"
    assert change(message, files={"changelog.d/5.doc.md": "The guide has a matrix.\n"}).text == GOOD


@pytest.mark.parametrize(
    ("call", "sentence"),
    [
        ("abs(width)", "It becomes `abs(width)`."),
        ("_tidy(text)", "The result now goes past _tidy."),
        ("textwrap.fill(text)", "It is done with `textwrap.fill`."),
    ],
)
def test_what_the_fix_starts_to_call_is_not_named(change, project, call, sentence):
    project.commit("Add a helper", {"pkg/helpers.py": "def _tidy(text): ...\n"})
    assert change(f"{GOOD}\n\n{sentence}", CORE.replace("text[:width]", call)).text == GOOD


@pytest.mark.parametrize(
    "message",
    [
        "Fix formatting of negative widths in shorten, which drops letters",
        "Fix docstrings in a text being dropped by shorten with a negative width",
        "Use the default width when shorten gets a negative width for the text",
        f'{GOOD}\n\nCall shorten("abc", -1) to see it.',
        f'{GOOD}\n\nA width of -1 gives "".\n\nA width of 1 gives "a".',
    ],
)
def test_behaviour_that_reads_like_a_chore_a_step_or_a_repeat_stays(change, message):
    stated = change(message)
    assert (stated.text, stated.flags) == (message, {})


def test_a_step_of_a_squash_that_may_have_been_undone_is_left_out(change):
    assert change(f"{GOOD} (#5)\n\n* let shorten raise an error for any odd negative width\r\n\r\n* undo").text == GOOD


SHOWN = Symptoms(
    version=1,
    examples=[example("last()").model_copy(update={"test": "tests/test_core.py::test_negative_width"})],
    seconds=0,
)


@pytest.mark.parametrize(
    ("title", "is_kept"),
    [("Fix shorten() dropping letters", True), ("Wrap the negative width in shorten", False), ("first pass", False)],
)
def test_beside_examples_a_title_stays_only_if_it_names_a_symptom(change, title, is_kept):
    stated = change(f"{title}\n\n{GOOD}", symptoms=SHOWN)
    assert stated.text.partition("## Examples")[0].strip() == (title if is_kept else "")
    assert (GOOD in stated.task.fairness.hints, stated.flags) == (True, {})


def test_beside_examples_a_changelog_entry_gives_only_its_first_sentence(change):
    stated = change("Fix", files={"CHANGES.md": f"- {GOOD} The width is now clamped.\n"}, symptoms=SHOWN)
    assert stated.text.startswith(f"{GOOD}\n\n## Examples")
    assert "The width is now clamped." in stated.task.fairness.hints
