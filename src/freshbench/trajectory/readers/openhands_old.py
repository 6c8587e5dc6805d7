"""The events of OpenHands before its SDK: a list, a folder, or the `history` of a row of `output.jsonl`."""

from collections.abc import Iterator

from freshbench.trajectory.events import Call, Event, Heard, Said, Subagent
from freshbench.trajectory.records import Damaged, Node

_SILENT = {"change_agent_state", "condensation", "condensation_request", "null", "recall"}


def knows(record: Node) -> bool:
    first = next(_listed(record), record)
    return first.has("action", "args") or first.has("observation", "content") or record.has("instance_id", "history")


def events(records: Iterator[Node]) -> Iterator[Event]:
    for number, event in enumerate(event for record in records for event in _listed(record)):
        step = f"event {event['id'].value if event.has('id') else number}"
        action, arguments = event["action"].string, event["args"]
        if event.has("observation"):
            yield Heard(event["content"], step)
        elif not action or not event.has("args"):
            raise Damaged(event, "an action or an observation")
        elif action == "system" or (action == "message" and event["source"].value != "agent"):
            yield Heard(arguments, step)
        elif action == "message":
            yield Said(arguments.text)
        elif action == "call_tool_mcp":
            yield Call(arguments, step, arguments["name"].string, arguments["arguments"].value)
        elif action == "delegate":
            yield from (Said(arguments.text), Subagent())
        elif action not in _SILENT:
            yield Call(arguments, step, action, arguments.value)


def _listed(record: Node) -> Iterator[Node]:
    """The first versions kept pairs of an action and its observation."""
    for entry in record["history"].items() if isinstance(record["history"].value, list) else [record]:
        yield from entry.items() if isinstance(entry.value, list) else [entry]
