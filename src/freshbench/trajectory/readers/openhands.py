"""The events of the OpenHands SDK."""

from collections.abc import Iterator

from freshbench.trajectory.events import Call, Event, Heard, Said
from freshbench.trajectory.records import Damaged, Node


def knows(record: Node) -> bool:
    history = record["history"]
    first = next(history.items()) if history and isinstance(history.value, list) else record
    return first.has("kind", "source")


def events(records: Iterator[Node]) -> Iterator[Event]:
    listed = (event for record in records for event in (record["history"].items() if record["history"] else [record]))
    for number, event in enumerate(listed):
        step = f"event {number}"
        match event["kind"].string:
            case "":
                raise Damaged(event, "an event")
            case "ActionEvent":
                yield Said(f"{event['reasoning_content'].text}\n{event['thought'].text}")
                # An action that failed validation is kept only as the model's tool call.
                arguments = event["action"] or event["tool_call"]["arguments"]
                arguments = arguments or event["tool_call"]["function"]["arguments"]
                yield Call(arguments, step, event["tool_name"].string, arguments.value)
            case "ObservationEvent":
                yield Heard(event["observation"]["content"] or event["observation"], step)
            case "MessageEvent" if event["source"].value == "agent":
                yield Said(event["llm_message"].text)
            case "ConversationStateUpdateEvent":
                pass
            case _:
                yield Heard(event, step)
