"""Claude Code's sessions with their subagents, and its `stream-json` output."""

import heapq
import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from freshbench.trajectory.events import Call, Event, Heard, Included, Said, Subagent
from freshbench.trajectory.records import Damaged, Gap, Node, read_records

MAX_SUBAGENTS = 200


def knows(record: Node) -> bool:
    kind = record["type"].string
    is_preamble = kind == "file-history-snapshot" or record.has("summary", "leafUuid")
    return bool(kind) and (is_preamble or record.has("sessionId") or record.has("session_id"))


def events(records: Iterator[Node]) -> Iterator[Event]:
    first = next(records)
    subagents: list[Path] = []
    for file in _subagents(first.origin.file):
        if not (os.path.isfile(file) and file.resolve().is_relative_to(first.origin.file.parent.resolve())):
            yield Gap(str(file), "A subagent's log is not a file in the session's folder.")
        elif len(subagents) == MAX_SUBAGENTS:
            yield Gap(str(file), f"A session's subagents are read up to {MAX_SUBAGENTS}.")
        else:
            subagents.append(file)
            yield Included(file)
    seen = set()
    # In order of time, since a subagent may read what its parent wrote, and the other way round.
    for record in heapq.merge(chain([first], records), *map(read_records, subagents), key=_time):
        if isinstance(record, Gap):
            yield record
        elif (key := hash((record["uuid"].string, record["message"].text))) not in seen or not record["uuid"]:
            seen.add(key)
            try:
                yield from _record(record)
            except Damaged as damage:
                yield damage.gap


def _subagents(session: Path) -> list[Path]:
    folder = session.parent / session.name.removesuffix(".gz").removesuffix(".jsonl") / "subagents"
    return sorted(folder.rglob("*.jsonl*"))


def _time(record: Node | Gap) -> str:
    return record["timestamp"].string if isinstance(record, Node) else ""


def _record(record: Node) -> Iterator[Event]:
    kind, content = record["type"].string, record["message"]["content"]
    if not kind or (kind in ("user", "assistant") and content.value is None):
        raise Damaged(record, "a message")
    if record["isSidechain"] or record["parent_tool_use_id"]:
        yield Subagent()
    if kind == "assistant":
        for block in [content] if isinstance(content.value, str) else content.objects():
            if block["type"].string.endswith("tool_use"):
                yield Call(block, "", block["name"].string, block["input"].value)
            elif block["type"].string.endswith("tool_result"):
                yield Heard(block, "")
            else:
                yield Said(block.text)
    elif shown := content or record["attachment"]:
        yield Heard(shown, "")
