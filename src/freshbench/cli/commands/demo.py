"""`freshbench demo`."""

from pathlib import Path
from typing import TYPE_CHECKING

from freshbench.cli import options

if TYPE_CHECKING:
    pass


def command(
    runtime: options.Runtime = None,
    jobs: options.Jobs = None,
    workspace: options.Workspace = Path(".freshbench-demo"),
    json: options.Json = False,
) -> None:
    from freshbench.cli.demo import run_demo

    run_demo(workspace, options.runtime_name(runtime), jobs, json)
