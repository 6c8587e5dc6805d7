"""Printing. Text from repositories and users is never markup, and never steers the terminal."""

import json
import sys
import traceback
from typing import TextIO

from pydantic_core import to_jsonable_python

from freshbench.formats.terminal import plain
from freshbench.model.errors import FreshbenchError
from freshbench.model.funnel import Funnel
from freshbench.model.status import MEANINGS, Reason


def say(text: str = "", file: TextIO | None = None) -> None:
    stream = file or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(plain(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def emit(document: object) -> None:
    print(json.dumps(to_jsonable_python(document), indent=2), flush=True)


def funnel_text(funnel: Funnel) -> str:
    rows = [(str(funnel.seen), "changes seen", "")]
    for reason, count in funnel.rejected.items():
        rows.append((f"-{count}", reason, MEANINGS[reason]))
        if reason == Reason.BEFORE_CUTOFF and funnel.old_issue_only:
            admitted = f"of these, --gate-on solution would admit {funnel.old_issue_only} as candidates"
            rows.append(("", "", f"{admitted}: only their issue is older"))
    rows += [(f"-{count}", reason, f"held: {MEANINGS[reason]}") for reason, count in funnel.held.items()]
    if funnel.errors:
        rows.append((f"-{funnel.errors}", "error", "the infrastructure failed; the next build tries again"))
    if funnel.unfinished:
        rows.append((f"-{funnel.unfinished}", "unfinished", "a build is running, or was interrupted"))
    rows.append((str(funnel.accepted), "accepted", ""))
    return "\n".join(f"{count:>6}  {name:<17} {meaning}".rstrip() for count, name, meaning in rows)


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
