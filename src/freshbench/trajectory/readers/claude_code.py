"""Reads Claude Code's sessions with their subagents, and its `stream-json` output."""

import heapq
import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from freshbench.trajectory.events import AgentText, Event, IncludedFile, Observation, SubagentMarker, ToolCall
from freshbench.trajectory.json_records import DamagedRecord, LogGap, Node, read_records

MAX_SUBAGENTS = 200


def is_claude_code(record: Node) -> bool:
    kind = record["type"].string
    is_preamble = kind == "file-history-snapshot" or record.has("summary", "leafUuid")
    return bool(kind) and (is_preamble or record.has("sessionId") or record.has("session_id"))


def claude_code_events(records: Iterator[Node]) -> Iterator[Event]:
    first = next(records)
    subagents: list[Path] = []
    for file in _subagent_files(first.origin.file):
        if not (os.path.isfile(file) and file.resolve().is_relative_to(first.origin.file.parent.resolve())):
            yield LogGap(str(file), "A subagent's log is not a file in the session's folder.")
        elif len(subagents) == MAX_SUBAGENTS:
            yield LogGap(str(file), f"A session's subagents are read up to {MAX_SUBAGENTS}.")
        else:
            subagents.append(file)
            yield IncludedFile(file)
    seen = set()
    # The records are merged by time, because a subagent and its parent may read what the other wrote.
    for record in heapq.merge(chain([first], records), *map(read_records, subagents), key=_time):
        if isinstance(record, LogGap):
            yield record
            continue
        key = hash((record["uuid"].string, record["message"].text))
        if key not in seen or not record["uuid"]:
            seen.add(key)
            try:
                yield from _record_events(record)
            except DamagedRecord as damage:
                yield damage.gap


def _subagent_files(session: Path) -> list[Path]:
    folder = session.parent / session.name.removesuffix(".gz").removesuffix(".jsonl") / "subagents"
    return sorted(folder.rglob("*.jsonl*"))


def _time(record: Node | LogGap) -> str:
    return record["timestamp"].string if isinstance(record, Node) else ""


def _record_events(record: Node) -> Iterator[Event]:
    kind, content = record["type"].string, record["message"]["content"]
    if not kind or (kind in ("user", "assistant") and content.value is None):
        raise DamagedRecord(record, "a message")
    if record["isSidechain"] or record["parent_tool_use_id"]:
        yield SubagentMarker()
    if kind == "assistant":
        for block in [content] if isinstance(content.value, str) else content.objects():
            if block["type"].string.endswith("tool_use"):
                yield ToolCall(block, "", block["name"].string, block["input"].value)
            elif block["type"].string.endswith("tool_result"):
                yield Observation(block, "")
            else:
                yield AgentText(block.text)
    elif content or record["attachment"]:
        yield Observation(content or record["attachment"], "")
