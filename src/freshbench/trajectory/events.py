"""The events that the records of every format of agent log become."""

from pathlib import Path
from typing import NamedTuple

from freshbench.trajectory.json_records import LogGap, Node


class Observation(NamedTuple):
    """Text that the agent was shown. Before its first tool call, this is its instructions and the problem statement."""

    node: Node
    step: str


class AgentText(NamedTuple):
    """What the agent itself wrote or thought."""

    text: str


class ToolCall(NamedTuple):
    node: Node
    step: str
    tool: str
    arguments: object


class IncludedFile(NamedTuple):
    """Another file whose events follow, and which therefore needs no audit of its own."""

    file: Path


class SubagentMarker:
    """Marks that the log holds the steps of a subagent."""


Event = Observation | AgentText | ToolCall | IncludedFile | SubagentMarker | LogGap
