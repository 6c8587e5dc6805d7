"""The passages that a problem statement is written from, and the evidence that the statement is fair."""

from typing import Literal

from freshbench.model.record import Value, omitted_if_empty
from freshbench.model.status import Reason

Writer = Literal["rules", "command", "model", "maintainer"]


class Passage(Value):
    """A text about a change, already without templates and identifying references."""

    kind: Literal["issue", "pull request", "commit", "changelog", "documentation"]
    source: str
    """For auditors, such as "issue #12" or "changelog CHANGES.rst"."""
    text: str
    note: str = ""
    """Which revision of the text this is, or why the text is empty."""
    paths: tuple[str, ...] = ()
    """For a commit that is only part of the change, the files that the commit changes."""


class Need(Value):
    """Something that the hidden tests use, that the fix introduces, and that the base tree does not give."""

    kind: Literal["name", "parameter", "exception", "message", "value", "call", "file", "constant"]
    text: str
    words: tuple[str, ...]
    """A statement that contains all of these words gives the solver what is needed."""
    line: str = ""
    """The entry for the Interface section. Empty if a list cannot describe the need."""
    given_by: Literal["statement", "interface", "nothing"] = "nothing"


class Removal(Value):
    """Text that was redacted from a passage."""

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
    """How the problem statement was written, and what its checks found."""

    version: int
    writer: Writer
    needs: tuple[Need, ...] = ()
    removed: tuple[Removal, ...] = ()
    doubts: tuple[ReviewFlag, ...] = ()
    """The review flags. Published releases store them under this name."""
    hints: str = omitted_if_empty("")
    """What the change's own texts say about the cause and the plan. It is not part of the problem statement."""
