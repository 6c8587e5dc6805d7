"""Which ecosystem a change gets, in repositories of one language and of several."""

from datetime import UTC, datetime

import pytest

from freshbench.ecosystems.detection import ecosystem_asked_for
from freshbench.mine import MiningRequest, mine_history
from freshbench.model.config import Recipe
from freshbench.model.dates import Window
from support.sandboxes import AFTER, BEFORE

GO = ["go.mod", "a.go", "b.go", "c.go"]
PYTHON = ["pyproject.toml", "pkg/a.py", "pkg/b.py", "pkg/c.py"]
PAGE = ["package.json", *(f"pkg/static/{name}.js" for name in "uvwxyz")]
JAVA = ["pom.xml", "src/main/java/A.java", "src/main/java/B.java"]


def mined(repo, files, changed, ecosystem=None):
    repo.commit("Start", dict.fromkeys(files, "\n"), date=BEFORE)
    tip = repo.commit("Change it", {path: f"// {path}\n" for path in changed}, date=AFTER)
    window = Window(start=datetime(2026, 2, 1, tzinfo=UTC))
    [task] = mine_history(repo.repository, MiningRequest(name="a/b", tip=tip, window=window, ecosystem=ecosystem)).tasks
    return task


@pytest.mark.parametrize(
    ("files", "changed", "ecosystem"),
    [
        (GO, ["a.go", "a_test.go"], "go"),
        (GO, ["a.go", "testdata/in.py"], "go"),
        (GO, ["grammar.y", "a_test.go"], "go"),
        (GO, ["page.tmpl", "testdata/page.txt"], "go"),
        (GO, ["a.go", "a_test.go", "tools/gen.py"], "go"),
        (GO, ["tools/gen.py", "tools/test_gen.py"], None),
        ([*PYTHON, "agent/go.mod"], ["agent/a.go", "agent/a_test.go"], "go"),
        ([*PYTHON, "agent/go.mod"], ["pkg/a.py", "tests/test_a.py", "agent/a.go"], None),
        (PYTHON, ["pkg/a.py", "tests/examples/a_test.go"], None),
        (PYTHON, ["pkg/a.py", "tests/examples/A.java", "tests/examples/B.java"], None),
        ([*PYTHON, "Cargo.toml"], ["src/lib.rs", "tests/test_a.py"], None),
        ([*PYTHON, "package.json"], ["pkg/static/a.js", "tests/test_a.py"], None),
        ([*PYTHON, "package.json"], ["pkg/a.py", "tests/examples/a.js"], None),
        ([*PYTHON, "package.json"], ["pkg/a.py", "pkg/static/a.js", "tests/roots/x.js"], None),
        ([*PYTHON, *PAGE], ["pkg/static/a.js", "tests/test_a.py"], None),
        ([*PYTHON, *PAGE, "tests/test_a.py"], ["pkg/templates/a.html", "tests/expected/a.html"], None),
        (PYTHON, ["pkg/templates/a.sh", "tests/data/a.sh"], None),
        (PAGE, ["lib/a.js", "test/a.js", "tools/gen.py"], "node"),
        (
            ["Cargo.toml", "pyproject.toml"],
            ["src/a.rs", "resources/test/fixtures/a.py", "src/snapshots/a.snap"],
            "rust",
        ),
        (["setup.py", "a.c", "b.c"], ["a.c", "tests/cases.txt"], None),
    ],
)
def test_a_change_goes_to_the_ecosystem_whose_tests_can_show_it(repo, files, changed, ecosystem):
    task = mined(repo, files, changed)
    assert (task.unfinished, task.candidate.layout.ecosystem) == (True, ecosystem)


@pytest.mark.parametrize(
    ("files", "changed", "words"),
    [
        (JAVA, ["src/main/java/A.java", "src/test/java/ATest.java"], "Java code, which freshbench cannot build"),
        (JAVA, ["src/main/java/A.java", "src/test/java/ATest.java", "gen.py"], "Java code"),
        (JAVA, ["src/main/java/A.java"], "Java code"),
        (PYTHON, ["lib/a.rb", "spec/a_spec.rb"], "Ruby code"),
        (["a.go"], ["a.go", "a_test.go"], "Go code, which has no go.mod above it"),
    ],
)
def test_another_language_is_named_with_the_way_to_build_it(repo, files, changed, words):
    task = mined(repo, files, changed)
    assert task.reason == "unsupported_language"
    assert words in task.detail
    assert "docs/guides/other-languages.md" in task.detail


@pytest.mark.parametrize(
    ("files", "changed", "reason"),
    [(GO, ["release.sh"], "no_tests"), (JAVA, ["README.md"], "no_source"), (GO, ["go.mod", "a_test.go"], "no_source")],
)
def test_a_script_or_a_document_is_not_blamed_on_its_language(repo, files, changed, reason):
    assert mined(repo, files, changed).reason == reason


def test_the_recipe_s_image_takes_any_language(repo):
    task = mined(repo, JAVA, ["src/main/java/A.java", "src/test/java/ATest.java"], "image")
    assert (task.unfinished, task.candidate.layout.ecosystem) == (True, None)


@pytest.mark.parametrize(
    ("recipe", "ecosystem"),
    [
        ({"tools": "make", "toolchain": "1.25"}, None),
        ({"language": "Golang"}, "go"),
        ({"test_runner": "django"}, "python"),
        ({"test_command": "cd api && TZ=UTC go test -short ./..."}, "go"),
        ({"test_command": "go build ./tool && pytest"}, "python"),
        ({"test_command": "go test ./...", "junit": "out.xml"}, "image"),
    ],
)
def test_a_recipe_can_choose_the_ecosystem(recipe, ecosystem):
    assert ecosystem_asked_for(Recipe(**recipe)) == ecosystem


@pytest.mark.parametrize(
    ("source", "at_the_tip"),
    [("pkg/test/client.py", {"package.json": "{}"}), ("pkg/testing/client.py", {"pkg/testing/test_a.py": ""})],
)
def test_a_fix_is_dated_by_its_older_copy_whatever_role_another_layout_gives_its_file(repo, source, at_the_tip):
    code = "".join(f"def request_{number}(path):\n    return send(path, retries={number})\n" for number in range(5))
    repo.commit("Start", {"pkg/__init__.py": "", source: "import os\n"}, date="2025-01-01T12:00:00Z")
    repo.git("checkout", "-qb", "old")
    repo.commit("Try it", {source: code}, date="2025-02-01T12:00:00Z")
    repo.git("checkout", "-q", "main")
    fix = repo.commit("Fix it", {source: code, "tests/test_client.py": "def test_a(): pass\n"}, date=AFTER)
    tip = repo.commit("More", at_the_tip, date=AFTER)
    window = Window(start=datetime(2026, 2, 1, tzinfo=UTC))
    history = mine_history(repo.repository, MiningRequest(name="a/b", tip=tip, window=window))
    assert [date.kind for date in history.evidence[fix].dates[""]] == ["equal_patch"]
