"""The `freshbench` program: its top-level options, and the exit status with which it ends."""

import gc
import sys

import typer

from freshbench.cli.command_table import CommandTable

app = typer.Typer(
    cls=CommandTable,
    epilog="Example: freshbench build pallets/click --cutoff 2025-12-31 --publish 2026.1",
    help="Build coding benchmarks that a model cannot have seen and cannot look up.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"freshbench {version('freshbench')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    pass


def _run() -> None:
    try:
        app(prog_name="freshbench")
    except SystemExit as end:
        # Typer takes any broken pipe for our output's, and exits with 1. This one led to a program or a server.
        if isinstance(end.__context__, BrokenPipeError):
            raise end.__context__ from None
        raise


def main() -> None:
    from freshbench.cli.signals import cleaning_up, tolerate_closed_pipes

    tolerate_closed_pipes()
    # Syntax trees make the collector look often, through all that Prefect has imported, and find nothing.
    gc.set_threshold(50_000)
    try:
        with cleaning_up():
            _run()
    except Exception as error:
        from freshbench.cli.output import report

        sys.exit(report(error))
