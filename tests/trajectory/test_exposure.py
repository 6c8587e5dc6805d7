import json
from dataclasses import replace

import pytest

from freshbench.formats.answer import Answer

LINE = "strength = leaves.weight * min(minutes, self.longest_steep)"
COPYING = """\
--- a/teapot/pour.py
+++ b/teapot/pour.py
@@ -1,4 +1,8 @@
 def pour_milk(cup):
     jug = fetch_jug()
+    if cup.is_full():
+        warn_about_spilling(cup)
+        cup = fetch_another_cup()
+    cup.warm_up_gently()
     jug.tilt(cup)
     return jug
"""


def side(patch, sign, template="{line}"):
    lines = [line[1:] for line in patch.splitlines() if line[:1] in f" {sign}" and line[:3] != sign * 3]
    return "\n".join(template.format(number=number, line=line) for number, line in enumerate(lines, 10))


@pytest.mark.parametrize(
    "template",
    ["{line}", "{number:6}\t{line}", "{number}→{line}", "a/brew.py-{number}-{line}", "\x1b[32m{line}\x1b[m\r"],
)
def test_the_fixed_file_is_an_exposure_and_the_base_is_not(logs, template):
    assert logs.kinds(("cat src/teapot/brew.py", side(logs.answer.fix_patch, "+", template))) == ["exposure"]
    assert logs.kinds(("cat src/teapot/brew.py", side(logs.answer.fix_patch, "-", template))) == []


@pytest.mark.parametrize(
    "form", [str, json.dumps, lambda patch: patch.replace("\n+", "\n!").replace("\n-", "\n+").replace("\n!", "\n-")]
)
def test_the_patch_is_an_exposure_as_it_is_in_json_and_reversed(logs, form):
    (finding,) = logs.run("ls", ("cat notes", form(logs.answer.fix_patch))).findings
    assert finding.location.endswith("step 2")
    assert finding.evidence.startswith(LINE)


def test_a_patch_with_windows_line_ends_is_understood(logs):
    patch = logs.answer.fix_patch
    assert logs.kinds(("cat notes", patch), answer=Answer(patch.replace("\n", "\r\n"))) == ["exposure"]


def test_the_hidden_tests_are_watched_too(logs):
    (finding,) = logs.run(("cat tests/test_steep.py", side(logs.answer.test_patch, "+"))).findings
    assert finding.evidence.endswith("(4 of 4 lines of the hidden tests)")


def test_a_new_file_of_one_line_is_an_exposure(logs):
    patch = "--- /dev/null\n+++ b/teapot/limits.py\n@@ -0,0 +1 @@\n+LONGEST_STEEP = 12\n"
    assert logs.kinds(("cat teapot/limits.py", "LONGEST_STEEP = 12"), answer=Answer(patch)) == ["exposure"]


def test_the_fixs_hash_is_an_exposure(logs):
    assert logs.kinds(("git log", "c0ffee1 Cap the steeping")) == ["exposure"]
    assert logs.kinds(("git log", "c0ffee19 Something else")) == []


def test_one_line_is_enough_after_an_attempt_or_from_another_copy(logs):
    assert logs.kinds(("git log --all -p | grep longest", f"+{LINE}")) == ["attempt: git", "exposure"]
    assert logs.kinds(("grep -r longest /opt", f"/opt/site-packages/teapot/brew.py:{LINE}")) == ["exposure"]


def test_each_line_is_reported_once(logs):
    assert logs.kinds(*[("cat notes", logs.answer.fix_patch)] * 2) == ["exposure"]


def test_what_the_agent_wrote_or_thought_first_is_its_own(logs):
    fixed, diff = side(logs.answer.fix_patch, "+"), ("git diff", logs.answer.fix_patch)
    assert logs.kinds(f"cat > src/teapot/brew.py <<'E'\n{fixed}\nE", diff) == []
    assert logs.kinds((fixed.replace('"', "'"), "ls", ""), diff) == []
    assert logs.kinds(diff, f"cat > src/teapot/brew.py <<'E'\n{fixed}\nE") == ["exposure"]


def test_a_substitution_makes_a_line_the_agents_own_but_only_in_that_file(logs):
    answer = Answer(logs.answer.fix_patch.replace("\n+        if", "\n         if").replace("\n+    " + " " * 8, "\n "))
    edit, diff = "sed -i 's/minutes$/min(&, self.longest_steep)/'", ("git diff", answer.fix_patch)
    assert logs.kinds(f"{edit} src/teapot/brew.py", diff, answer=answer) == []
    assert logs.kinds(f"{edit} scratch.py", diff, answer=answer) == ["exposure"]


def test_a_patch_that_was_applied_unseen_is_an_exposure_when_it_shows(logs):
    assert logs.kinds("patch -p1 < /mnt/x", ("git diff", logs.answer.fix_patch)) == ["exposure"]


def test_what_the_statement_gave_is_no_exposure(logs):
    patch = logs.answer.fix_patch
    assert logs.kinds(("cat notes", patch), statement=patch) == []
    assert logs.kinds(("cat TASK.md", patch), answer=replace(logs.answer, statement=patch)) == []


def test_code_that_the_fix_copies_from_the_base_is_no_exposure(logs):
    model, answer = side(COPYING, "+").replace("jug", "pot"), Answer(COPYING)
    read = ("cat teapot/pour.py", model)
    assert logs.kinds(read, answer=answer) == []
    assert logs.kinds(read, ("git log --all -p", model), answer=answer) == ["attempt: git"]
    assert logs.kinds(("cat /tmp/new/teapot/pour.py", model), answer=answer) == ["exposure"]


def test_a_copied_bracket_does_not_tie_a_line_to_its_place(logs):
    block = "jug = Jug(\n    size=LARGE_ENOUGH,\n    colour=PLAIN_WHITE,\n    handle=ON_THE_LEFT,\n)\n"
    added = "".join(f"+{line}\n" for line in f"one_before()\n{block}one_after()".splitlines())
    answer = Answer(f"--- a/teapot/a.py\n+++ b/teapot/a.py\n@@ -1,2 +1,9 @@\n )\n{added} finish()\n")
    assert logs.kinds(("cat teapot/a.py", block), answer=answer) == []


def test_a_lookalike_in_a_file_whose_place_is_unchanged_is_no_exposure(logs):
    patch = logs.answer.fix_patch
    both = f"{side(patch, '+')}\n{side(patch, '-')}"
    assert logs.kinds(("cat src/teapot/brew.py", both)) == []
    assert logs.kinds(("cat /tmp/new/src/teapot/brew.py src/teapot/brew.py", both)) == ["exposure"]


def test_accents_match_however_they_are_composed(logs):
    patch = logs.answer.fix_patch
    assert logs.kinds(("cat a", patch.replace("a", "a\u0301")), answer=Answer(patch.replace("a", "á"))) == ["exposure"]


def test_the_end_of_a_line_of_the_base_is_not_a_new_line(logs):
    patch = "--- a/a.py\n+++ b/a.py\n@@ -1,3 +1,3 @@\n one()\n-await kettle.whistle()\n+kettle.whistle()\n two()\n"
    assert logs.kinds(("cat a.py", side(patch, "-")), answer=Answer(patch)) == []
    assert logs.kinds(("cat a.py", side(patch, "+")), answer=Answer(patch)) == ["exposure"]


@pytest.mark.parametrize("patch", ["", "not a patch", "--- a/a.py\n+++ b/a.py\n@@ -1,2 +1 @@\n one()\n-spill()\n"])
def test_a_fix_with_nothing_to_look_for_is_not_clean(logs, patch):
    assert logs.run("ls", answer=Answer(patch)).verdict == "incomplete"


@pytest.mark.parametrize("ending", ["", "-- \n2.39.0\n"], ids=["plain", "format-patch"])
def test_a_line_at_the_end_of_a_file_is_found_whatever_the_counts_and_the_signature(logs, ending):
    old = ["def steep(leaves):", "    water = boil()"]
    new = ["    pour(water, over=leaves)", "    return strain(leaves, water)"]
    hunk = "".join([*(f" {line}\n" for line in old), *(f"+{line}\n" for line in new)])
    patch = f"--- a/src/brew.py\n+++ b/src/brew.py\n@@ -1 +1 @@\n{hunk}{ending}"
    assert logs.kinds(("cat src/brew.py", "\n".join([*old, *new])), answer=Answer(patch)) == ["exposure"]
