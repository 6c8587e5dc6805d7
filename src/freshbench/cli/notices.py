"""Messages on standard error, for commands that are too quick to need a progress line or its slow import."""

import sys

from freshbench.cli.output import say
from freshbench.pipeline.progress import Progress


class Notices(Progress):
    def say(self, message: str) -> None:
        say(message, sys.stderr)
