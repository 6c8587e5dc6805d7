"""`freshbench demo`."""

import shlex
import sys
from pathlib import Path

import typer

from freshbench.cli import options
from freshbench.cli.commands.build import print_result
from freshbench.cli.output import emit, say
from freshbench.cli.progress import shown
from freshbench.formats.terminal import columns
from freshbench.pipeline.demo import run_demo


def command(
    runtime: options.Runtime = "auto",
    jobs: options.Jobs = None,
    workspace: options.Workspace = Path(".freshbench-demo"),
    json: options.Json = False,
) -> None:
    """The demo builds a task of each kind from twelve example changes, and publishes them. It then checks that the
    reference patch resolves every task, and that the empty patch resolves none.

    Example: freshbench demo
    """
    with shown() as progress:
        demo = run_demo(workspace, runtime, jobs, progress)
    stream = sys.stderr if json else sys.stdout
    print_result(demo.build, None, stream)
    rows = demo.workspace.rows()
    lines = [(row.commits[-1][:8], row.kind, row.reason or row.status, row.subject) for row in rows]
    say(columns(lines, "  ") + "\n", stream)
    if not demo.resolved:
        raise typer.Exit(3)

    tasks = demo.workspace.valid_tasks()
    where = f"--workspace {shlex.quote(str(workspace))}"
    say(
        f"Of {len(tasks)} tasks, the reference resolves {demo.resolved['reference']} "
        f"and the empty patch {demo.resolved['empty']}.\n\n"
        f"Next: freshbench show {rows[-1].commits[-1][:8]} {where}\n      freshbench shell {tasks[0].id} {where}",
        stream,
    )
    if json:
        emit({**demo.build.as_json(), "resolved": demo.resolved})
    if demo.resolved != {"reference": len(tasks), "empty": 0}:
        raise typer.Exit(1)
