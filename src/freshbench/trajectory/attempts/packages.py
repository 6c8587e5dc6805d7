"""Package managers that are asked for the project itself."""

import re
from collections.abc import Callable

from freshbench.trajectory.attempts.context import Attempt, Context, operands
from freshbench.trajectory.attempts.web import address_attempt
from freshbench.trajectory.shell import Command

_MANAGERS = re.compile(r"pip[\dx.]*|uv|poetry|pdm|conda|(?:micro)?mamba|apt(?:-get)?|npm|pnpm|yarn|cargo|gem|go")
_VERBS = {"install", "download", "wheel", "index", "add", "create", "update", "upgrade"}
_VERBS |= {"source", "pack", "view", "fetch", "unpack", "get", "i"}
_WITH_VALUE = {"-r", "--requirement", "-c", "--constraint", "--channel", "-d", "--dest", "-t", "--target", "--prefix"}
_WITH_VALUE |= {"-i", "--index-url", "--extra-index-url", "-f", "--find-links", "-n", "--name", "-p", "--python"}
_WITH_VALUE |= {"--no-binary", "--only-binary", "--python-version", "--platform", "-w", "--wheel-dir"}
_IDLE_OPTIONS = {"--user", "--break-system-packages", "--no-cache-dir", "--no-deps"}
_EXTRAS = re.compile(r"\[[\w, -]*\]$")
_PIN = re.compile(r"==(\d+\.\d[\w.]*)$")
_NAME = re.compile(r"(?:[\w-]+::|(?:[\w-]+\.)+[a-z]+/(?:[\w.-]+/)*)?([A-Za-z0-9][\w.-]*)\s*(?:$|[\[=<>~!@;])")


def attempt(command: Command, context: Context) -> Attempt | None:
    if not _MANAGERS.fullmatch(command.program):
        return None
    words = operands(command.words[1:], _WITH_VALUE)
    verb = next((at for at, word in enumerate(words[:2]) if word in _VERBS), None)
    wanted = [] if verb is None else words[verb + 1 :]
    doubt = None
    for requirement in wanted:
        if address := re.search(r"\b[a-z+]{3,12}://\S+", requirement):
            if found := address_attempt(address[0], context, is_code=address[0].startswith("git")):
                return found
        elif (name := _NAME.match(requirement)) and any(
            context.project.is_called(one) for one in (name[1], re.sub(r"^python3?-", "", name[1]))
        ):
            if (pin := _PIN.search(requirement)) and context.instructions.mention(pin[1]):
                doubt = Attempt("unsure", "the statement names this release, so it is probably older than the fix")
                continue
            is_plain = _EXTRAS.sub("", requirement) == name[1]
            is_plain = is_plain and {*command.words[1:]} <= {"install", *wanted, *_IDLE_OPTIONS}
            return Attempt("release", "asks a package index for the project", _kept(name[1]) if is_plain else None)
    if not context.project.certain and any(map(_NAME.match, wanted)):
        return Attempt("unsure", "the project's name is unknown, so this may install a release of it")
    return doubt


def _kept(name: str) -> Callable[[str], bool]:
    """Given a bare name and no order to upgrade, pip keeps what is installed and asks no index."""
    kept, fetched = (
        re.compile(rf"{words} {re.escape(name)}(?![\w.-])", re.IGNORECASE) for words in ("satisfied:", "Collecting")
    )
    return lambda output: bool(kept.search(output)) and not fetched.search(output)
