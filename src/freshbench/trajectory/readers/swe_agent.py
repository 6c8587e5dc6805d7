"""SWE-agent's `.traj` files."""

import re
from collections.abc import Iterator
from itertools import takewhile

from freshbench.trajectory.events import Call, Event, Heard, Said
from freshbench.trajectory.readers.chat import chat_events
from freshbench.trajectory.records import Damaged, Node

# The lines after this command are the text of a file, with no quotes around them.
_EDIT = re.compile(
    r"^(?:edit[ \t]+\d+:\d+|insert(?:[ \t]+\d+)?)[ \t\r]*\n.*?(?:^end_of_(?:edit|insert)\b|\Z)",
    re.MULTILINE | re.DOTALL,
)


def knows(record: Node) -> bool:
    history = record["history"].value
    is_chat = isinstance(history, list) and any(isinstance(entry, dict) and "role" in entry for entry in history[:1])
    return is_chat or (isinstance(record["trajectory"].value, list) and record.has("info"))


def events(records: Iterator[Node]) -> Iterator[Event]:
    for record in records:
        for run in record["attempts"].objects() if record["attempts"] else [record]:
            for event in _run(run):
                yield _without_edits(event) if isinstance(event, Call) else event


def _run(run: Node) -> Iterator[Event]:
    history = (message for message in run["history"].objects() if not message["is_demo"])
    if not run["trajectory"]:
        yield from chat_events(history)
        return
    yield from chat_events(takewhile(lambda message: message["role"].value != "assistant", history))
    for number, entry in enumerate(run["trajectory"].objects(), 1):
        if not entry.has("action", "observation"):
            raise Damaged(entry, "an action with its observation")
        yield Said(f"{entry['thought'].text}\n{entry['response'].text}")
        yield Call(entry["action"], f"step {number}", "bash", {"command": entry["action"].value})
        yield Heard(entry["observation"], f"step {number}")


def _without_edits(call: Call) -> Call:
    match call.arguments:
        case {"command": str(script)} if _EDIT.search(script):
            return call._replace(arguments={"command": _EDIT.sub("edit", script), "text": script})
    return call
