import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.formats.prose_cleanup import strip_references


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Stop a hang (#470)", "Stop a hang"),
        ("Stop a hang (fixes #1, closes acme/project#2).", "Stop a hang."),
        ("Fix #357: Convert decorators", "Convert decorators"),
        ("Stop a hang, fixes GH-12.", "Stop a hang."),
        ("Stop a hang. Fixes #1 and #2.\n\nRefs: #3 #4", "Stop a hang."),
        ("It broke in commit 1a2b3c4d when sorting.", "It broke in [removed] when sorting."),
        ("- Keep order. :issue:`12` :pr:`13`", "- Keep order."),
        ("- Keep order. {issue}`12`, {pr}`13`", "- Keep order."),
        ("- Keep order ([#5](https://forge.invalid/a/b/pull/5))", "- Keep order"),
        ("Follow [the spec](https://spec.invalid/x).", "Follow the spec."),
        ("Follow `the spec <https://spec.invalid/x>`_.", "Follow the spec."),
        ("Keep order.\n\nSee https://forge.invalid/a/b/issues/5.", "Keep order."),
        ("Keep order\n\nSigned-off-by: A <a@b.invalid>\nCo-authored-by: B", "Keep order"),
        ("Keep order\n\n(cherry picked from commit 1a2b3c4d)", "Keep order"),
        ("[PROJ-4711] Keep order (bug 4711, AB#4711)", "Keep order"),
        ("Keep order (@fan) (thanks Łucja Fan)\n\nCredit: A Fan\n\nRegards,\nA Fan", "Keep order"),
        ("Keep order. See answers.example.io/q/4711.", "Keep order."),
        ("It fails in /home/fan/app.py.", "It fails in /home/user/app.py."),
        ('Parse `get("https://shop.invalid/a?b=1")`.', 'Parse `get("https://example.com/a?b=1")`.'),
        ("Keep order. Thanks to @fan!", "Keep order. Thanks to [removed]!"),
        ("Stop a hang (" + " ".join(f"#{n}" for n in range(60)) + " and so on)", "Stop a hang ( and so on)"),
    ],
)
def test_look_up_keys_go_and_prose_stays(text, expected):
    assert strip_references(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "The @cached decorator defaced 1000000 rows with #ff0000 and 0x1a2b3c4d.",
        "Parse http://example.com/a and user@example.org as `handlers[0](event)` does.",
        "UTF-8, SHA-256, ed25519, 1e10000, `#123456`, `@media` and @property are read.",
        "Note: this fails.\n\n    [table]\n    key = 1",
    ],
)
def test_text_that_only_looks_like_a_key_is_kept(text):
    assert strip_references(text) == text


KEYS = ["#4711", "a/b#4711", "GH-4711", "issue 4711", "a4711bcd", "https://x.invalid/4711", "u4711@x.invalid"]
WORDS = ["parser", "Fixes", "in", "see", "and", "(", ")", "-", "\n", ".", ",", "\0"]


@given(st.lists(st.sampled_from(KEYS + WORDS), max_size=12))
def test_no_key_survives_and_no_other_word_is_lost(parts):
    text = strip_references(" ".join(parts))
    assert "4711" not in text
    assert "\0" not in text
    assert text.count("parser") == parts.count("parser")


def test_a_draft_joins_the_title_the_branch_and_the_changelog(project):
    old = "Changes\n=======\n\n- An older entry.\n"
    project.commit("Start a changelog", {"CHANGES.rst": old})
    project.switch("topic", "main")
    work = project.feature("one", "Count from one\n\nZero confused people.\n\nCloses #3")
    entry = "Version 2.0\n-----------\n\n- Count from one.\n- ``one()`` is public. :pr:`4`\n"
    project.commit("Update CHANGES.rst", {"CHANGES.rst": old.replace("- An", f"{entry}\n  - An")})
    project.commit("Apply suggestions from code review", {"changelog.d/4.change.md": "Zero is gone.\n"})
    project.switch("main")
    merge = project.merge("topic", "Merge pull request #4 from fan/topic\n\nFix the counting")

    candidate = project.mine()[merge].candidate

    assert candidate.statement.split("\n\n") == [
        *("Fix the counting", "Count from one", "Zero confused people."),
        *("`one()` is public.", "Zero is gone."),
    ]
    assert candidate.statement_sources == (
        *(f"commit {merge}", f"commit {work}"),
        *("changelog CHANGES.rst", "changelog changelog.d/4.change.md"),
    )


def test_a_whole_releases_notes_are_not_a_statement(project):
    project.write({"NEWS.md": "".join(f"- Entry {number}\n" for number in range(50))})
    commit = project.feature("one")
    assert project.mine()[commit].candidate.statement == "Add one"


def test_a_housekeeping_subject_stays_when_there_is_nothing_else(project):
    commit = project.feature("one", "Fix typo (#3)")
    assert project.mine()[commit].candidate.statement == "Fix typo"


def test_an_older_entry_that_is_only_reworded_is_not_part_of_the_statement(project):
    old = "- Sorting keeps equal rows in their first order across pages.\n"
    project.commit("Start a changelog", {"NEWS.md": old})
    project.write({"NEWS.md": old.replace("Sorting", "`table.Sorting`") + "- Counting starts higher.\n"})
    commit = project.feature("one")
    assert project.mine()[commit].candidate.statement == "Add one\n\nCounting starts higher."
