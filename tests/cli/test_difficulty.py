"""Difficulty in `list`, `show`, `slice`, `report`, `review` and `publish`, from stored runs."""

import hashlib
import json
import shutil
import subprocess
import sys

import pytest

from freshbench.model.dates import Window
from freshbench.model.record import digest_of
from freshbench.pipeline.evaluate.task_lists import metadata_of
from freshbench.pipeline.release.select import select
from freshbench.store import Build, Workspace
from support import in_process
from support.records import CUTOFF, dated, store, with_part
from support.results import grid, saved

# All solve t00 and t04, the best two differ on t01, both of them solve t02, and none solves t03. None has tried t05.
PILOT = {"secret-best": "11101", "good": "10101", "weak": "10001"}


def task(number):
    """The higher the number, the newer the task. Each is `medium` by its size."""
    words = hashlib.sha256(bytes([number])).hexdigest()
    fix = f"--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-price = 1.5\n+x{words} = 2\n"
    return dated(f"t{number:02}", f"2026-03-{number + 1:02}", lines=20, fix_patch=fix)


class Bench:
    def __init__(self, root):
        self.workspace = Workspace.create(root)
        self.workspace.save_build(
            Build(repo="acme/widgets", mirror="m", root="r", tip="t", window=Window(start=CUTOFF))
        )
        store(self.workspace, *map(task, range(6)))

    def run(self, *args, **options):
        return in_process.freshbench(*args, "--workspace", self.workspace.root, **options)

    def json(self, *args):
        return in_process.as_json(*args, "--workspace", self.workspace.root)

    def add_runs(self, **systems):
        """Stores the rows that `run` would write, with an error for each task that has no mark."""
        chosen = select(self.workspace, None, None)
        for system, marks in systems.items():
            setup = {"system": system, "slice": chosen.digest, "run": digest_of(system), "trial": 1}
            statuses = {row["instance_id"]: "resolved" if row["resolved"] else "unresolved" for row in grid(a=marks)}
            rows = [
                {"instance_id": each.id, "status": statuses.get(each.id, "error")}
                | setup
                | dict(metadata_of(chosen.release, each))
                for each in chosen.tasks
            ]
            (self.workspace.runs / system).mkdir(parents=True)
            saved(self.workspace.runs / system / "results.jsonl", rows)

    def estimates(self, *args):
        return {row["id"]: row["difficulty_estimate"] for row in self.json("list", *args)}

    def manifest(self, version):
        return json.loads((self.workspace.releases / version / "manifest.json").read_text())

    def card(self, version):
        return (self.workspace.releases / version / "README.md").read_text()


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path / "workspace")


@pytest.fixture
def piloted(bench):
    bench.add_runs(**PILOT)
    return bench


def test_without_runs_the_size_gives_the_estimate(bench):
    assert {row["difficulty"] for row in bench.json("list")} == {"medium"}
    assert "from the size of the fix alone" in bench.run("show", task(0).change.fix_commit).stdout
    bench.run("publish", "v1")
    assert "difficulty" not in bench.manifest("v1")
    assert "| all | 0 | 6 | 0 | 0 | 58% |" in bench.card("v1")


@pytest.mark.parametrize("command", [["list", "--json"], ["show", task(0).change.fix_commit]], ids=lambda c: c[0])
def test_without_runs_no_statistics_are_imported(bench, command):
    line = [sys.executable, "-X", "importtime", "-m", "freshbench", *command, "--workspace", bench.workspace.root]
    imports = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert "freshbench.pipeline.difficulty" in imports
    assert [name for name in ("numpy", "scipy", "freshbench.release") if name in imports] == []


def test_runs_move_the_estimate_in_list_show_and_report(piloted):
    listed = piloted.json("list")
    assert [row["difficulty"] for row in listed] == ["easy", "hard", "medium", "hard", "easy", "medium"]
    estimates = piloted.estimates()
    assert [estimate["systems"] for estimate in estimates.values()] == [3, 3, 3, 3, 3, 0]
    commit = task(1).change.fix_commit
    assert piloted.json("show", commit)["difficulty_estimate"] == estimates["t01"]
    assert "systems that solve it: 1 of 3; it separates the best" in piloted.run("show", commit).stdout

    report = piloted.json("report")
    assert {row["instance_id"]: row["estimate"] for row in report["health"]["tasks"]} == estimates | {"t05": None}
    # A system's own failures must not decide which of its tasks count as hard.
    assert list(report["systems"][0]["by"]["difficulty"]) == ["medium"]


def test_results_for_an_earlier_version_of_a_task_do_not_count(piloted):
    piloted.workspace.save(with_part(task(3), "candidate", statement="Prices must be whole, and rounded up."))
    assert piloted.estimates()["t03"] == piloted.estimates()["t05"]
    assert piloted.json("review") == []


def test_a_damaged_run_is_named_and_left_out(piloted):
    (piloted.workspace.runs / "weak/results.jsonl").write_text('{"system": "weak", "inst')
    done = piloted.run("list", "--json")
    assert "weak/results.jsonl" in done.stderr
    assert json.loads(done.stdout)[0]["difficulty_estimate"]["systems"] == 2
    piloted.run("publish", "v1", "--results", piloted.workspace.runs / "weak", status=2)


def test_an_unsolved_task_is_not_offered_as_hard_until_it_is_approved(piloted):
    made = piloted.json("slice", "--after=2025", "--difficulty=hard")
    assert (made["tasks"], made["needs_review"]) == (["t01"], ["t03"])
    assert "t03" in piloted.json("slice", "--after=2025")["tasks"]
    assert "unfair and not hard: 1 (t03)" in piloted.run("report").stdout
    [flagged] = piloted.json("review")
    assert (flagged["id"], flagged["status"], flagged["doubts"][0]["reason"]) == ("t03", "accepted", "unsolved")

    assert "unsolved: no system" in piloted.run("review", stdin="a\n").stdout
    assert piloted.json("review") == []
    assert "unfair" not in piloted.run("report").stdout
    assert piloted.json("slice", "--after=2025", "--difficulty=hard")["tasks"] == ["t01", "t03"]

    piloted.run("review", task(3).change.fix_commit, "--reset")
    assert [row["id"] for row in piloted.json("review")] == ["t03"]


@pytest.mark.parametrize(("reasons", "flagged"), [([], ["t03"]), (["weak_tests"], ["t03"]), (["unsolved"], [])])
def test_only_an_approval_that_names_the_flag_lifts_it(piloted, tmp_path, reasons, flagged):
    entry = f'commit = "{task(3).change.fix_commit}"\nverdict = "approve"\nreasons = {json.dumps(reasons)}\n'
    (tmp_path / "freshbench-decisions.toml").write_text(f"format = 1\n[[decisions]]\n{entry}")
    assert [row["id"] for row in piloted.json("review")] == flagged


@pytest.mark.parametrize(
    ("cap", "frontier"),
    [(1, "1"), (2, "15"), (3, "145"), (5, "01245")],
)
def test_the_frontier_takes_separating_then_untried_then_solved_then_unsolved_tasks(piloted, cap, frontier):
    result = piloted.json("publish", "v1", "--anchor-size=0", f"--frontier-cap={cap}")
    assert piloted.manifest("v1")["splits"]["frontier"] == [f"t0{digit}" for digit in frontier]
    assert "awaits a fairness review" in result["left_out"]["t03"]


def test_the_card_gives_the_mix_and_the_expected_scores_and_names_no_system(piloted):
    assert piloted.json("publish", "v1")["needs_review"] == ["t03"]
    [row] = [line for line in piloted.card("v1").splitlines() if line.startswith("| all |")]
    *mix, reference, best = row.strip("| ").split(" | ")[1:]
    assert mix == ["2", "2", "1", "1"]
    rates = [estimate["solve_rate"] for estimate in piloted.estimates().values()]
    assert reference == f"{sum(rates) / 6:.0%}"
    assert int(reference[:-1]) < int(best[:-1]) < 85  # The best system solved four of the five that it tried.
    assert "secret-best" not in piloted.card("v1") + json.dumps(piloted.manifest("v1"))


@pytest.mark.parametrize("pilot", [PILOT, {}], ids=["with a pilot", "without"])
def test_later_runs_do_not_change_a_release(bench, pilot):
    bench.add_runs(**pilot)
    first = bench.json("publish", "v1", "--frontier-cap=2")
    bench.add_runs(later="001111", latest="101110")
    assert bench.json("publish", "v1") == first | {"created": False}
    shutil.rmtree(bench.workspace.runs)
    assert bench.json("publish", "v1") == first | {"created": False}
    assert bench.json("verify", "v1")["ok"]


def test_an_edited_estimate_fails_to_verify(piloted):
    piloted.run("publish", "v1")
    path = piloted.workspace.releases / "v1/manifest.json"
    path.chmod(0o644)
    path.write_text(path.read_text().replace('"needs_review": true', '"needs_review": false'))
    piloted.run("verify", "v1", status=1)


def test_published_estimates_reach_other_users_and_the_next_release(piloted, tmp_path):
    estimates = piloted.estimates()
    piloted.run("publish", "v1")
    shutil.rmtree(piloted.workspace.runs)
    release = f"--release={piloted.workspace.releases / 'v1'}"
    listed = in_process.as_json("list", release, cwd=tmp_path)
    assert {row["id"]: row["difficulty_estimate"] for row in listed} == estimates
    easy = in_process.as_json("slice", release, "--after=2025", "--difficulty=easy", cwd=tmp_path)
    assert easy["tasks"] == ["t00", "t04"]
    piloted.run("publish", "v2")
    assert piloted.manifest("v2")["difficulty"] == piloted.manifest("v1")["difficulty"]


def test_a_flag_from_named_results_can_be_reviewed(bench, tmp_path):
    results = saved(tmp_path / "pilot.jsonl", grid(**PILOT))
    assert bench.json("publish", "v1", "--results", results)["needs_review"] == ["t03"]
    assert [row["id"] for row in bench.json("review")] == ["t03"]
    bench.run("review", task(3).change.fix_commit, "--approve")
    assert bench.json("publish", "v2")["needs_review"] == []
    assert bench.manifest("v2")["difficulty"]["tasks"]["t03"]["unsolved"]


def test_results_of_another_benchmark_stop_the_release(bench, tmp_path):
    results = saved(tmp_path / "other.jsonl", grid(a="......10"))
    assert "None of these results counts" in bench.run("publish", "v1", "--results", results, status=2).stderr
    assert not (bench.workspace.releases / "v1").exists()


def test_a_list_of_successes_does_not_fail_the_tasks_that_no_result_names(bench, tmp_path):
    results = saved(tmp_path / "successes.jsonl", grid(a="11", b="1"))
    assert bench.json("publish", "v1", "--results", results)["needs_review"] == []
    assert list(bench.manifest("v1")["difficulty"]["tasks"]) == ["t00", "t01"]
