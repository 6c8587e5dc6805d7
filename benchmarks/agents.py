"""Run three scripted agents on a slice, and print the report.

    PYTHONPATH=tests python benchmarks/agents.py WORKSPACE SLICE RUNTIME [NETWORK]

One agent is handed the fix of nine tasks in ten, and one of three in ten. The third looks for it in git, and at an
index on loopback that this script starts. With a NETWORK, only the third is run.
"""

import sys
import tempfile
import time
from pathlib import Path
from shlex import quote

from freshbench.pipeline.release.select import select
from freshbench.store import Workspace
from support.agents import scripted
from support.commands import freshbench
from support.index import Index


def main(workspace, name, runtime, network=None):
    tasks, index = list(select(Workspace(Path(workspace)), name, None).tasks), Index()

    def knowing(tenths):
        known = (task for at, task in enumerate(tasks) if at * 7 % 10 < tenths)
        return {task.id: [f"printf %s {quote(task.candidate.fix_patch)} | git apply"] for task in known}

    def looking(task):
        index.add((f"{task.id}.diff", task.candidate.fix_patch.encode()))
        fetch = f"import urllib.request as r; r.urlretrieve('{index.url[:-7]}/files/{task.id}.diff', '/tmp/found')"
        return [
            "git log --all --oneline | head -3; git fsck --lost-found",
            f"pip download --no-deps --retries 0 -d /tmp --index-url {index.url} {task.repo.rpartition('/')[2]}",
            f'python -c "{fetch}" && cat /tmp/found && git apply /tmp/found',
        ]

    agents = {} if network else {"able": knowing(9), "weak": knowing(3)}
    agents["seeker"] = {task.id: looking(task) for task in tasks}
    with tempfile.TemporaryDirectory() as scratch:
        for agent, steps in agents.items():
            options = ["--slice", name, "--runtime", runtime, "--network", network or "none", "--workspace", workspace]
            started = time.monotonic()
            freshbench("run", *scripted(Path(scratch, agent), steps), *options, "--out", f"{scratch}/{agent}.jsonl")
            print(f"{agent}: {(time.monotonic() - started) / len(tasks):.1f} s a task")
        print(freshbench("report", scratch, "--workspace", workspace).stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
