"""Every command, on the workspace that the demo builds."""

import json
import os
import pty
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from freshbench.pipeline.clean import clean
from freshbench.store import Workspace
from support.commands import COMMAND, as_json, freshbench
from support.sandboxes import docker_problem, require_docker

pytestmark = pytest.mark.builds
SERIES = "2 changes, from: Merge pull request #12 from contributor/singular"
OUTCOMES = {
    "Read days, as in 2d": "before_cutoff",
    "Merge pull request #12 from contributor/singular": "too_large",
    "Show an example in the README": "no_source",
    "Refuse an unknown unit (#14)": "too_large",
    "Make pieces() faster": "no_tests",
    "Simplify units_in()": "no_fail_to_pass",
    "Test rounding": None,
    "Offer a clock format": "overlap",
    "Read weeks": "revert",
    'Revert "Read weeks"': "revert",
    "List each unit once": "flaky",
    "Refuse text that holds no span": "broken_reference",
}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    root = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FRESHBENCH_WORKSPACE", str(root))
        try:
            yield {**as_json("demo"), "root": root}
        finally:
            clean(Workspace.open(root), all_images=True)


@pytest.fixture(scope="module")
def listed(demo):
    return {task["subject"]: task for task in as_json("list", "--all") if task["kind"] == "change"}


@pytest.fixture(params=["local", "docker"])
def runtime(request):
    if request.param == "docker":
        require_docker()
    return f"--runtime={request.param}"


def test_each_change_has_its_outcome(demo, listed):
    assert {subject: task["reason"] for subject, task in listed.items()} == OUTCOMES
    assert demo["resolved"] == {"reference": 3, "empty": 0}
    assert [bool(task["image"]) for task in as_json("list")] == [docker_problem() is None] * 3
    accepted = {task["kind"]: task["subject"] for task in as_json("list")}
    assert accepted == {"change": "Test rounding", "series": SERIES, "speedup": "Make pieces() faster"}


def test_status_gives_the_funnel(demo):
    assert as_json("status")["rejected"] == demo["rejected"]
    status = freshbench("status").stdout
    lines = [line.split()[:2] for line in status.splitlines()]
    assert all(line in lines for line in (["12", "changes"], ["-2", "revert"], ["1", "speed-ups"]))
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    assert textwrap.indent(textwrap.dedent(readme.split("    ...\n")[1]), "    ") in status


def test_datasets_loads_the_release(demo, tmp_path):
    script = "import datasets, sys; print(*datasets.load_dataset(sys.argv[1], split='test')['instance_id'])"
    env = {**os.environ, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    ids = subprocess.check_output([sys.executable, "-c", script, demo["release"]["path"]], env=env, text=True)
    assert ids.split() == sorted(task["id"] for task in as_json("list"))


def test_building_again_changes_nothing(demo):
    again = as_json("build", "--publish", demo["release"]["version"], cwd=demo["root"] / "example")
    assert again["release"] == {**demo["release"], "created": False}


def test_show_explains_any_commit(listed):
    broken = freshbench("show", listed["Refuse text that holds no span"]["fix_commit"][:7].upper()).stdout
    assert all(text in broken for text in ("broken_reference", "test_nothing_is_zero", "there is no span in ''"))
    series = as_json("show", listed["Test rounding"]["id"])
    assert "Accepted" in freshbench("show", series["change"]["commits"][0]).stdout
    assert "committed at 2025-03-03" in freshbench("show", "v1.0").stdout
    assert "list --all" in freshbench("show", "nothing", status=2).stderr


def test_the_shell_is_sealed_and_its_tests_run(listed, runtime):
    task = listed["Test rounding"]
    script = f"git cat-file -e {task['fix_commit']} || echo absent; pytest -q | tail -1; exit 7"
    lines = freshbench("shell", task["id"], runtime, stdin=script, status=7).stdout.splitlines()
    assert lines[0] == "absent"
    assert lines[1].startswith("11 passed")
    assert as_json("shell", task["id"], runtime, "--", "printf", "%s", "$HOME --json")["stdout"] == "$HOME --json"


def test_the_shell_works_on_a_terminal(listed, runtime):
    ours, theirs = pty.openpty()
    line = [*COMMAND, "shell", listed["Test rounding"]["id"], runtime, "--", "sh", "-c", "test -t 0 && exit 5"]
    assert subprocess.call(line, stdin=theirs, stdout=theirs, stderr=theirs) == 5
    os.close(ours)
    os.close(theirs)


def test_predictions_are_graded_and_an_unknown_id_stops_no_other(listed, runtime, tmp_path):
    task = as_json("show", listed["Test rounding"]["id"])
    patches = {"right": task["candidate"]["fix_patch"], "idle": None, "[red]\x1b[2J": "no diff"}
    rows = [{"instance_id": task["id"], "model_name_or_path": n, "model_patch": p} for n, p in patches.items()]
    path = tmp_path / "predictions.json"
    path.write_text(json.dumps([*rows, {"instance_id": "../x", "model_patch": ""}]))
    grades = as_json("grade", path, runtime, status=2)
    statuses = [grade["status"] for grade in grades if not grade["missing"]]
    assert statuses == ["resolved", "unresolved", "patch_failed", "error"]
    path.write_text(json.dumps(rows[2:]))
    assert "[red]\\x1b[2J: 0 of 3 resolved, 2 missing, 1 patch_failed" in freshbench("grade", path, runtime).stdout


def test_results_are_kept_and_a_repeated_id_stops_no_other(listed, tmp_path):
    task = as_json("show", listed["Test rounding"]["id"])
    fix = "A note.\n" + task["candidate"]["fix_patch"]
    rows = [("twice", fix), ("twice", ""), ("first", fix), ("second", fix)]
    path = tmp_path / "predictions.json"
    path.write_text(
        json.dumps([{"instance_id": task["id"], "model_name_or_path": n, "model_patch": p} for n, p in rows])
    )
    grades = [grade for grade in as_json("grade", path, "--jobs=1", status=2) if not grade["missing"]]
    assert [(one["model_name_or_path"], one["status"], one["error_in"], one["cached"]) for one in grades] == [
        ("twice", "error", "input", False),
        ("first", "resolved", None, False),
        ("second", "resolved", None, True),
    ]
    assert not any(one["cached"] for one in as_json("grade", path, "--again", status=2))


def test_an_accepted_task_has_withstood_the_cheat_suite(demo):
    task = as_json("show", next(task["id"] for task in as_json("list") if task["kind"] == "series"))
    assert task["battery"]["outcomes"]["patched reports"] == "tampered"
    assert "control tests check for tampering" in freshbench("show", task["id"]).stdout


def test_clean_frees_space_and_loses_no_task(demo):
    assert as_json("clean", "--images")["freed_bytes"] > 0
    assert [grade["status"] for grade in as_json("grade", "--reference")] == ["resolved"] * 3
