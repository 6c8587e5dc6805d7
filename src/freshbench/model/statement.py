"""What a statement is made from, and the evidence that it is fair."""

from typing import Literal

from freshbench.model.record import Value, omitted_if_empty
from freshbench.model.status import Reason

Writer = Literal["rules", "command", "maintainer"]


class Passage(Value):
    """A text about a change, already without templates and look-up keys."""

    kind: Literal["issue", "pull request", "commit", "changelog"]
    source: str
    """For auditors, such as "issue #12" or "changelog CHANGES.rst"."""
    text: str
    note: str = ""
    """Which revision it is, or why it is empty."""
    paths: tuple[str, ...] = ()
    """For one of several commits, the files that it changes."""


class Need(Value):
    """Something that the hidden tests use, that the fix introduces, and that the base tree does not give."""

    kind: Literal["name", "parameter", "exception", "message", "value", "call"]
    text: str
    words: tuple[str, ...]
    """A statement that holds each of these gives it."""
    line: str = ""
    """Its entry in the Interface section. Empty for what no list can disclose."""
    given_by: Literal["statement", "interface", "nothing"] = "nothing"


class Removal(Value):
    text: str
    why: str


class ReviewFlag(Value):
    """A cause for holding a valid task until a maintainer has reviewed it."""

    reason: Reason
    detail: str
    evidence: str = ""
    identity: str = omitted_if_empty("")
    """What an approval is tied to, if not `detail`. Files of decisions hold its digest, so it is never reworded."""


class Fairness(Value):
    version: int
    writer: Writer
    needs: tuple[Need, ...] = ()
    removed: tuple[Removal, ...] = ()
    doubts: tuple[ReviewFlag, ...] = ()
