"""Finding the token, and keeping it out of everything that is shown or saved."""

import logging
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from freshbench.mine.tracker.github.address import Address
from freshbench.model.errors import InputError

_VARIABLES = ("GITHUB_TOKEN", "GH_TOKEN")
_ENTERPRISE_VARIABLES = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_GH_SECONDS = 20
# GitHub's tokens have 40 characters or more. Hiding a stand-in such as "x" would garble every text.
_SHORTEST_SECRET = 8
# These log the status line and the headers of each reply.
_LOGGERS = ("httpx", "httpcore.http11")


@dataclass(frozen=True)
class Token:
    origin: str
    secret: str = field(repr=False)

    def hide(self, text: str) -> str:
        return text.replace(self.secret, "[token]") if len(self.secret) >= _SHORTEST_SECRET else text

    @contextmanager
    def hidden_from_logs(self) -> Iterator[None]:
        def hide(record: logging.LogRecord) -> bool:
            record.msg, record.args = self.hide(record.getMessage()), ()
            return True

        for name in _LOGGERS:
            logging.getLogger(name).addFilter(hide)
        try:
            yield
        finally:
            for name in _LOGGERS:
                logging.getLogger(name).removeFilter(hide)


def find_token(address: Address) -> Token | None:
    for name in (*(_ENTERPRISE_VARIABLES if address.self_hosted else ()), *_VARIABLES):
        if token := _token(name, os.environ.get(name, "")):
            return token
    try:
        done = subprocess.run(
            ["gh", "auth", "token", f"--hostname={address.host}"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GH_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return _token("`gh auth token`", done.stdout.decode(errors="replace"))


def _token(origin: str, text: str) -> Token | None:
    token = Token(origin, text.strip("\ufeff\"' \t\r\n"))
    if not re.fullmatch(r"[!-~]*", token.secret):
        raise InputError(
            f"The token from {origin} has a space, a line break or another character that no token has.",
            "Copy the token again, or set `github = false` for this repository in freshbench.toml.",
        )
    return token if token.secret else None
