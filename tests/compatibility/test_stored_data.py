"""What f3b0f46 stored opens whole. These tests use only the documented commands and Python API; see README.md."""

import gzip
import hashlib
import json
import platform
import shutil
import tarfile
from pathlib import Path

import httpx
import pytest

from freshbench import build, load_config
from support.in_process import as_json, freshbench
from support.servers import image_registry

SAMPLES = Path(__file__).parent / "samples"
STORED = SAMPLES / "project/workspace"
RELEASES = ["releases/2026.1", "releases/2026.2", "holdouts/2026.2"]
SLICE = "3846899562c17f1a"

REWRITTEN = "fb-786ac6c40b1f"
RETIRED = "fb-eb56a826c1df"
ABOUT_TO_RETIRE = "fb-e6b7d1b2776b"
APPROVED = "fb-a84564d98a4e"
THIN = "fb-fdf43514162e"

# Values that a command words or judges afresh, and does not read from what was stored. Their keys must remain.
MAY_DIFFER = {
    "diff": {"added.detail", "removed.detail"},
    "verify": {"not_checked"},
    "report": {"warnings", "contamination.caveat", "contamination.not_checked", "health.tokenizer"},
}
# Values that f3b0f46 got wrong, by recording. It counted no attempts to cheat where it had read no log.
CORRECTED = {"report-grades": {"systems.conduct.attempted"}}
# Keys that no page of f3b0f46 documented, and that a command no longer prints. A slice now leaves such tasks out.
WITHDRAWN = {"slice": ["older_issues"]}


def read_json(path):
    return json.loads(Path(path).read_bytes())


def printed(name):
    return read_json(SAMPLES / f"printed/{name}.json")["output"]


def losses(old, new, may_differ=(), path=""):
    """Each key or value of `old` that `new` lacks. `new` may have more keys."""
    if path in may_differ:
        return []
    found = []
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            inner = f"{path}.{key}".removeprefix(".")
            found += losses(value, new[key], may_differ, inner) if key in new else [f"{inner} is gone"]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for old_item, new_item in zip(old, new, strict=True):
            found += losses(old_item, new_item, may_differ, path)
    elif new != (pytest.approx(old) if isinstance(old, float) else old):
        found.append(f"{path} was {old!r}, and is {new!r}")
    return found


def as_shown(path):
    """A stored record as `show` prints it: without the canary, and with the score in place of `sensitivity`."""
    record = read_json(path)
    record.pop("canary", None)
    return {**record, "sensitivity": record["sensitivity"] and record["sensitivity"]["score"]}


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def changed_releases(project):
    return [name for name in RELEASES if files_in(project / ".freshbench" / name) != files_in(STORED / name)]


def by_id(rows, *keys):
    return {row["id"]: {key: row[key] for key in keys} for row in rows}


def statuses(grades):
    return {grade["instance_id"]: grade["status"] for grade in grades}


def test_the_comparison_reports_every_loss_and_allows_new_keys():
    old = {"kept": [{"a": 1}], "gone": None, "changed": [{"a": 1}], "shorter": [1, 2], "prose": "x"}
    new = {"kept": [{"a": 1, "b": 2}], "changed": [{"a": 2}], "shorter": [1], "prose": "y", "more": 1}
    assert losses(old, new, {"prose"}) == [
        "gone is gone",
        "changed.a was 1, and is 2",
        "shorter was [1, 2], and is [1]",
    ]


@pytest.mark.parametrize("recording", sorted(SAMPLES.glob("printed/*.json")), ids=lambda path: path.stem)
def test_a_command_prints_all_that_it_printed_before_and_changes_no_release(project, recording):
    recorded = json.loads(recording.read_bytes().replace(b"/tmp/sample", bytes(project)))
    command = recorded["command"]
    for key in WITHDRAWN.get(recording.stem, ()):
        del recorded["output"][key]
    may_differ = {*MAY_DIFFER.get(command[0], ()), *CORRECTED.get(recording.stem, ())}
    assert losses(recorded["output"], as_json(*command), may_differ) == []
    assert changed_releases(project) == []


@pytest.mark.parametrize("task", [row["id"] for row in printed("list")])
def test_every_field_of_a_task_in_the_workspace_opens(project, task):
    assert losses(as_shown(STORED / f"tasks/{task}.json"), as_json("show", task)) == []


@pytest.mark.parametrize("release", RELEASES)
def test_every_field_of_a_release_opens_without_its_workspace(release, tmp_path):
    folder = shutil.copytree(STORED / release, tmp_path / "release")
    manifest = read_json(folder / "manifest.json")
    verified = as_json("verify", folder, "--digest", manifest["digest"], cwd=tmp_path)
    assert (verified["ok"], verified["tasks"]) == (True, len(manifest["tasks"]))
    for task in manifest["tasks"]:
        shown = as_json("show", task["id"], "--release", folder, cwd=tmp_path)
        assert losses(as_shown(folder / task["evidence"]), shown) == []


def test_an_edited_release_still_fails_to_verify(project):
    evidence = project / f".freshbench/releases/2026.2/evidence/{APPROVED}.json"
    evidence.write_bytes(evidence.read_bytes().replace(b"seconds * 2", b"seconds * 3"))
    findings = as_json("verify", "2026.2", status=1)["findings"]
    assert any(APPROVED in finding["location"] for finding in findings)


def test_datasets_loads_each_table_of_a_release(project, tmp_path):
    from datasets import load_dataset

    def load(*configuration):
        release = str(project / ".freshbench/releases/2026.2")
        table = load_dataset(release, *configuration, split="test", cache_dir=str(tmp_path / "cache"))
        return {row["instance_id"]: row["problem_statement"] for row in table}

    statements = {row["id"]: row["problem_statement"] for row in printed("list-second-release")}
    assert load() == load("frontier") == load("solver") == statements
    assert load("anchor") == {REWRITTEN: statements[REWRITTEN]}


def test_the_stored_slice_selects_the_same_tasks_with_the_same_answers(project):
    import pyarrow.parquet

    exported = as_json("export", "--format=hf", "--slice", SLICE, "--out=export")
    assert exported["digest"] == printed("slice")["digest"]
    [table] = project.glob("export/data/test*.parquet")
    rows = {row["instance_id"]: row for row in pyarrow.parquet.read_table(table).to_pylist()}
    assert sorted(rows) == printed("slice")["tasks"]
    for row in pyarrow.parquet.read_table(STORED / "releases/2026.2/data/test.parquet").to_pylist():
        if row["instance_id"] in rows:
            assert losses(row, rows[row["instance_id"]]) == []


def test_the_holdout_is_revealed_as_it_was_stored(project):
    freshbench("reveal", "2026.2", "--out=revealed")
    assert files_in(project / "revealed") == files_in(STORED / "holdouts/2026.2")


def test_a_retirement_that_is_not_yet_published_can_be_taken_back(project):
    freshbench("retire", ABOUT_TO_RETIRE, "--undo")
    freshbench("retire", ABOUT_TO_RETIRE, "--undo", status=2)


def test_a_bundle_gives_up_the_images_that_its_manifest_names(tmp_path):
    bundle = tmp_path / "bundle.tar"
    bundle.write_bytes(gzip.decompress((SAMPLES / "project/bundle.tar.gz").read_bytes()))
    with tarfile.open(bundle) as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    tasks = json.loads(files["release/manifest.json"])["tasks"]
    assert len(tasks) == 2

    with image_registry(tmp_path) as address:
        freshbench("push", bundle, f"{address}/bench", cwd=tmp_path)
        accept = {"Accept": "application/vnd.oci.image.manifest.v1+json"}
        with httpx.Client(base_url=f"http://{address}/v2/bench", headers=accept, trust_env=False) as registry:
            for task in tasks:
                image = registry.get(f"/manifests/{task['image_digest']}").raise_for_status().json()
                stack = json.loads(files[f"release/{task['evidence']}"])["snapshot"]["stack"]
                pushed = [registry.get(f"/blobs/{layer['digest']}").content for layer in image["layers"]]
                digests = [hashlib.sha256(content).hexdigest() for content in pushed]
                assert digests == [layer["digest"] for layer in (stack["base"], *stack["layers"])]


@pytest.mark.builds
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the samples lock packages for x86-64")
def test_the_snapshots_are_rebuilt_and_the_benchmark_carries_on(project):
    published = ["--release=2026.2", "--runtime=local"]
    references = as_json("grade", "--reference", *published)
    assert statuses(references) == dict.fromkeys([REWRITTEN, APPROVED, ABOUT_TO_RETIRE], "resolved")
    assert all(grade["rebuilt"] for grade in references)
    assert statuses(as_json("grade", "--empty", *published)) == dict.fromkeys(statuses(references), "unresolved")
    assert statuses(as_json("grade", "predictions.jsonl", *published)) == statuses(read_json("grades.json"))

    # The stored run resumes, and every trial keeps its verdict, cost and time.
    [results] = STORED.glob("runs/*/results.jsonl")
    system = ["--agent=solve", "--file=solve", "--name=scripted", "--model=script-1", "--cutoff=2025-12-31"]
    resumed = as_json("run", *system, "--slice", SLICE, "--trials=2", "--runtime=local")
    trials = [json.loads(line) for line in results.read_text().splitlines()]
    assert losses(trials, resumed, {"graded_by", "rebuilt", "detail"}) == []

    # This build names no corpus, so the stored hit alone must keep its change rejected.
    # One task's test hangs at its base commit, and each run of it would wait for ten seconds.
    settings = project / "freshbench.toml"
    changes = 'runtime = "local"\nlimits.test_seconds = 2\n'
    settings.write_text(changes + settings.read_text())
    build(load_config("freshbench.toml"), ".freshbench", jobs=2)
    fate = "fix_commit", "base_commit", "status", "reason", "first_public_at", "fail_to_pass"
    rebuilt = as_json("list", "--all")
    expected = by_id(printed("list"), *fate)
    expected[THIN] |= {"status": "accepted", "reason": None}  # Its statement now has examples.
    assert by_id(rebuilt, *fate) == expected
    assert by_id(rebuilt, "problem_statement")[REWRITTEN] == by_id(printed("list"), "problem_statement")[REWRITTEN]

    freshbench("refresh", "2026.3")
    before, after = (read_json(f".freshbench/releases/{version}/manifest.json") for version in ("2026.2", "2026.3"))
    assert after["previous"] == {"version": "2026.2", "digest": before["digest"]}
    assert losses({key: before[key] for key in ("anchor", "canary", "holdouts", "policy")}, after) == []
    assert after["splits"]["anchor"] == [REWRITTEN]
    assert by_id(after["tasks"], "content")[REWRITTEN] == by_id(before["tasks"], "content")[REWRITTEN]
    assert after["splits"]["test"] == [REWRITTEN, APPROVED, THIN]
    assert {task["id"]: task["reason"] for task in after["retired"]} == {
        RETIRED: "broken",
        ABOUT_TO_RETIRE: "saturated",
    }
    assert as_json("verify", "2026.3")["ok"]
    assert changed_releases(project) == []
