"""Printing. Text from repositories and users is never markup, and never steers the terminal."""

import json
import sys
import traceback
from typing import TextIO

from pydantic_core import to_jsonable_python

from freshbench.formats.terminal import plain
from freshbench.model.errors import FreshbenchError


def say(text: str = "", file: TextIO | None = None) -> None:
    stream = file or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(plain(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def emit(document: object) -> None:
    print(json.dumps(to_jsonable_python(document), indent=2), flush=True)


def report(error: Exception) -> int:
    """Print a failure, and return the exit status. Only a bug of ours keeps its traceback."""
    if isinstance(error, FreshbenchError):
        say(f"Error: {error}", sys.stderr)
        return error.exit_code
    if isinstance(error, ModuleNotFoundError) and not (error.name or "").startswith("freshbench"):
        remedy = "`make demo` installs only what the demo needs. Run `make install`, or install freshbench with pip."
        say(f"Error: This command needs {error.name}, which is not installed.\n{remedy}", sys.stderr)
    elif isinstance(error, ConnectionError):
        say(f"Error: {error}\nA program or a server ended its connection. Run the command again.", sys.stderr)
    elif isinstance(error, OSError):
        say(f"Error: {error}\nCheck that the path is writable and that its disk has room.", sys.stderr)
    else:
        say("".join(traceback.format_exception(error)) + "This is a bug in freshbench.", sys.stderr)
    return 3
