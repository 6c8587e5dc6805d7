"""Reads the logs of SWE-agent and mini-swe-agent, and the chat messages that both contain."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, takewhile

from freshbench.trajectory.events import AgentText, Event, Observation, ToolCall, shell_call
from freshbench.trajectory.json_records import DamagedRecord, LogGap, Node

# The lines after this command are the text of a file, with no quotes around them.
_EDIT = re.compile(
    r"^(?:edit[ \t]+\d+:\d+|insert(?:[ \t]+\d+)?)[ \t\r]*\n.*?(?:^end_of_(?:edit|insert)\b|\Z)",
    re.MULTILINE | re.DOTALL,
)

_OPENING = re.compile(r"```(?:bash|sh|shell|mswea_bash_command)[ \t\r]*\n|<((?:mswea_)?bash_command)>")
NO_COMMAND = "This step has an output, but the log does not give its command."


def is_swe_agent(record: Node) -> bool:
    history = record["history"].value
    is_chat = isinstance(history, list) and any(isinstance(entry, dict) and "role" in entry for entry in history[:1])
    return is_chat or (isinstance(record["trajectory"].value, list) and record.has("info"))


def swe_agent_events(records: Iterator[Node]) -> Iterator[Event]:
    for record in records:
        for run in record["attempts"].objects() if record["attempts"] else [record]:
            for event in _swe_agent_run(run):
                yield _without_edits(event) if isinstance(event, ToolCall) else event


def _swe_agent_run(run: Node) -> Iterator[Event]:
    history = (message for message in run["history"].objects() if not message["is_demo"])
    if not run["trajectory"]:
        yield from _chat_events(history)
        return
    yield from _chat_events(takewhile(lambda message: message["role"].value != "assistant", history))
    for number, entry in enumerate(run["trajectory"].objects(), 1):
        if not entry.has("action", "observation"):
            raise DamagedRecord(entry, "an action with its observation")
        yield AgentText(f"{entry['thought'].text}\n{entry['response'].text}")
        yield ToolCall(entry["action"], f"step {number}", "bash", {"command": entry["action"].value})
        yield Observation(entry["observation"], f"step {number}")


def _without_edits(call: ToolCall) -> ToolCall:
    match call.arguments:
        case {"command": str(script)} if _EDIT.search(script):
            return call._replace(arguments={"command": _EDIT.sub("edit", script), "text": script})
    return call


def is_mini_swe_agent(record: Node) -> bool:
    is_labelled = record["trajectory_format"].string.startswith("mini-swe-agent")
    return is_labelled or record.has("info", "messages") or record.has("role", "content")


def mini_swe_agent_events(records: Iterator[Node]) -> Iterator[Event]:
    """Reads versions 1 and 2. The earliest versions saved a bare list of messages."""
    messages = (record["messages"].objects() if record["messages"] else [record] for record in records)
    return _chat_events(chain.from_iterable(messages))


def fenced_calls(message: Node, step: str) -> list[ToolCall]:
    """Returns the shell commands in the code blocks of a message."""
    text = message.text
    at = 0
    calls = []
    while opening := _OPENING.search(text, at):
        end = text.find(f"</{opening[1]}>" if opening[1] else "\n```", opening.end() - 1)
        if end < 0:
            break
        calls.append(shell_call(message, step, text[opening.end() : end]))
        at = end + len("\n```")
    return calls


def _chat_events(messages: Iterable[Node]) -> Iterator[Event]:
    number = 0
    has_command = True
    for message in messages:
        if message["role"].value == "assistant" or message["object"].value == "response":
            number += 1
            calls = _calls(message, f"step {number}")
            has_command = bool(calls)
            yield AgentText("\n".join(message[key].text for key in ("reasoning_content", "content", "output")))
            yield from calls
        elif message.has("content") or message.has("output"):
            content = message["content"] if message.has("content") else message["output"]
            ran = message["role"].value in ("tool", "function", None) or "<returncode>" in content.text[:200]
            ran = ran or bool(_blocks(message, "tool_result"))
            if ran and not has_command:
                yield LogGap(message.location(f"step {number}"), NO_COMMAND)
            yield Observation(content or message["extra"]["raw_output"], f"step {number}")
        else:
            raise DamagedRecord(message, "a message")


def _blocks(message: Node, kind: str) -> list[Node]:
    content = message["content"]
    return (
        [block for block in content.items() if block["type"].value == kind] if isinstance(content.value, list) else []
    )


def _calls(message: Node, step: str) -> list[ToolCall]:
    """Returns the tool calls of a message, in whichever of the known forms it has them."""
    actions = (action["command"] for action in message["extra"]["actions"].objects())
    functions = [call["function"] for call in message["tool_calls"].objects()]
    functions += (item for item in message["output"].objects() if item["type"].value == "function_call")
    functions += filter(None, [message["function_call"]])
    return (
        [shell_call(command, step, command.string) for command in actions if command.string]
        or [ToolCall(function, step, function["name"].string, function["arguments"].value) for function in functions]
        or [ToolCall(use, step, use["name"].string, use["input"].value) for use in _blocks(message, "tool_use")]
        or [shell_call(action, step, action.string) for action in [message["action"]] if action.string]
        or fenced_calls(message["content"] or message["output"], step)
    )
