"""Finds the logs among files and folders, and the reader for each."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from freshbench.trajectory.events import Event, Reader
from freshbench.trajectory.readers import FORMATS, READERS
from freshbench.trajectory.records import MAX_DAMAGED_LINES, Damaged, Gap, Node, read_records

_EVENT_FILE = re.compile(r"event-(\d+)\b.*\.json|(\d+)\.json")
_SUFFIXES = re.compile(r"(?:\.(?:traj|trajectory|jsonl?|gz))+$")
_WHOLE_RUN = ("schema_version", "messages", "trajectory", "history")


class Source(NamedTuple):
    """A file, or a folder with a file for each event."""

    path: Path
    event_files: Sequence[Path] = ()


class Log(NamedTuple):
    location: str
    names: list[str]
    """By which it may identify its task, best first."""
    events: Iterator[Event]


def find_sources(path: Path) -> Iterator[Source | Gap]:
    if not os.path.isdir(path):
        yield Source(path)
        return
    root, folders = path.resolve(), [path]
    while folders:
        folder = folders.pop()
        try:
            entries = sorted(folder.iterdir())
        except OSError as error:
            yield Gap(str(folder), f"Cannot read it: {error.strerror}.")
            continue
        files = []
        for entry in entries:
            if os.path.islink(entry):
                if not Path(os.path.realpath(entry)).is_relative_to(root) or not os.path.exists(entry):
                    yield Gap(str(entry), "It is a link that leaves the folder or is broken, and was not followed.")
            elif os.path.isdir(entry):
                folders.append(entry)
            elif not os.path.isfile(entry):
                yield Gap(str(entry), "It is not a regular file.")
            elif not _is_bookkeeping(entry):
                files.append(entry)
        yield from _grouped(folder, files)


def _is_bookkeeping(file: Path) -> bool:
    if file.name == "base_state.json":
        return os.path.isdir(file.parent / "events")
    return file.name.startswith(".eventlog") or (file.parent.name == "subagents" and file.name.endswith(".meta.json"))


def _grouped(folder: Path, files: list[Path]) -> Iterator[Source | Gap]:
    matches = {file: match for file in files if (match := _EVENT_FILE.fullmatch(file.name))}
    is_named = folder.resolve().name == "events"
    numbers = {file: int(match[1] or match[2]) for file, match in matches.items() if match[1] or is_named}
    if numbers:
        yield Source(folder, sorted(numbers, key=numbers.__getitem__))
        if missing := max(numbers.values()) + 1 - len({*numbers.values()}):
            yield Gap(str(folder), f"The numbering of its files shows that events are missing: {missing}.")
    yield from (Source(file) for file in files if file not in numbers)


def read_logs(source: Source) -> Iterator[Log | Gap]:
    """Each log's events must be used up before the next log is asked for."""
    records = chain.from_iterable(map(read_records, source.event_files or [source.path]))
    count = strays = 0
    for count, record in enumerate(records, 1):
        is_first = count == 1
        if isinstance(record, Gap):
            yield record
        elif reader := next((reader for reader in READERS if reader.knows(record)), None):
            is_whole = any(record.has(key) for key in _WHOLE_RUN)
            location = record.location() if is_whole and not is_first else str(source.path)
            yield Log(location, _names(record, source.path), _events(reader, record, iter(()) if is_whole else records))
        elif is_first:
            yield Gap(str(source.path), f"Unknown format: it is not a log of {FORMATS}.", is_no_log=True)
            return
        elif (strays := strays + 1) < MAX_DAMAGED_LINES:
            yield Gap(record.location(record.path), "Unknown format: this record is not a run like the others.")
        else:
            yield Gap(str(source.path), f"Reading stopped after {strays} records of unknown format.")
            return
    if not count:
        yield Gap(str(source.path), "The log is empty.")


def _events(reader: Reader, first: Node, rest: Iterator[Node | Gap]) -> Iterator[Event]:
    gaps: list[Gap] = []

    def nodes() -> Iterator[Node]:
        for record in chain([first], rest):
            if isinstance(record, Gap):
                gaps.append(record)
            else:
                yield record

    try:
        yield from reader.events(nodes())
    except Damaged as damage:
        yield damage.gap._replace(reason=f"{damage.gap.reason} The rest of the run was not read.")
    yield from gaps
    for _ in rest:
        pass


def _names(record: Node, path: Path) -> list[str]:
    holders = (record, record["info"], record["extra"], record["instance"], record["metadata"])
    given = [holder["instance_id"].string for holder in holders]
    path = Path(os.path.abspath(path))
    names = [*given, _SUFFIXES.sub("", path.name), *(folder.name for folder in path.parents)]
    # Harbor names a trial's folder TASK__SUFFIX.
    names += [name.rpartition("__")[0] for name in names]
    return list(dict.fromkeys(filter(None, names)))
