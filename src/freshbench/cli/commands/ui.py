"""`freshbench ui`."""

import signal
import webbrowser
from typing import Annotated

import typer

from freshbench.cli import options
from freshbench.cli.output import say
from freshbench.pipeline.executors.prefect_server import prefect_server
from freshbench.store import Workspace


def command(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="The port. 0 picks a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    workspace: options.Workspace = options.WORKSPACE,
) -> None:
    """The UI shows each build, the run of each stage for each task, and the funnel. It also shows a build that is
    running. It listens on 127.0.0.1 with a password, until you press Ctrl-C.

    Example: freshbench ui --port 4200
    """
    with prefect_server(Workspace.open(workspace).prefect, ui=True, port=port) as server:
        server.wait_until_ready()
        if server.password:
            say(f"Prefect's UI is at {server.url}\nPassword: {server.password}\nPress Ctrl-C to stop it.")
        else:
            say(f"Builds report to the server that PREFECT_API_URL names. Its UI is at {server.url}")
        if browser:
            webbrowser.open(server.url)
        if server.password:
            signal.pause()
