"""`freshbench plan`, and the builds that follow it."""

import pytest

from freshbench.model.status import Status
from freshbench.pipeline.estimate import CANDIDATE_SECONDS, Disk, Probe, estimate_repo, estimate_total
from freshbench.pipeline.failures import group_failures
from support.in_process import as_json, freshbench
from support.records import accepted, mined
from support.repos import Repo
from support.sandboxes import BEFORE, PYTHON


def probe(**fields):
    known = {"id": "t1", "fix_commit": "f", "subject": "", "status": Status.ACCEPTED, "reason": None, "detail": ""}
    return Probe(**known | {"is_valid": True, "seconds": 10, "shared_seconds": 99, "failure": None} | fields)


def estimate(probed, finished, disk=None):
    return estimate_repo("r", reasons=[None] * 30, finished=finished, remaining=19, probes=[probed], disk=disk, jobs=4)


def test_the_total_counts_a_shared_layer_once_and_shares_the_jobs():
    disks = {name: Disk(shared={"python": 1000, name: 100}, per_task=2) for name in "ab"}
    plans = [estimate(probe(), [accepted()], disk) for disk in disks.values()]
    one = plans[0]
    assert (one.expected_tasks, one.expected_accepted, one.expected_seconds, one.expected_bytes) == (16, 13, 50, 1140)
    total = estimate_total(plans, disks, 4)
    assert (total.expected_tasks, total.expected_seconds, total.expected_bytes) == (32, 95, 1280)


def test_a_probe_that_is_not_valid_is_not_taken_for_a_whole_task():
    cut_short = estimate(probe(is_valid=False), [mined()])
    assert (cut_short.seconds_per_candidate, cut_short.seconds_from) == (CANDIDATE_SECONDS, "rate")
    failed = probe(is_valid=False, failure=group_failures([mined()], {})[0])
    assert (estimate(failed, [mined()]).expected_tasks, estimate(failed, [mined()]).tasks_from) == (0, "probe failed")
    assert estimate(failed, [mined(), accepted("earlier")]).expected_tasks == 16


def test_wrong_input_makes_no_workspace(tmp_path):
    assert "not a repository" in freshbench("plan", "nowhere", "--cutoff", "2026-01", cwd=tmp_path, status=2).stderr
    assert list(tmp_path.iterdir()) == []


def add(repo, name, day, *, lines=0, test="from {name} import {name}; assert {name}('a') == 'a'"):
    source = "".join(f"{name}_{number} = {number}\n" for number in range(lines)) + f"def {name}(text): return text\n"
    files = {f"{name}.py": source, f"tests/test_{name}.py": f"def test_it():\n    {test.format(name=name)}\n"}
    message = f"Add {name}\n\nGiven a text, {name} must return that same text to its caller."
    return repo.commit(message, files, date=f"2026-02-{day:02}T00:00:00Z")


@pytest.mark.builds
def test_a_plan_changes_no_record_and_a_build_reuses_its_work(repo, workspace, tmp_path):
    broken, empty = Repo(tmp_path / "broken"), Repo(tmp_path / "empty")
    for one in (repo, broken):
        one.commit("Start", {"lib.py": "", "tests/test_lib.py": "def test_lib(): pass"}, date=BEFORE)
    first = add(repo, "first", 1)
    untested = add(repo, "untested", 2, lines=1, test="assert True")
    add(repo, "large", 3, lines=30)
    add(broken, "other", 1, test="import absent_from_every_index")
    entries = "".join(f'[[repos]]\nsource = "{one.path}"\nrecipe.python = "{PYTHON}"\n' for one in (repo, broken))
    settings = f'cutoff = "2026-01"\nruntime = "local"\nmin_sensitivity = 0\nmax_variants = 1\n{entries}'
    (tmp_path / "freshbench.toml").write_text(settings)
    where = "--workspace", workspace.root

    def run(command, *arguments, status=0):
        return as_json(command, *arguments, *where, cwd=tmp_path, status=status)

    def stored():
        return workspace.tasks(), workspace.builds(), workspace.settings()

    def validations():
        return {path: path.read_bytes() for path in (workspace.steps.folder / "validation").glob("*.json")}

    before = stored()
    plan = run("plan", "nowhere", empty.path, broken.path, repo.path, "--jobs", 2, status=2)
    assert stored() == before
    assert [entry["repo"] for entry in plan["failed"]] == ["nowhere", str(empty.path)]
    failing, working = plan["repos"]
    assert [entry["failure"]["cause"] for entry in failing["probes"]] == [
        "the module absent_from_every_index is missing"
    ]
    probes = [(entry["fix_commit"], entry["reason"] == "no_fail_to_pass") for entry in working["probes"]]
    assert probes == [(untested, True), (first, False)]
    assert (working["candidates"], working["remaining"], working["expected_tasks"]) == (3, 1, 2)
    assert working["seconds_from"] == "measured"
    assert working["expected_seconds"] >= working["probes"][1]["seconds"] > 0
    assert working["expected_bytes"] < plan["total"]["expected_bytes"] < 1.1 * working["expected_bytes"]
    assert run("plan", "--jobs", 2)["repos"] == [working, failing]
    assert "Rates: of the candidates that remain, 79%" in freshbench("plan", *where, cwd=tmp_path).stdout

    probed = validations()
    assert run("build", repo.path, "--size", "small")["rejected"] == {"filtered": 1, "no_fail_to_pass": 1}
    assert validations() == probed
    assert run("build", repo.path)["rejected"] == {"no_fail_to_pass": 1}
    assert run("build", repo.path, "--max-candidates", 1)["rejected"] == {"no_fail_to_pass": 1}

    before = stored()
    assert run("plan", repo.path, "--cutoff", "2026-02")["total"]["changes"] == 0
    finished = run("plan", repo.path)["total"]
    assert (finished["expected_tasks"], finished["expected_seconds"]) == (2, 0)
    assert stored() == before
