"""The passages that mining collects for a problem statement."""

from freshbench.formats.prose_cleanup import tidy
from freshbench.mine.statement_sources import template_lines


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


def test_a_form_leaves_only_what_was_typed_into_it(project):
    form = "Replace this line with a clear account of the bug.\n"
    commit = project.commit("Add a form", {".github/ISSUE_TEMPLATE/bug.md": form})
    typed = (
        f"<!-- Thanks for writing!\nSearch first. -->\n### Checklist\n\n- [x] I searched\n\n### Bug\n\n{form}"
        "It hangs ![shot](https://img.invalid/1.png)\n\n```html\n<!-- kept -->\n/home/someone/app.py\n```\n\n"
        "### Logs\n\n_No response_\n\n### Environment\n\nLinux"
    )
    text = tidy(typed.replace("\n", "\r\n"), lambda _: False, template_lines(project.repository, commit), is_issue=True)
    assert text == "### Bug\n\nIt hangs\n\n```html\n<!-- kept -->\n/home/user/app.py\n```"
