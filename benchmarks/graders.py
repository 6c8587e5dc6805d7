"""Sums up what the records of a workspace say about its graders. It runs no test.

python benchmarks/graders.py WORKSPACE
"""

import sys
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from freshbench.model.task import ValidTask
from freshbench.store import Workspace

BANDS = {0: "under 0.25", 0.25: "0.25 to 0.49", 0.5: "0.50 to 0.74", 0.75: "0.75 to 0.99", 1: "1"}


def counts(task: ValidTask) -> Iterator[tuple[str, int]]:
    """Cheats are counted on accepted tasks, and the rest on held tasks too."""
    strict, found = task.strictness, task.sensitivity
    yield f"tasks {task.status}", 1
    yield from ((f"tasks flagged as {reason}", 1) for reason in {flag.reason for flag in task.own_flags})
    if task.status == "accepted":
        yield "control tests", len(task.validation.tripwires.controls)
        yield from ((f"cheats {status}", 1) for status in task.battery.outcomes.values())
    yield f"rewritten references {strict.status}", strict.status is not None
    yield "tasks that lost over-specific tests", strict.before_drop is not None
    yield "tests dropped as unstable", sum(why.startswith("with another") for why in task.validation.dropped.values())
    yield "mutants tried", found.tried
    yield "mutants that survive", len(found.survivors)
    yield "tasks with unreached lines", bool(found.unreached)
    yield f"score {'none' if found.score is None else [*BANDS.values()][bisect([*BANDS], found.score) - 1]}", 1


def seconds(task: ValidTask) -> Counter[str]:
    spent = Counter({part: getattr(task, part).seconds for part in ("battery", "strictness", "sensitivity")})
    for run in task.whole_validation.runs:
        spent[f"runs: {run.state}"] += run.seconds
    return Counter({**spent, "all": spent.total()})


def main(root: str) -> None:
    by_repo = defaultdict(list)
    for task in Workspace.open(Path(root)).tasks("accepted", "held"):
        by_repo[task.repo].append(task)
    for repo, tasks in sorted(by_repo.items()):
        totals = sum((Counter({what: count}) for task in tasks for what, count in counts(task)), Counter())
        print(repo, *(f"{count:8} {what}" for what, count in sorted(totals.items())), sep="\n")
        scores = [task.sensitivity.score for task in tasks if task.sensitivity.score is not None]
        print(f"{median(scores):8.2f} median score" if scores else "")
        times = [seconds(task) for task in tasks]
        for part in sorted(set().union(*times)):
            print(f"{median(spent[part] for spent in times):6.0f} s median, {part}")


if __name__ == "__main__":
    main(*sys.argv[1:])
