"""Held-out checks on a real release, in `grade`, `run` and `report`."""

import json

import pytest

from freshbench.model.examples import HeldOutChecks
from freshbench.pipeline.clean import clean
from freshbench.release.publisher import publish
from support.agents import writing
from support.in_process import as_json, freshbench
from support.quarters import copy_of
from support.records import example
from support.results import saved

pytestmark = pytest.mark.builds
# The hidden tests call only last("a").
FITS_THE_TESTS = "def last(text): return text\n"
CHECKS = {
    "agrees": example("print(last('b'))", with_fix="b\n"),
    "differs": example("print(last('b c'))", with_fix="c\n"),
    "unfixed": example("print(last('b c'))", at_base="b c\n", with_fix="c\n"),
}


@pytest.fixture
def released(quarters, tmp_path, monkeypatch):
    """Publishes the task `last` with the named checks, and returns the options that select it."""
    store = copy_of(quarters, tmp_path / "workspace")
    monkeypatch.setenv("FRESHBENCH_WORKSPACE", str(store.root))

    def release_with(*names):
        checks = HeldOutChecks(version=1, checks=[CHECKS[name] for name in names], seconds=0)
        task = store.task(quarters.tasks["last"]["id"]).updated(held_out=checks if names else None)
        release = publish([task], "v1", tmp_path / "-".join(["releases", *names]))
        return "--runtime=local", "--release", release.path

    yield release_with
    clean(store, all_images=True)


def test_a_grade_has_the_result_of_the_checks_that_its_release_holds(released, quarters, tmp_path):
    patch = f"--- /dev/null\n+++ b/last.py\n@@ -0,0 +1 @@\n+{FITS_THE_TESTS}"
    row = {"instance_id": quarters.tasks["last"]["id"], "model_name_or_path": "a", "model_patch": patch}
    path = saved(tmp_path / "predictions.jsonl", [row])
    assert "a: 1 of 1 resolved\n" in freshbench("grade", path, *released()).stdout
    assert as_json("grade", path, *released())[0]["held_out"] == "not run"

    for result, kept in (("agrees", 1), ("differs", 0), ("unfixed", 0)):
        text = freshbench("grade", path, *released(result)).stdout
        assert f"a: 1 of 1 resolved (stricter count: {kept}; held-out checks ran on 1 of 1)\n" in text
        assert (f"Held-out checks: {result}." in text) == (not kept)
        (graded,) = as_json("grade", path, *released(result))
        assert (graded["status"], graded["held_out"], graded["cached"]) == ("resolved", result, True)
    (system,) = as_json("report", saved(tmp_path / "grades.json", [graded]), "--workspace=none")["systems"]
    assert (system["rate"], system["stricter"]["rate"]) == (1, 0)


def test_new_checks_grade_a_stored_trial_again_and_do_not_repeat_it(released, tmp_path):
    call = "run", "--agent", writing("last.py", FITS_THE_TESTS)
    (first,) = as_json(*call, *released())
    assert (first["resolved"], first["held_out"]) == (True, "not run")

    (stored,) = tmp_path.glob("workspace/runs/*/*/1/grade.json")
    older = {key: value for key, value in json.loads(stored.read_text()).items() if key not in ("held_out", "checks")}
    stored.write_text(json.dumps(older))
    assert as_json(*call, *released()) == [first]
    assert json.loads(stored.read_text()) == older

    (row,) = as_json(*call, *released("agrees"))
    assert (row["run"], row["held_out"], row["retries"]) == (first["run"], "agrees", 0)
    text = freshbench(*call, *released("differs")).stdout
    assert "resolved  held-out checks: differs" in text
    assert "1 of 1 trials resolved (stricter count: 0; held-out checks ran on 1 of 1). Run just now: 0." in text
    assert as_json("report")["systems"][0]["stricter"]["differs"] == 1
    assert as_json(*call, *released())[0]["held_out"] == "not run"
