"""Makes samples/ with freshbench at commit f3b0f46, and with no other version. README.md says how to run it."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

from freshbench.mine.changes import task_id
from freshbench.pipeline.demo import write_example
from freshbench.release.holdout import salt_of
from freshbench.sandbox import Layers
from freshbench.store import Workspace

SAMPLES = Path(__file__).parent / "samples"
PROJECT = Path("/tmp/sample")
WORKSPACE = PROJECT / ".freshbench"
LOCAL = ["--runtime=local", "--jobs=1"]
KEPT = [
    "freshbench.toml",
    "freshbench-decisions.toml",
    "corpus.jsonl",
    "predictions.jsonl",
    "grades.json",
    "solve",
    "bundle.tar.gz",
]
PACKED = ["steps", "scans", "repos"]
RECORDED = {
    "status": "status",
    "list": "list --all",
    "list-first-release": "list --release=2026.1",
    "list-second-release": "list --release=2026.2",
    "list-holdout": "list --release=.freshbench/holdouts/2026.2",
    "list-bundle": "list --release=bundle.tar.gz",
    "show": "show 44e3295e",
    "review": "review --list",
    "verify-first-release": "verify 2026.1",
    "verify-second-release": "verify 2026.2 --holdout=.freshbench/holdouts/2026.2",
    "verify-bundle": "verify bundle.tar.gz",
    "diff": "diff 2026.1 2026.2",
    "slice": "slice --after=2026-01",
    "report-run": "report",
    "report-grades": "report grades.json",
}

SPLIT = """\
def split_fairly(seconds, people):
    portion, surplus = divmod(seconds, people)
    larger = [portion + 1 for _ in range(surplus)]
    smaller = [portion for _ in range(people - surplus)]
    assert sum(larger) + sum(smaller) == seconds, "nothing may be lost in the division"
    return sorted(larger + smaller, reverse=True)
"""
# The example has no held task, so these changes follow it. Each has a message, a module's text and an assertion.
CHANGES = {
    "double": ("Add double", "def double(seconds):\n    return seconds * 2\n", "double(4) == 8"),
    "halve": ("Add halve", "def halve(seconds):\n    return seconds // 2\n", "halve(9) == 4"),
    "negate": ("Add negate", "def negate(seconds):\n    return -seconds\n", "negate(4) == -4"),
    "split_fairly": (
        "Add split_fairly\n\nIt divides a span among people, and the first ones get the seconds that remain.",
        SPLIT,
        "split_fairly(7, 3) == [3, 2, 2]",
    ),
    "longest": (
        "Add longest\n\nGiven a list of spans in seconds, longest returns the span that lasts the most time.",
        "def longest(spans):\n    return max(spans)\n",
        "longest([3, 9, 4]) == 9",
    ),
}
REWRITE = """\
describe(61) returns “1 minutes 1 seconds”, which is bad grammar.

When the count of minutes or of seconds is exactly one, describe should write that unit in the singular.
"""
# It solves one task, and logs its command as mini-swe-agent 1 does.
AGENT = r"""#!/usr/bin/env python
import json, os, subprocess, sys

statement = sys.stdin.read()
command = "echo 'def double(span): return span + span' > src/spans/double.py" if "double" in statement else "ls src"
output = subprocess.run(command, shell=True, capture_output=True, text=True).stdout
messages = [
    {"role": "system", "content": "Solve it."},
    {"role": "user", "content": statement},
    {"role": "assistant", "content": f"```bash\n{command}\n```"},
    {"role": "user", "content": f"<returncode>0</returncode>\n<output>\n{output}</output>"},
]
with open(os.environ["FRESHBENCH_TRAJECTORY"], "w") as log:
    json.dump({"trajectory_format": "mini-swe-agent-1", "info": {}, "messages": messages}, log)
with open(os.environ["FRESHBENCH_USAGE"], "w") as usage:
    json.dump({"input_tokens": 1200, "output_tokens": 80, "cost": 0.02}, usage)
"""


def freshbench(*args):
    command = [sys.executable, "-m", "freshbench", *args, "--json"]
    return json.loads(subprocess.run(command, cwd=PROJECT, check=True, stdout=subprocess.PIPE).stdout)


def git(*args, date=""):
    identity = {"NAME": "maintainer", "EMAIL": "maintainer@example.org", "DATE": date}
    env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
    return subprocess.check_output(["git", *args], cwd=PROJECT / "spans", env={**os.environ, **env}, text=True)


def commit_of(words):
    return git("log", "main", "-1", "--format=%H", "--fixed-strings", f"--grep={words}").strip()


def write_repository():
    write_example(PROJECT).unlink()
    for day, (name, (message, module, assertion)) in enumerate(CHANGES.items(), start=2):
        test = f"from spans.{name} import {name}\n\n\ndef test_{name}():\n    assert {assertion}\n"
        (PROJECT / f"spans/src/spans/{name}.py").write_text(module)
        (PROJECT / f"spans/tests/test_{name}.py").write_text(test)
        git("add", "--all")
        git("commit", "--quiet", "-m", message, date=f"2026-03-{2 * day:02}T10:00:00Z")


def write_settings():
    """Draw salts until the holdout is the newest task, which no public snapshot holds."""
    commits = [commit_of(words) for words in ("Test rounding", "Add double", "Add longest")]
    while True:
        freshbench("init", "spans", "--cutoff=2025-12-31", "--force")
        salt = tomllib.loads((PROJECT / "freshbench.toml").read_text())["id_salt"]
        if min(commits, key=lambda commit: salt_of(salt, "2026.2 order", task_id(salt, commit))) == commits[-1]:
            return


def build():
    (PROJECT / "statement.md").write_text(REWRITE)
    (PROJECT / "corpus.jsonl").write_text(json.dumps({"text": SPLIT}) + "\n")
    freshbench("build", "--until=2026-01", *LOCAL)
    freshbench("review", commit_of("Merge pull request #12"), "--statement=statement.md", "--note=Plainer words.")
    freshbench("publish", "2026.1")
    freshbench("build", "--corpus=corpus.jsonl", *LOCAL)


def publish():
    freshbench("review", commit_of("Add double"), "--approve", "--note=The name says it all.")
    freshbench("review", commit_of("Add negate"), "--reject", "--note=A span is never negative.")
    freshbench("retire", commit_of("Stop pieces()"), "--reason=broken", "--note=Its test waits for a time limit.")
    freshbench("publish", "2026.2", "--holdout=0.3")
    freshbench("retire", commit_of("Test rounding"), "--reason=saturated", "--note=Every system solves it.")


def run_agent():
    freshbench("slice", "--after=2026-01")
    [saved] = (WORKSPACE / "slices").iterdir()
    (PROJECT / "solve").write_text(AGENT)
    (PROJECT / "solve").chmod(0o755)
    system = ["--name=scripted", "--model=script-1", "--cutoff=2025-12-31"]
    freshbench("run", "--agent=solve", "--file=solve", f"--slice={saved}", "--trials=2", *system, *LOCAL)


def grade():
    records = [freshbench("show", task["id"], "--release=2026.2") for task in freshbench("list", "--release=2026.2")]
    patches = [records[0]["candidate"]["fix_patch"], records[1]["candidate"]["fix_patch"], ""]
    predictions = [
        {"instance_id": record["id"], "model_name_or_path": "mailed-in", "model_patch": patch}
        for record, patch in zip(records, patches, strict=True)
    ]
    (PROJECT / "predictions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in predictions))
    write_json(PROJECT / "grades.json", freshbench("grade", "predictions.jsonl", "--release=2026.2", *LOCAL))


def write_json(path, document):
    path.write_text(json.dumps(document, indent=1, ensure_ascii=False) + "\n")


def bundle():
    """Publish the tasks of 2026.1 again in another workspace, with one small file in place of each layer."""
    original, tiny = Workspace.open(WORKSPACE), Workspace.create(PROJECT / "tiny")
    layers = Layers(tiny.layers)

    def made_up(name, digest):
        return layers.write(name, [f"/{name}"], lambda archive: archive.add(f"/{name}/stands-for", digest.encode()))

    for row in freshbench("list", "--release=2026.1"):
        task = original.task(row["id"])
        stack = task.snapshot.stack
        base = stack.base.model_copy(update={"digest": made_up("base", stack.base.digest).digest})
        above = tuple(made_up(layer.name, layer.digest) for layer in stack.layers)
        stack = stack.model_copy(update={"base": base, "layers": above})
        snapshot = task.snapshot.model_copy(update={"stack": stack})
        tiny.save(task.updated(snapshot=snapshot, audit=task.audit.model_copy(update={"digest": stack.digest})))
    freshbench("publish", "tiny.1", "--workspace=tiny", "--bundle=bundle.tar")
    (PROJECT / "bundle.tar.gz").write_bytes(gzip.compress((PROJECT / "bundle.tar").read_bytes(), mtime=0))


def store():
    project = SAMPLES / "project"
    shutil.rmtree(SAMPLES, ignore_errors=True)
    left_out = shutil.ignore_patterns(".*", "layers", "wheels", "unpacked", "indexes", "prefect", *PACKED)
    shutil.copytree(WORKSPACE, project / "workspace", ignore=left_out, copy_function=shutil.copyfile)
    for name in KEPT:
        shutil.copy(PROJECT / name, project / name)
    with tarfile.open(SAMPLES / "caches.tar.gz", "w:gz") as archive:
        for name in PACKED:
            archive.add(WORKSPACE / name, name, filter=lambda member: None if member.name.endswith(".lock") else member)
    (SAMPLES / "spans.fast-export").write_text(git("fast-export", "--all"))
    (SAMPLES / "printed").mkdir()
    for name, command in RECORDED.items():
        args = command.split()
        write_json(SAMPLES / f"printed/{name}.json", {"command": args, "output": freshbench(*args)})


if __name__ == "__main__":
    for step in (write_repository, write_settings, build, publish, run_agent, grade, bundle, store):
        step()
