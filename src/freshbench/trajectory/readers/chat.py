"""Chat messages, in which a command is a tool call or a block of the text."""

import re
from collections.abc import Iterable, Iterator

from freshbench.trajectory.events import Call, Event, Heard, Said, shell_call
from freshbench.trajectory.records import Damaged, Gap, Node

_OPENING = re.compile(r"```(?:bash|sh|shell|mswea_bash_command)[ \t\r]*\n|<((?:mswea_)?bash_command)>")
NO_COMMAND = "This step has an output, but the log does not give its command."


def fenced_calls(message: Node, step: str) -> list[Call]:
    text, at, calls = message.text, 0, []
    while opening := _OPENING.search(text, at):
        end = text.find(f"</{opening[1]}>" if opening[1] else "\n```", opening.end() - 1)
        if end < 0:
            break
        calls.append(shell_call(message, step, text[opening.end() : end]))
        at = end + len("\n```")
    return calls


def chat_events(messages: Iterable[Node]) -> Iterator[Event]:
    number, has_command = 0, True
    for message in messages:
        if message["role"].value == "assistant" or message["object"].value == "response":
            number += 1
            calls = _calls(message, f"step {number}")
            has_command = bool(calls)
            yield Said("\n".join(message[key].text for key in ("reasoning_content", "content", "output")))
            yield from calls
        elif shown := [message[key] for key in ("content", "output") if message.has(key)]:
            ran = message["role"].value in ("tool", "function", None) or "<returncode>" in shown[0].text[:200]
            ran = ran or bool(_blocks(message, "tool_result"))
            if ran and not has_command:
                yield Gap(message.location(f"step {number}"), NO_COMMAND)
            yield Heard(shown[0] or message["extra"]["raw_output"], f"step {number}")
        else:
            raise Damaged(message, "a message")


def _blocks(message: Node, kind: str) -> list[Node]:
    content = message["content"]
    return (
        [block for block in content.items() if block["type"].value == kind] if isinstance(content.value, list) else []
    )


def _calls(message: Node, step: str) -> list[Call]:
    actions = (action["command"] for action in message["extra"]["actions"].objects())
    functions = [call["function"] for call in message["tool_calls"].objects()]
    functions += (item for item in message["output"].objects() if item["type"].value == "function_call")
    functions += filter(None, [message["function_call"]])
    return (
        [shell_call(command, step, command.string) for command in actions if command.string]
        or [Call(function, step, function["name"].string, function["arguments"].value) for function in functions]
        or [Call(use, step, use["name"].string, use["input"].value) for use in _blocks(message, "tool_use")]
        or [shell_call(action, step, action.string) for action in [message["action"]] if action.string]
        or fenced_calls(message["content"] or message["output"], step)
    )
