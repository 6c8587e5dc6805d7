"""Builds the same window with this checkout and with an older one, side by side, and compares time and results.

python benchmarks/against_release.py OLDER_CHECKOUT CONFIG FOLDER    # the two workspaces are kept in FOLDER

Each side runs its own `speed.py build`, with one job and cached environments.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from statistics import median


def start(checkout, config, workspace):
    # Each side has its own cache, because one version may remove what another has stored.
    paths = {"PYTHONPATH": f"{checkout}/src:{checkout}/tests", "FRESHBENCH_CACHE": f"{workspace}-cache"}
    command = [sys.executable, f"{checkout}/benchmarks/speed.py", "build", config, workspace]
    return subprocess.Popen(command, env=os.environ | paths, stdout=subprocess.PIPE, text=True)


def seconds(process):
    found = re.search(r"build: (\d+) s", process.communicate()[0])
    if not found:
        sys.exit("A build failed; see its error above.")
    return int(found[1])


def valid_tasks(workspace):
    records = (json.loads(path.read_bytes()) for path in Path(workspace, "tasks").rglob("*.json"))
    return {record["change"]["fix_commit"]: record for record in records if record.get("validation")}


def results(task):
    mutants = task["sensitivity"]
    return {
        "FAIL_TO_PASS": task["validation"]["fail_to_pass"],
        "PASS_TO_PASS": task["validation"]["pass_to_pass"],
        "cheats": task["battery"] and task["battery"]["outcomes"],
        "mutants": (mutants["tried"], [survivor["diff"] for survivor in mutants["survivors"]]),
    }


def main(older, config, folder):
    workspaces = f"{folder}/older", f"{folder}/ours"
    checkouts = Path(older).resolve(), Path(__file__).resolve().parents[1]
    processes = [start(checkout, config, workspace) for checkout, workspace in zip(checkouts, workspaces, strict=True)]
    before, after = map(seconds, processes)
    old, new = map(valid_tasks, workspaces)
    differences = [
        f"{commit[:10]}: {name}"
        for commit in old.keys() & new.keys()
        for name, value in results(old[commit]).items()
        if value != results(new[commit])[name]
    ]
    print(f"older: {len(old)} valid tasks in {before} s; ours: {len(new)} in {after} s")
    print(f"{before / len(old) / (after / len(new)):.1f} times faster for each task")
    suite = median(task["validation"]["runs"][0]["seconds"] for task in old.values())
    print(f"a run of the suite takes {suite:.1f} s, and a task costs {after / len(new) / suite:.1f} of them")
    print(f"{len(old.keys() & new.keys())} tasks in common; differences: {', '.join(differences) or 'none'}")
    return bool(differences)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
