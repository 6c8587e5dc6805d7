import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.mine.issues.references import ReferenceParser

REFERENCES = ReferenceParser(["Acme/Project", "old/name"], ["PROJ-12", "PROJ-13"])
SITE = "https://github.com/acme/project"


def names(refs):
    return " ".join(map(str, refs))


@pytest.mark.parametrize(
    "text",
    [
        *("Fixes #12", "closes: #12.", "RESOLVED #12", "Implements #12", "Stop a hang, closing #12", "Fixes#12"),
        *("Fixes GH-12", "fix issue 12", "(fixes issue12)", "Fixes the issue #12", "**Fixes:** #12", "fix(#12): x"),
        *("Fixes ACME/project#12", "Fixes old/name#12", "Closes acme#12", "This\r\nfixes\r\n#12", "A fix for #12"),
        *(f"Fixes {SITE}/issues/12#issuecomment-5.", f"Fixes <{SITE}/issues/12>", f"Fixes [it]({SITE}/issues/12)"),
        *("Closes https://gitlab.com/acme/project/-/issues/12", "Stop it\n\nIssue: #12\n", "- [x] closes #12"),
        *("Do not crash and fix #12", "This not only fixes #12", "Fixes #12 (#20)", "Fixes #12, see #5"),
        *("Fixes #12 but does not fix #13", "Fixes #12\n#13 is another matter", "- Fixes #12\n- #13 stays open"),
    ],
)
def test_a_closing_keyword_is_found_in_each_form(text):
    assert names(REFERENCES.closed(text)) == "#12"


@pytest.mark.parametrize(
    "text",
    [
        *("Fixes #1, #2 and #3", "Closes: #1 #2 #3", "Fixes #1, fixes #2, and resolves #3", "Closes issues #1/#2 & #3"),
        *("Fixes:\n- #1\n- #2\n- #3\n\n#4 is next", "Fixes #1, #2,\nand #3", f"Fix #1, GH-2, and {SITE}/issues/3"),
    ],
)
def test_a_keyword_covers_its_whole_list(text):
    assert names(REFERENCES.closed(text)) == "#1 #2 #3"


@pytest.mark.parametrize(
    "text",
    [
        *("does not fix #12", "Doesn't fully resolve #12 and #13", "won\u2019t close #12", "without fixing #12"),
        *("see #5", "regression from #50", "Fixed in #12", "Refs: #12", "prefix #12", "Broken by the fix for #12"),
        *(
            "Like the table fix for #12",
            "Note the key fix (#12)",
            "## Fixes\n\n#12 broke it",
            "Fix #82aaff",
            "Fix #000",
        ),
        *("<!-- Write: Fixes #123 -->", "```\nFixes #12\n```", "> Fixes #12", "<blockquote>Fix #12</blockquote>"),
        *("Fixes UTF-8 and SHA-256", "Fixes https://example.org/page#12", "Fix &#12;", "Issue #12 made this worse"),
    ],
)
def test_a_mention_or_a_denial_closes_nothing(text):
    assert REFERENCES.closed(text) == []


def test_another_repository_s_issue_keeps_its_name():
    text = "Fixes Other/Lib#1, tool#2, a/b/c#3 and https://gitlab.com/a/b/c/-/issues/4"
    assert names(REFERENCES.closed(text)) == "other/lib#1 acme/tool#2 a/b/c#3 a/b/c#4"
    assert names(ReferenceParser(["project"]).closed(f"Fixes {SITE}/issues/12")) == "#12"


def test_a_key_counts_only_in_a_project_that_a_tracker_holds():
    text = "Fixes proj-12, PROJ-99 and https://jira.example.com/browse/PROJ-13. Fixes ABC-1. See PROJ-5.\n\nPROJ-7"
    assert names(REFERENCES.closed(text)) == "PROJ-12 PROJ-99 PROJ-13 PROJ-7"
    assert ReferenceParser(["acme/project"]).closed(text) == []


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        *((s, "#12") for s in ("Stop a hang (#12)", "#12: Stop a hang", "[#12] Stop", "Issue 12: Stop", "gh-12: Stop")),
        *(
            (s, "#12")
            for s in ("Stop a hang (issue12)", "Stop a hang #12", "fix: #12 stop a hang", "Backport #12 to 2.x")
        ),
        ("Stop a hang (#12) (#20)", "#12 #20"),
        ('Revert "Stop a hang (#12)" (#20)', "#20"),
        ("PROJ-12 Read UTF-8, broken since PROJ-13", "PROJ-12"),
        *((s, "") for s in ("Tidy #12", "Restore a test from #12", "Add tests (#12 followup)", "Add a note for #12")),
        *((s, "") for s in ("Stop a hang (see issue 12)", "Work around but do not fix #12")),
    ],
)
def test_what_a_subject_is_filed_under(subject, expected):
    assert names(REFERENCES.in_subject(subject)) == expected


@pytest.mark.parametrize(
    "entry",
    [
        *(
            "- Stop it. :issue:`12` :pr:`20`",
            "- Broken in 8.4 by {issue}`5`.\n  {issue}`12` {pr}`20`",
            "* Stop it (#12)",
        ),
        *(f"([#12]({SITE}/issues/12) [#20]({SITE}/pull/20))", f"`#12 <{SITE}/issues/12>`_", "(issue12, pr20 by x)"),
    ],
)
def test_a_changelog_entry_names_its_issue(entry):
    assert names(REFERENCES.in_changelog(entry)) == "#12"


def test_entries_about_other_changes_name_nothing():
    text = "- Old. :issue:`5` :pr:`6`\n- Also. :issue:`7`\n- New. :issue:`12, 13` :pr:`20`"
    assert names(REFERENCES.in_changelog(text, "20")) == "#12 #13 #7"
    assert names(REFERENCES.in_changelog(text, "21")) == "#5 #7 #12 #13"
    assert REFERENCES.in_changelog("- Stop it (#12)\n" * 41) == []


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        *(
            (p, "#12")
            for p in ("changelog.d/12.change.md", "news/12.bugfix", "changes/12.feature.1.rst", "news.d/12.md")
        ),
        *((p, "#12") for p in ("changelogs/fragments/12-stop.yml", "NEWS.d/2026-01-12-10-00.gh-issue-12.aB3.rst")),
        ("changes/PROJ-12.bugfix.md", "PROJ-12"),
        *((p, "") for p in ("releases/2.1.0.rst", "changes/2026.md", "releases/2.x.rst", "news/+12.bugfix", "NEWS.md")),
        *((p, "") for p in ("changelog.d/20260112_100000_dev.rst", "changelog.d/utf-8.bugfix.md")),
    ],
)
def test_a_fragment_is_named_for_its_issue(path, expected):
    assert names(REFERENCES.in_fragment_name(path)) == expected


@pytest.mark.parametrize(
    ("branch", "expected"),
    [
        *((b, "#12") for b in ("issue-12", "fix-12", "dev/fix/issue-12-hang", "issue#12", "12-stop-a-hang", "gh-12")),
        ("feature/proj-12-hang", "PROJ-12"),
        *((b, "") for b in ("patch-1", "fix-3.14", "3.13-testing", "docs-fix-01", "revert-20-issue-12", "fix-32-bit")),
        *((b, "") for b in ("fix-2026-01-12", "sync-gh-104916", "fix-utf-8", "prefix-12")),
    ],
)
def test_a_branch_is_named_for_its_issue(branch, expected):
    assert names(REFERENCES.in_branch_name(branch)) == expected


@given(
    st.sampled_from(["Fixes", "close", "Resolved:", "implements issues"]),
    st.lists(
        st.tuples(st.sampled_from(["#", "GH-", "acme/project#", f"{SITE}/issues/"]), st.integers(1, 10**6)), min_size=1
    ),
    st.sampled_from([", ", " and ", " ", ", and "]),
)
def test_any_list_is_read_whole_unless_it_is_denied(keyword, items, separator):
    text = f"{keyword} {separator.join(f'{form}{number}' for form, number in items)}."
    assert [ref.key for ref in REFERENCES.closed(text)] == [str(number) for _, number in items]
    assert REFERENCES.closed(f"This does not {text}") == []


@given(
    st.lists(
        st.sampled_from(["Fixes ", "#", "12", ":issue:`", "`", "[", "](", ")", SITE, "/issues/", "\n"]) | st.text()
    )
)
def test_any_text_gives_only_keys_that_it_holds(pieces):
    text = "".join(pieces)
    found = (*REFERENCES.closed(text), *REFERENCES.in_subject(text), *REFERENCES.in_changelog(text))
    assert all(ref.key.isascii() and set(ref.key) <= set(text.upper()) for ref in found)
