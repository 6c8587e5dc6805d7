"""Build one change of each of many repositories with no recipe, and count the valid tasks.

    python benchmarks/real_projects.py LISTING CLONES WORKSPACES [--jobs N] [--runtime local] [--config FILE]

LISTING is JSON Lines with `repo` and `fix_commit`, such as benchmarks/held_out_projects.jsonl. CLONES is the path of a
clone, with {owner} and {name} in it. Each repository gets its own folder in WORKSPACES. Running it again resumes.
"""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from freshbench.model.status import VALID
from freshbench.store import Workspace

CUTOFF = "1999"
"""Early enough that no change is lost to its dates, which are not what is measured here."""


def build(options: argparse.Namespace, row: dict[str, str]) -> bool:
    owner, name = row["repo"].split("/")
    workspace = options.workspaces / f"{owner}+{name}"
    clone = options.clones.format(owner=owner, name=name)
    command = [sys.executable, "-m", "freshbench", "build", clone, "--commit", row["fix_commit"], "--cutoff", CUTOFF]
    command += ["--workspace", str(workspace), "--jobs", "1", "--runtime", options.runtime]
    command += ["--config", options.config] if options.config else []
    started = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    tasks = Workspace.open(workspace).tasks() if workspace.exists() else []
    outcome = f"{tasks[0].status} {tasks[0].reason or ''} {tasks[0].detail}" if tasks else done.stderr[-300:]
    print(f"{row['repo']:45} {time.monotonic() - started:5.0f} s  {outcome[:300]}", flush=True)
    return bool(tasks) and tasks[0].status in VALID


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("listing", type=Path)
    parser.add_argument("clones")
    parser.add_argument("workspaces", type=Path)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--runtime", default="auto")
    parser.add_argument("--config")
    options = parser.parse_args()
    rows = list(map(json.loads, options.listing.read_text(encoding="utf-8").splitlines()))
    with ThreadPoolExecutor(options.jobs) as pool:
        valid = sum(pool.map(partial(build, options), rows))
    print(f"{valid} of {len(rows)} are valid tasks.")


if __name__ == "__main__":
    main()
