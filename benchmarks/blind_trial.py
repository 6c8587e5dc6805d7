"""Lay out the accepted tasks of a workspace for a blind trial, and collect the patches that come of it.

    python benchmarks/blind_trial.py lay-out WORKSPACE FOLDER [--with-answers] [TASK_ID]...
    python benchmarks/blind_trial.py collect FOLDER SYSTEM [PATCH_NAME] >> predictions.jsonl

Each task gets FOLDER/REPOSITORY/NUMBER, oldest first, because a later task's base has the earlier fixes. That holds
statement.md, the base commit's files in repo/, and a script `run` that runs a command in the snapshot with the edits of
repo/. --with-answers adds the reference and the hidden tests, for a reviewer or for whoever writes wrong patches; `run`
then applies the hidden tests too. `collect` takes the edits of repo/, or else the file PATCH_NAME. Grade the
predictions with `freshbench grade --json`, and count with statements.py. With ids, only those valid tasks are laid out,
whether they are accepted or held.
"""

import json
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

from freshbench.store import Workspace

DIFF = "git add --all && git diff --cached --binary HEAD"
RUN = """#!/bin/sh
cd "$(dirname "$0")/repo" || exit
edits=$( ({diff}; cat ../tests.patch 2>/dev/null) | gzip | base64 -w0)
exec freshbench shell {task} --workspace {workspace} -- \\
    sh -c 'echo "$0" | base64 -d | gunzip | git apply --allow-empty --whitespace=nowarn && eval "$1"' "$edits" "$1"
"""


def lay_out(root, folder, with_answers, ids):
    workspace = Workspace.open(root)
    mirrors = {build.repo: workspace.mirror(build) for build in workspace.builds()}
    chosen = [task for task in workspace.valid_tasks() if (task.id in ids if ids else task.status == "accepted")]
    numbers = Counter()
    for task in sorted(chosen, key=lambda task: task.change.landed_at):
        numbers[task.repo] += 1
        own = folder / task.repo.replace("/", "-") / f"{numbers[task.repo]:02}"
        (own / "repo").mkdir(parents=True)
        tree = subprocess.check_output(["git", f"--git-dir={mirrors[task.repo]}", "archive", task.change.base_commit])
        commit = "git init -q && git add --all --force && git -c user.name=base -c user.email= commit -qm Base"
        subprocess.run(f"tar x && {commit}", shell=True, input=tree, cwd=own / "repo", check=True)
        files = {
            "id": task.id,
            "statement.md": task.candidate.statement,
            "run": RUN.format(diff=DIFF, task=task.id, workspace=shlex.quote(str(root.absolute()))),
        }
        if with_answers:
            files["reference.patch"] = task.candidate.fix_patch
            files["tests.patch"] = task.candidate.test_patch
            files["fail_to_pass.txt"] = "\n".join(task.validation.fail_to_pass)
        for name, text in files.items():
            (own / name).write_text(text, encoding="utf-8", newline="")
        (own / "run").chmod(0o755)


def collect(folder, system, patch_name=None):
    for own in sorted(folder.glob("*/*/")):
        if patch_name is None:
            patch = subprocess.check_output(DIFF, shell=True, cwd=own / "repo")
        else:
            patch = (own / patch_name).read_bytes() if (own / patch_name).exists() else b""
        if patch:
            row = {"instance_id": (own / "id").read_text(), "model_name_or_path": system, "model_patch": patch.decode()}
            print(json.dumps(row))


if __name__ == "__main__":
    if sys.argv[1] == "lay-out":
        ids = set(sys.argv[4:]) - {"--with-answers"}
        lay_out(Path(sys.argv[2]), Path(sys.argv[3]), "--with-answers" in sys.argv, ids)
    else:
        collect(Path(sys.argv[2]), *sys.argv[3:])
