"""Compare workspaces with changes whose verdicts are known.

    python benchmarks/known_changes.py LISTING WORKSPACE...

LISTING is JSON Lines with `repo`, `fix_commit`, `verdict` and `fail_to_pass`. Build its commits first.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from freshbench.model.task import ValidTask
from freshbench.store import Workspace


def main(listing: str, *workspaces: str) -> None:
    tasks = {task.change.fix_commit: task for root in workspaces for task in Workspace.open(Path(root)).tasks()}
    totals: Counter[str] = Counter()
    for row in map(json.loads, Path(listing).read_text(encoding="utf-8").splitlines()):
        task = tasks.get(row["fix_commit"])
        if not isinstance(task, ValidTask):
            found, detail = "not valid", task.reason if task else "not built"
        else:
            ours, theirs = set(task.validation.fail_to_pass), set(row["fail_to_pass"] or ())
            found = "valid, same FAIL_TO_PASS" if ours == theirs else "valid, other FAIL_TO_PASS"
            detail = f"{task.status}, {len(ours - theirs)} more and {len(theirs - ours)} fewer"
        totals[f"listed {row['verdict']}: {found}"] += 1
        if found != "valid, same FAIL_TO_PASS":
            print(f"{row['repo']} {row['fix_commit'][:8]}: listed {row['verdict']}; {detail}")
    print("", *(f"{count:4} {name}" for name, count in sorted(totals.items())), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
