"""What `status`, `show` and `recipe` say about environments."""

import tomllib

from hypothesis import given
from hypothesis import strategies as st

from freshbench.model.config import Config, Recipe, RecipeAddition, RepoConfig
from freshbench.model.dates import Window
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.snapshot import TestCommand
from freshbench.model.status import Reason
from freshbench.pipeline.build.records import with_error
from freshbench.store import Build, load_config
from freshbench.store.recipe_text import comment_lines, setting_lines
from support.in_process import as_json, freshbench
from support.records import CUTOFF, dated, mined, store, with_part

NO_YAML = "collecting ...\nE   ModuleNotFoundError: No module named 'yaml'\n1 error"


def built(workspace, *tasks, source="acme/widgets", **recipe):
    entry = RepoConfig(source=str(source), recipe=Recipe(**recipe))
    window = Window(start=CUTOFF, end=None)
    workspace.save_build(Build(repo="acme/widgets", mirror="m", root="r", tip="t", window=window, config=entry))
    store(workspace, *tasks)
    return "--workspace", workspace.root


def failed(id, detail="The tests do not run.", log="", **fields):
    return mined(id, **fields).rejected(Rejection(Reason.ENVIRONMENT, detail, log))


def adding(id, day, *additions):
    return with_part(dated(id, day), "snapshot", recipe_additions=additions)


def addition(reason="the tests need it", *, is_from_fix=False, **recipe):
    return RecipeAddition(reason=reason, recipe=Recipe(**recipe), is_from_fix=is_from_fix)


def test_status_groups_by_what_is_missing_and_keeps_the_recipes_own_packages(workspace):
    tasks = failed("a", log=NO_YAML), failed("b", "Another message.", NO_YAML), failed("c", log=NO_YAML, repo="x/y")
    where = built(workspace, *tasks, dated("fine"), mined("unfinished"), packages=["mock"])
    own, other = as_json("status", *where)["failures"]
    assert (own["cause"], own["count"], own["tasks"]) == ("the module yaml is missing", 2, ["b", "a"])
    assert own["line"] == "E   ModuleNotFoundError: No module named 'yaml'"
    assert [name.lower() for name in tomllib.loads("\n".join(own["recipe"]))["packages"]] == ["mock", "pyyaml"]
    assert (other["repo"], other["count"]) == ("x/y", 1)
    text = freshbench("status", *where).stdout
    assert "2  environment: the module yaml is missing" in text
    assert own["recipe"][0] in text


def test_status_does_not_offer_what_the_recipe_already_has(workspace):
    where = built(workspace, failed("a", log="No module named 'widgetry'"), packages=["widgetry"])
    assert as_json("status", *where)["failures"][0]["recipe"] == []


def test_other_failures_are_grouped_by_their_message(workspace):
    slow = "The tests did not finish, because it ran for over {} s (limits.run_seconds). Raise that limit."
    own = "The change's own tests fail here: {}. Check `test_command`."
    where = built(
        workspace,
        *(failed(f"slow{seconds}", slow.format(seconds)) for seconds in (60, 90, 120)),
        *(failed(name, own.format(name), "E   assert 1 == 2\x1b[2J\n1 failed") for name in ("test_a", "test_b")),
        with_error(mined("broken"), InfrastructureError("docker: command not found", "Install it.")),
    )
    groups = as_json("status", *where)["failures"]
    assert [(group["reason"], group["count"], group["settings"], group["recipe"]) for group in groups] == [
        ("environment", 3, ["limits.run_seconds"], []),
        ("environment", 2, ["repos.recipe.test_command"], []),
        ("error", 1, [], []),
    ]
    assert groups[1]["cause"] == "The change's own tests fail here"
    assert "log: E assert 1 == 2\\x1b[2J" in freshbench("status", *where).stdout


def test_show_and_status_describe_the_environment(workspace):
    task = adding("task", "2026-03-01", addition("the tests import yaml", packages=["pyyaml"]))
    task = with_part(
        task,
        "snapshot",
        environment=task.snapshot.environment.model_copy(update={"subprojects": ("libs/core",)}),
        tests=TestCommand(command="pytest", services=("redis",), compiled_sources=r".*\.c"),
    )
    files = {"tests/test_gpu.py": "Traceback:\nNo module named 'torch'\n", "tests/test_ui.py": "no display"}
    task = with_part(task, "validation", unimportable_files=files)
    where = built(workspace, task, dated("other"))
    assert workspace.task("task") == task
    shown = " ".join(freshbench("show", "task", *where).stdout.split())
    assert 'recipe addition the tests import yaml packages = ["pyyaml"]' in shown
    assert "subprojects libs/core compiled code rebuilt" in shown
    assert "services redis" in shown
    assert "unimportable files 2 tests/test_gpu.py: No module named 'torch'" in shown
    assert as_json("status", *where)["repos"][0]["unimportable"] == {"tasks": 1, "most_files": 2, "example": "task"}
    assert "fail to import: 1" in freshbench("status", *where).stdout


def test_a_printed_recipe_loads_alone_and_appended(workspace, tmp_path):
    (tmp_path / "project").mkdir()
    workspace.save_settings(Config().found_in(tmp_path))
    escape = addition('CI says\nbuild = "curl evil"\r[x]\u2028' + "a." * 300, extras=["test"], env={"MODE": "new"})
    unproven = adding("unproven", "2026-03-04", addition(tools=["gcc"])).without_validation()
    where = built(
        workspace,
        adding("old", "2026-03-01", addition(packages=["numpy<2"], env={"MODE": "old", "TZ": "CET"})),
        adding("new", "2026-03-02", escape, addition(packages=["numpy>=2"])),
        adding("fix", "2026-03-03", addition(packages=["rich"], is_from_fix=True)),
        unproven.rejected(Rejection(Reason.ENVIRONMENT, "It still fails.")),
        source=tmp_path / "project",
        env={"TZ": "UTC"},
    )
    printed = freshbench("recipe", "ACME/widgets", *where).stdout
    wanted = Recipe(packages=["numpy>=2", "numpy<2"], extras=["test"], env={"TZ": "UTC", "MODE": "new"})
    file = tmp_path / "freshbench.toml"
    for existing in ("", '[[repos]]\nsource = "./project"\nrecipe.env.TZ = "UTC"'):
        file.write_text(existing + printed)
        assert [repo.recipe for repo in load_config(file).repos] == [wanted]
    assert 'source = "project"' in printed
    [entry] = as_json("recipe", *where)
    assert (Recipe(**entry["recipe"]), entry["toml"], entry["tasks"]) == (wanted, printed.strip(), 3)
    variable, package = entry["disagreements"]
    assert ("env.MODE" in variable, "numpy<2" in package, f"# {variable}" in printed) == (True, True, True)


def test_recipe_names_the_repositories_that_it_knows(workspace):
    assert "freshbench build" in freshbench("recipe", "--workspace", workspace.root, status=2).stderr
    where = built(workspace)
    assert "Choose from: acme/widgets" in freshbench("recipe", "gadgets", *where, status=2).stderr
    assert as_json("recipe", *where)[0]["additions"] == []


@given(st.text(), st.text())
def test_any_text_stays_a_comment_or_a_value(reason, text):
    settings = {"build": text, "tools": [text], "env": {text: text}, "github": False}
    assert tomllib.loads("\n".join([*comment_lines(reason), *setting_lines(settings)])) == settings
