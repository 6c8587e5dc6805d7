"""mini-swe-agent 1 and 2. Its first versions saved a bare list of messages."""

from collections.abc import Iterator

from freshbench.trajectory.events import Event
from freshbench.trajectory.readers.chat import chat_events
from freshbench.trajectory.records import Node


def knows(record: Node) -> bool:
    is_labelled = record["trajectory_format"].string.startswith("mini-swe-agent")
    return is_labelled or record.has("info", "messages") or record.has("role", "content")


def events(records: Iterator[Node]) -> Iterator[Event]:
    return chat_events(
        message for record in records for message in (record["messages"].objects() if record["messages"] else [record])
    )
