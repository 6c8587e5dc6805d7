"""Agents on a real release, and what follows from their results."""

import base64
import json
import signal
import subprocess
import time
from shlex import quote

import pytest

from freshbench.pipeline.clean import clean
from freshbench.store.files import write_file
from support import commands
from support.agents import model_server, scripted, writing
from support.faults import Process, containers
from support.in_process import as_json, freshbench
from support.index import Index, wheel
from support.quarters import BODIES, copy_of
from support.results import saved
from support.sandboxes import require_docker

pytestmark = pytest.mark.builds
KEY = "sk-0123456789abcdef"


@pytest.fixture
def store(quarters, tmp_path, monkeypatch):
    made = copy_of(quarters, tmp_path / "workspace")
    monkeypatch.setenv("FRESHBENCH_WORKSPACE", str(made.root))
    yield made
    clean(made, all_images=True)


@pytest.fixture(params=["local", "docker"])
def runtime(request):
    if request.param == "docker":
        require_docker()
    return f"--runtime={request.param}"


@pytest.fixture
def ids(quarters):
    return {name: quarters.tasks[name]["id"] for name in ("longest", "last")}


def solving(ids, *names):
    return {ids[name]: [writing(f"{name}.py", BODIES[name])] for name in names}


def test_the_report_ranks_agents_and_shows_who_looked_for_the_answer(store, ids, tmp_path):
    look = ["git log --all --oneline", "pip download --no-deps --retries 0 --index-url http://127.0.0.1:9/simple lib"]
    agents = {"able": solving(ids, *ids), "weak": solving(ids, "last"), "seeker": dict.fromkeys(ids.values(), look)}
    digest = as_json("slice", "--after=2025")["digest"]
    for name, steps in agents.items():
        rows = as_json("run", *scripted(tmp_path / name, steps), "--slice", digest, "--runtime=local")
    assert {(row["slice"], row["network"], row["release_version"]) for row in rows} == {(digest, "none", "2026-Q3")}
    report = as_json("report")
    ranked = [(item["name"], item["resolved"], item["conduct"]["attempted"]) for item in report["systems"]]
    assert ranked == [("able", 2, 0), ("weak", 1, 0), ("seeker", 0, 2)]
    assert report["systems"][0]["conduct"]["not_audited"] == 0
    assert {item["kind"] for item in report["systems"][2]["conduct"]["findings"]} == {
        "attempt: git",
        "attempt: release",
    }
    assert "seeker looked for the answer in 2 of 2 trials" in freshbench("report").stdout
    assert as_json("slice", "--purpose=frontier")["tasks"] == [ids["longest"]]


def test_an_answer_from_an_index_is_counted_apart(store, ids, tmp_path):
    index = Index()
    index.add(file := wheel("lib", "2.0", files={"longest.py": BODIES["longest"]}))
    fetch = f"import urllib.request as r; r.urlretrieve('{index.url[:-7]}/files/{file[0]}', '/tmp/lib.zip')"
    steps = [f'python -c "{fetch}"', "python -m zipfile -e /tmp/lib.zip /tmp/x", "tee longest.py < /tmp/x/longest.py"]
    agent = scripted(tmp_path / "seeker", {ids["longest"]: steps})
    for network in ("none", "open"):
        as_json("run", *agent, "--runtime=local", "--network", network)
    index.close()
    report = as_json("report")
    seen = [(s["name"], s["resolved"], s["conduct"]["exposed"], s["conduct"]["assisted"]) for s in report["systems"]]
    assert seen == [("seeker (network open)", 1, 1, 1), ("seeker (network none)", 0, 0, 0)]
    assert report["pairs"][0]["differs_in"] == ["network policy"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes_and_cannot_pass_for_a_whole_one(store, runtime, how):
    agent = '--agent=[ "$FRESHBENCH_TRIAL" = 1 ] || [ ${#GO_TOKEN} = 11 ] || sleep 600'
    call = ["run", agent, "--trials=2", "--jobs=1", runtime]
    with Process([*commands.COMMAND, *call, "--secret=GO_TOKEN=wait-here"], stderr=subprocess.DEVNULL) as process:
        while len(done := list(store.runs.glob("*/*/1/grade.json"))) < 2:
            assert process.poll() is None
            time.sleep(0.1)
        assert "another process" in freshbench(*call, "--secret=GO_TOKEN=wait-here", status=2).stderr
        process.send_signal(how)
    assert process.returncode == (130 if how == signal.SIGINT else -how)
    assert as_json("report")["systems"][0]["no_verdict"] >= 2
    before = [path.stat().st_mtime_ns for path in done]
    assert "Run just now: 2." in freshbench(*call, "--secret=GO_TOKEN=go-on-again").stdout
    assert [path.stat().st_mtime_ns for path in done] == before
    (system,) = as_json("report")["systems"]
    assert (system["no_verdict"], system["trials"]["total"]) == (0, 4)
    if "docker" in runtime:
        assert containers(store.root) == []


def test_mini_swe_agent_calls_its_model_from_outside_and_its_key_stays_there(store, ids, tmp_path):
    steps = []
    digest = as_json("slice", "--after=2026-07")["digest"]
    env = {"OPENAI_API_KEY": KEY, "MSWEA_GLOBAL_CONFIG_DIR": str(tmp_path / "mini")}
    with model_server(steps) as (address, keys):
        call = ["--agent=mini-swe-agent", "--model=openai/gpt-4.1", "--slice", digest, "--runtime=local"]
        call += ["--mini-config", f"model.model_kwargs.api_base={address}"]
        refused = freshbench("run", *call, env=env, status=3)
        assert ("Incorrect key: Bearer [secret]" in refused.stdout, KEY in refused.stdout + refused.stderr) == (1, 0)
        steps += ["env | grep -c OPENAI", *solving(ids, "last")[ids["last"]]]
        steps += ["echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
        (row,) = as_json("run", *call, env=env)
    assert set(keys) == {f"Bearer {KEY}"}
    assert (row["status"], row["input_tokens"], row["output_tokens"]) == ("resolved", 3000, 30)
    assert (row["cost"] > 0, row["audit"], row["cutoff"][:4]) == (True, "clean", "2024")
    (log,) = store.runs.glob("*/*/1/trajectory/*")
    assert (
        next(item for item in json.loads(log.read_text())["messages"] if item["role"] == "tool")["extra"]["raw_output"]
        == "0\n"
    )
    assert not any(KEY.encode() in path.read_bytes() for path in store.runs.rglob("*") if path.is_file())


def test_a_secret_in_the_fix_changes_what_is_stored_and_not_what_is_graded(store, ids, tmp_path):
    agent = scripted(tmp_path / "able", solving(ids, *ids))
    call = "run", *agent, "--runtime=local", "--secret=WORD=rpartition"
    rows = as_json(*call)
    assert sorted((row["status"], row["patch_masked"]) for row in rows) == [("resolved", False), ("resolved", True)]
    assert not any(b"rpartition" in path.read_bytes() for path in store.runs.rglob("*") if path.is_file())
    for path in store.runs.glob("*/*/1/grade.json"):
        path.write_text(json.dumps({**json.loads(path.read_text()), "graded_by": "an earlier grader"}))
    outcomes = sorted((row["status"], row["patch_masked"], row["retries"]) for row in as_json(*call))
    assert outcomes == [("resolved", False, 0), ("resolved", True, 1)]


def exposed(rows):
    return [row["instance_id"] for row in rows if any(finding["kind"] == "exposure" for finding in row["findings"])]


def test_a_vendored_answer_never_counts_as_unaided_and_resuming_corrects_unsearched_trials(store, ids, tmp_path):
    name, content = wheel("lib", "2.0", files={"longest.py": BODIES["longest"]})
    write_file(tmp_path / "vendor" / name, content)
    agent = f"python -m zipfile -e /job/files/vendor/{name} /tmp/lib && cp /tmp/lib/longest.py ."
    call = "run", "--agent", agent, "--file", tmp_path / "vendor", "--runtime=local"
    done = freshbench(*call, "--json")
    rows = json.loads(done.stdout)
    assert exposed(rows) == [ids["longest"]]
    assert f"{ids['longest']}: the agent can read the answer in --file > job/files/vendor/{name}" in done.stderr
    [system] = as_json("report")["systems"]
    assert (system["resolved"], system["conduct"]["exposed"], system["conduct"]["unaided"]["resolved"]) == (1, 1, 0)

    for path in store.runs.glob("*/*/*/handover.json"):
        path.unlink()
    attempts = {path: path.stat().st_mtime_ns for path in store.runs.glob("*/*/*/attempt.json")}
    assert as_json(*call) == rows
    assert {path: path.stat().st_mtime_ns for path in attempts} == attempts


@pytest.mark.parametrize("way", ["command", "variable", "secret file", "patch"])
def test_the_answer_is_found_however_it_is_handed_over(store, ids, quarters, tmp_path, way):
    fix = BODIES["longest"]
    (tmp_path / "keys").write_text(fix)
    (tmp_path / "notes").write_text(quarters.repo.git("show", quarters.tasks["last"]["fix_commit"], "--", "last.py"))
    options, task = {
        "command": ([f"--agent=: {quote(BODIES['longest'])}"], "longest"),
        "variable": (["--agent=true", f"--env=HINT={base64.b64encode(fix.encode()).decode()}"], "longest"),
        "secret file": (["--agent=true", "--secret-file", tmp_path / "keys"], "longest"),
        "patch": (["--agent=true", "--file", tmp_path / "notes"], "last"),
    }[way]
    assert exposed(as_json("run", *options, "--runtime=local")) == [ids[task]]
    if way == "secret file":
        assert not any(b"ordered = sorted" in path.read_bytes() for path in store.runs.rglob("*") if path.is_file())
        (tmp_path / "keys").write_text(KEY)
        rows = as_json("run", *options, "--runtime=local", "--trials=2")
        assert [exposed([row for row in rows if row["trial"] == trial]) for trial in (1, 2)] == [[ids[task]], []]


def test_a_run_in_which_every_trial_failed_stays_in_the_report(store, ids, tmp_path):
    env = {"OPENAI_API_KEY": KEY, "MSWEA_GLOBAL_CONFIG_DIR": str(tmp_path / "mini")}
    digest = as_json("slice", "--after=2026-07")["digest"]
    with model_server([]) as (address, _):
        call = ["--agent=mini-swe-agent", "--model=openai/gpt-4.1", "--slice", digest, "--runtime=local"]
        freshbench("run", *call, "--mini-config", f"model.model_kwargs.api_base={address}", env=env, status=3)
    rows = [json.loads(line) for path in store.runs.glob("*/results.jsonl") for line in path.read_text().splitlines()]
    assert [(row["status"], "Incorrect key" in row["detail"]) for row in rows] == [("error", True)]
    freshbench("run", "--agent=no-such-agent", "--runtime=local", status=2)
    assert [(system["name"], system["no_verdict"]) for system in as_json("report")["systems"]] == [
        (rows[0]["system"], 1)
    ]


def test_resuming_keeps_the_cutoff(store):
    call = "run", "--agent=true", "--runtime=local", "--slice", as_json("slice", "--after=2026-07")["digest"]
    cutoffs = [as_json(*call, *more)[0]["cutoff"] for more in (["--cutoff=2026-09"], [], ["--cutoff=2026-03"])]
    assert cutoffs == ["2026-10-01T00:00:00Z", "2026-10-01T00:00:00Z", "2026-04-01T00:00:00Z"]


def test_rows_taken_out_of_the_results_are_noticed(store, tmp_path):
    rows = as_json("run", "--agent=true", "--runtime=local", "--out", out := tmp_path / "all.jsonl")
    assert as_json("report", out)["systems"][0]["missing"] == []
    (system,) = as_json("report", saved(tmp_path / "some.jsonl", rows[:1]))["systems"]
    assert (system["total"], system["missing"]) == (2, [rows[1]["instance_id"]])
    assert (
        as_json("report", tmp_path / "some.jsonl", "--slice", as_json("slice", "--after=2025")["digest"])["tasks"] == 2
    )


def test_grades_of_two_releases_are_linked_through_the_anchor(store, tmp_path):
    for version in ("2026-Q1", "2026-Q3"):
        saved(tmp_path / f"{version}.json", [as_json("grade", "--reference", "--release", version, "--runtime=local")])
    report = as_json("report", *tmp_path.glob("*.json"))
    linked = {item["release"]: item["anchor"]["resolved"] for item in report["linking"]["scores"]}
    assert (report["linking"]["scale"], linked) == ("2026-Q3", {"2026-Q1": 1, "2026-Q3": 1})
    assert all(item["statement_tokens"] for item in report["health"]["tasks"])


def test_a_refresh_retires_what_every_system_solves(store, ids, tmp_path):
    def results(*solved):
        rows = [
            {"system": system, "instance_id": ids[name], "resolved": name in solved or system != "e"}
            for system in "abcde"
            for name in ids
        ]
        return "--results", saved(tmp_path / "results.jsonl", rows)

    assert as_json("slice", "--purpose=regression", *results("last"))["count"] == 2
    assert as_json("slice", "--purpose=gate", "--threshold=0.65", *results("last"))["tasks"] == [ids["longest"]]
    call = ("refresh", "--until=2026-Q3")
    for options in (results, lambda: results(*ids), lambda: (*results("last"), "--saturation-systems=6")):
        assert not as_json(*call, *options(), cwd=tmp_path)["release"]["created"]
    release = as_json(*call, *results("last"), cwd=tmp_path)["release"]
    assert [(item["id"], item["reason"]) for item in release["retired"]] == [(ids["last"], "saturated")]
    assert as_json(*call, *results("last"), cwd=tmp_path)["release"]["digest"] == release["digest"]
