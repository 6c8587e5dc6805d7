"""The options that choose a sandbox's network policy."""

from typing import Annotated

import typer

Network = Annotated[
    str,
    typer.Option(
        metavar="none|allowlist|open",
        help="What the sandbox may connect to. With open, results are marked as retrieval-assisted.",
    ),
]
Allow = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HOST[:PORT]", help="Add a host to the allowlist, by default on ports 80 and 443. Repeatable."
    ),
]
