"""Count the tasks of a workspace that are accepted, and that have examples and held-out checks.

    python benchmarks/statements.py WORKSPACE [GRADES]

Independent code also searches each accepted statement for leaks. GRADES is the output of `freshbench grade --json`,
whose results on the held-out checks are then counted for each system. blind_trial.py prepares such a trial.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from freshbench.store import Workspace

REFERENCE = re.compile(r"https?://\S+|#\d+|\S+@\S+\.\w+|\b(?=\w*\d)(?=\w*[a-f])[0-9a-f]{7,40}\b|\b(?:GH|CVE|GHSA)-\S+")
SHORTEST_LINE = 12


def leaks(task, mirror):
    """Identifying references, and lines that the fix adds to a source file and that git does not find at base."""
    git = ["git", f"--git-dir={mirror}"]
    change = task.change
    # Examples and quoted documentation may hold addresses as data, and lines of a new docstring.
    statement = " ".join(re.sub(r"(?s)(```+)(python|text)\n.*?\n\1", "", task.candidate.statement).split())
    found = REFERENCE.findall(statement) + re.findall(rf"\b{change.pull_number or 'no number'}\b", statement)
    diff = [*git, "diff", change.base_commit, change.fix_commit, "--", *task.candidate.source_files]
    for line in re.findall(r"^\+(?!\+\+)(.*)", subprocess.check_output(diff, text=True, errors="replace"), re.M):
        if len(line.strip()) >= SHORTEST_LINE and " ".join(line.split()) in statement:
            is_in_base = subprocess.call([*git, "grep", "-qFe", line.strip(), change.base_commit]) == 0
            if not is_in_base:
                found.append(line.strip())
    return found


def main(root, grades=None):
    workspace = Workspace.open(Path(root))
    mirrors = {build.repo: workspace.mirror(build) for build in workspace.builds()}
    totals = Counter()
    for task in workspace.valid_tasks():
        totals[f"valid, {task.status} {task.reason or ''}"] += 1
        if task.status == "accepted":
            totals["accepted, with examples"] += "## Examples" in task.candidate.statement
            totals["accepted, with held-out checks"] += bool(task.held_out.checks)
            totals["accepted, surviving mutants"] += len(task.sensitivity.survivors)
            totals["accepted, surviving mutants that a check catches"] += task.held_out.mutants_caught
            for leak in leaks(task, mirrors[task.repo]):
                print(f"{task.id} leaks: {leak}")
    for row in json.loads(Path(grades).read_text(encoding="utf-8")) if grades else ():
        if not row["missing"]:
            totals[f"{row['model_name_or_path']}: {row['status']}, held_out {row['held_out']}"] += 1
    print(*(f"{count:4} {name}" for name, count in sorted(totals.items())), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
