"""Counts the candidates of a window by what dates them, with git alone. It builds nothing.

python benchmarks/dates.py CUTOFF REPO...
"""

import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from freshbench.git.mirror import open_mirror
from freshbench.mine import Linker, MiningRequest, link_issues, mine_history
from freshbench.model.dates import Gate, Window, period_end

# A negative margin lets every change that landed in the window become a candidate, however old it is.
NO_GATE = Gate(margin_days=-20_000)


def main(cutoff: str, *repos: str) -> None:
    window, counts = Window(start=period_end(cutoff)), Counter[str]()
    for repo in repos:
        with TemporaryDirectory() as scratch:
            source = open_mirror(repo, Path(scratch))
            request = MiningRequest(name=source.name, tip=source.tip, window=window, gate=NO_GATE)
            linker = Linker([], name=source.name, since=window.start)
            tasks = link_issues(source.repo, mine_history(source.repo, request), linker, salt="")
        for task in (task for task in tasks if task.unfinished):
            solution = next(date for date in task.change.dates if date.solution)
            if solution.at < window.start:
                counts[f"an old solution, by {solution.kind}"] += 1
            else:
                counts["only an old issue" if task.change.first_public_at < window.start else "fresh"] += 1
    print(*(f"{count:6} {what}" for what, count in counts.most_common()), f"{counts.total():6} candidates", sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
