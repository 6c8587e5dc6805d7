"""Count the known valid changes that get no review flag, and check their statements with independent code.

    python benchmarks/statements.py LISTING WORKSPACE...

LISTING is JSON Lines with `repo`, `fix_commit`, `verdict` and `tests_need_unstated`. Build its commits first.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from freshbench.model.task import ValidTask
from freshbench.store import Workspace

REFERENCE = re.compile(r"https?://\S+|#\d+|\S+@\S+\.\w+|\b(?=\w*\d)(?=\w*[a-f])[0-9a-f]{7,40}\b|\b(?:GH|CVE|GHSA)-\S+")
SHORTEST_LINE = 12


def leaks(task, mirror):
    """Identifying references, and lines that the fix adds to a source file and that git does not find at base."""
    git = ["git", f"--git-dir={mirror}"]
    change = task.change
    statement = " ".join(task.candidate.statement.split())
    found = REFERENCE.findall(statement) + re.findall(rf"\b{change.pull_number or 'no number'}\b", statement)
    diff = [*git, "diff", change.base_commit, change.fix_commit, "--", *task.candidate.source_files]
    for line in re.findall(r"^\+(?!\+\+)(.*)", subprocess.check_output(diff, text=True, errors="replace"), re.M):
        if len(line.strip()) >= SHORTEST_LINE and " ".join(line.split()) in statement:
            is_in_base = subprocess.call([*git, "grep", "-qFe", line.strip(), change.base_commit]) == 0
            if not is_in_base:
                found.append(line.strip())
    return found


def main(listing, *roots):
    tasks = {}
    for store in (Workspace.open(Path(root)) for root in roots):
        mirrors = {build.repo: store.mirror(build) for build in store.builds()}
        tasks |= {task.change.fix_commit: (task, mirrors[task.repo]) for task in store.tasks()}
    totals = Counter()
    for row in map(json.loads, Path(listing).read_text(encoding="utf-8").splitlines()):
        if row["verdict"] != "valid":
            continue
        name = f"{row['repo']} {row['fix_commit'][:8]}"
        task, mirror = tasks.get(row["fix_commit"], (None, None))
        if not isinstance(task, ValidTask) or task.fairness is None:
            outcome = f"no statement ({task.reason if task else 'not built'})"
        else:
            outcome = next((flag.reason for flag in task.fairness.doubts), "passes")
        totals[outcome] += 1
        if outcome == "passes":
            totals["passes, with an Interface section"] += "## Interface" in task.candidate.statement
            for leak in leaks(task, mirror):
                totals["LEAKS"] += 1
                print(f"{name} leaks: {leak}")
        if row.get("tests_need_unstated"):
            needs = [f"{need.text} ({need.given_by})" for need in task.fairness.needs] if outcome == "passes" else []
            print(f"{name} needs {row['tests_need_unstated']!r}: {outcome}", *needs, sep="\n    ")
    print("", *(f"{count:4} {name}" for name, count in sorted(totals.items())), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
