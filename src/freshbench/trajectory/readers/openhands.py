"""Reads the events of the OpenHands SDK, and those of classic OpenHands, the versions before the SDK."""

from collections.abc import Iterator
from itertools import chain

from freshbench.trajectory.events import AgentText, Event, Observation, SubagentMarker, ToolCall
from freshbench.trajectory.json_records import DamagedRecord, Node

_INTERNAL_ACTIONS = {"change_agent_state", "condensation", "condensation_request", "null", "recall"}


def is_openhands_sdk(record: Node) -> bool:
    history = record["history"]
    first = next(history.items()) if history and isinstance(history.value, list) else record
    return first.has("kind", "source")


def openhands_sdk_events(records: Iterator[Node]) -> Iterator[Event]:
    listed = chain.from_iterable(record["history"].items() if record["history"] else [record] for record in records)
    for number, event in enumerate(listed):
        step = f"event {number}"
        match event["kind"].string:
            case "":
                raise DamagedRecord(event, "an event")
            case "ActionEvent":
                yield AgentText(f"{event['reasoning_content'].text}\n{event['thought'].text}")
                # An action that failed validation is kept only as the model's tool call.
                arguments = event["action"] or event["tool_call"]["arguments"]
                arguments = arguments or event["tool_call"]["function"]["arguments"]
                yield ToolCall(arguments, step, event["tool_name"].string, arguments.value)
            case "ObservationEvent":
                yield Observation(event["observation"]["content"] or event["observation"], step)
            case "MessageEvent" if event["source"].value == "agent":
                yield AgentText(event["llm_message"].text)
            case "ConversationStateUpdateEvent":
                pass
            case _:
                yield Observation(event, step)


def is_classic_openhands(record: Node) -> bool:
    first = next(_classic_entries(record), record)
    return first.has("action", "args") or first.has("observation", "content") or record.has("instance_id", "history")


def classic_openhands_events(records: Iterator[Node]) -> Iterator[Event]:
    """Reads a list of events, a folder of them, or the `history` in a row of `output.jsonl`."""
    for number, event in enumerate(chain.from_iterable(map(_classic_entries, records))):
        step = f"event {event['id'].value if event.has('id') else number}"
        action, arguments = event["action"].string, event["args"]
        if event.has("observation"):
            yield Observation(event["content"], step)
        elif not action or not event.has("args"):
            raise DamagedRecord(event, "an action or an observation")
        elif action == "system" or (action == "message" and event["source"].value != "agent"):
            yield Observation(arguments, step)
        elif action == "message":
            yield AgentText(arguments.text)
        elif action == "call_tool_mcp":
            yield ToolCall(arguments, step, arguments["name"].string, arguments["arguments"].value)
        elif action == "delegate":
            yield from (AgentText(arguments.text), SubagentMarker())
        elif action not in _INTERNAL_ACTIONS:
            yield ToolCall(arguments, step, action, arguments.value)


def _classic_entries(record: Node) -> Iterator[Node]:
    """The earliest versions saved each action together with its observation, as a pair."""
    for entry in record["history"].items() if isinstance(record["history"].value, list) else [record]:
        yield from entry.items() if isinstance(entry.value, list) else [entry]
