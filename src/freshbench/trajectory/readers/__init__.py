"""The table of log formats. A reader turns the JSON records of one format into the events of events.py."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from freshbench.trajectory.events import Event
from freshbench.trajectory.json_records import Node
from freshbench.trajectory.readers import atif, claude_code, openhands, swe_agent


class LogReader(NamedTuple):
    recognises: Callable[[Node], bool]
    """Whether a record is a whole run in this format, or a record with which such a run may begin."""
    events: Callable[[Iterator[Node]], Iterator[Event]]
    """Yields the events of one run in order. It may raise `DamagedRecord`."""


READERS = (
    LogReader(atif.is_atif, atif.atif_events),
    LogReader(openhands.is_openhands_sdk, openhands.openhands_sdk_events),
    LogReader(openhands.is_classic_openhands, openhands.classic_openhands_events),
    LogReader(swe_agent.is_swe_agent, swe_agent.swe_agent_events),
    LogReader(claude_code.is_claude_code, claude_code.claude_code_events),
    LogReader(swe_agent.is_mini_swe_agent, swe_agent.mini_swe_agent_events),
)
"""The first reader that recognises a record is used."""
FORMATS = "ATIF, mini-swe-agent, SWE-agent, OpenHands or Claude Code"
