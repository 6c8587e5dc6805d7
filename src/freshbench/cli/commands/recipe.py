"""`freshbench recipe`."""

from typing import Annotated

import typer

from freshbench.cli import options
from freshbench.cli.output import emit, say
from freshbench.pipeline.recipes import joined_recipes
from freshbench.store import Workspace


def command(
    repos: Annotated[
        list[str] | None, typer.Argument(metavar="[REPO]...", help="A repository's name or source. Default: all.")
    ] = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Each entry has the recipe of the repository's latest build, and what freshbench added for its tasks, with the
    reasons as comments. Paste it into freshbench.toml, or append it.

    Example: freshbench recipe pallets/click >> freshbench.toml
    """
    recipes = joined_recipes(Workspace.open(workspace), repos or [])
    if json:
        emit([recipe.as_json() for recipe in recipes])
        return
    for recipe in recipes:
        # The empty line ends the last line of a file that this is appended to.
        say(f"\n{recipe.as_toml()}")
