"""A secret for a web service, which is kept out of all output."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from freshbench.model.errors import InputError

# Real tokens are much longer. Hiding a stand-in such as "x" would garble every text.
_SHORTEST_SECRET = 8
# These log the status line and the headers of each reply.
_LOGGERS = ("httpx", "httpcore.http11")


@dataclass(frozen=True)
class Token:
    origin: str
    secret: str = field(repr=False)

    @classmethod
    def pasted(cls, origin: str, text: str, remedy: str) -> "Token":
        """Without the quotes and spaces around it. The rest must fit into a header."""
        token = cls(origin, text.strip("\ufeff\"' \t\r\n"))
        if not re.fullmatch(r"[!-~]*", token.secret):
            raise InputError(
                f"The token from {origin} has a space, a line break or another character that no token has.", remedy
            )
        return token

    def hide(self, text: str) -> str:
        return text.replace(self.secret, "[token]") if len(self.secret) >= _SHORTEST_SECRET else text

    def quote(self, text: str) -> str:
        """A server's text, made safe to show: short, printable and without the token."""
        words = "".join(letter if letter.isprintable() else " " for letter in self.hide(text)[:300])
        return " ".join(words.split()).rstrip(".")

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
