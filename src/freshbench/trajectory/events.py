"""What every log comes down to, whatever its format."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from freshbench.trajectory.records import Gap, Node


class Heard(NamedTuple):
    """Text that the agent was shown. Until it first acts, that is its instructions and the statement."""

    node: Node
    step: str


class Said(NamedTuple):
    """The agent's own words."""

    text: str


class Call(NamedTuple):
    node: Node
    step: str
    tool: str
    arguments: object


class Included(NamedTuple):
    """Another file whose events follow, so that it need not be audited alone."""

    file: Path


class Subagent:
    """Marks that the log holds the steps of a subagent."""


Event = Heard | Said | Call | Included | Subagent | Gap


class Reader(Protocol):
    """One format. Each module of `readers` is one."""

    def knows(self, record: Node) -> bool:
        """Whether this is a whole run, or a record with which a run may begin."""

    def events(self, records: Iterator[Node]) -> Iterator[Event]:
        """The events of one run, in order. May raise `Damaged`."""


def shell_call(node: Node, step: str, script: str) -> Call:
    return Call(node, step, "bash", {"command": script})
