"""Reads the Agent Trajectory Interchange Format (ATIF), with the subagents and continuations that a run refers to."""

from collections.abc import Iterator

from freshbench.trajectory.events import AgentText, Event, IncludedFile, Observation, SubagentMarker, ToolCall
from freshbench.trajectory.json_records import DamagedRecord, LogGap, Node, read_records
from freshbench.trajectory.readers.swe_agent import NO_COMMAND, fenced_calls

MAX_DEPTH = 16


def is_atif(record: Node) -> bool:
    return record["schema_version"].string.startswith("ATIF-v1")


def atif_events(records: Iterator[Node]) -> Iterator[Event]:
    for record in records:
        yield from _AtifRun(record).events(record, 0)


class _AtifRun:
    def __init__(self, first: Node) -> None:
        self.first = first
        self.folder = first.origin.file.parent.resolve()
        self.files = {first.origin.file.resolve()}

    def events(self, trajectory: Node | None, depth: int) -> Iterator[Event]:
        while trajectory is not None:
            if depth > MAX_DEPTH:
                yield LogGap(trajectory.location(), f"Subagents are nested over {MAX_DEPTH} deep.")
                return
            yield from self._steps(trajectory, depth)
            reference = trajectory["continued_trajectory_ref"]
            trajectory = None
            for found in self._open(reference) if reference else ():
                if isinstance(found, Node):
                    trajectory = found
                else:
                    yield found

    def _steps(self, trajectory: Node, depth: int) -> Iterator[Event]:
        if not isinstance(trajectory["steps"].value, list):
            raise DamagedRecord(trajectory["steps"], "a list")
        waiting = list(trajectory["subagent_trajectories"].objects())
        embedded = {subagent["trajectory_id"].string for subagent in waiting} - {""}
        owner = f" of subagent {trajectory['trajectory_id'].string}".rstrip() if trajectory.path and depth else ""
        for number, step in enumerate(trajectory["steps"].objects(), 1):
            name = f"step {step['step_id'].value or number}{owner}"
            if depth or step["extra"]["is_sidechain"]:
                yield SubagentMarker()
            if step["is_copied_context"] and trajectory is not self.first:
                continue
            results = list(step["observation"]["results"].objects())
            if step["observation"] and not step["observation"].has("results"):
                raise DamagedRecord(step["observation"], "an object with results")
            yield from _step_events(step, name, any(result["content"] for result in results))
            for result in results:
                for reference in result["subagent_trajectory_ref"].objects():
                    wanted = reference["trajectory_id"].string
                    if wanted in embedded:
                        for subagent in [node for node in waiting if node["trajectory_id"].value == wanted]:
                            waiting.remove(subagent)
                            yield from self.events(subagent, depth + 1)
                        continue
                    for found in self._open(reference["trajectory_path"]):
                        yield from self.events(found, depth + 1) if isinstance(found, Node) else [found]
                yield Observation(result["content"], name)
        for subagent in waiting:
            yield from self.events(subagent, depth + 1)

    def _open(self, reference: Node) -> Iterator[Node | IncludedFile | LogGap]:
        """Reads a trajectory that the log refers to. The log is untrusted, so the file must be in its folder."""
        file = reference.origin.file.parent / reference.string
        try:
            real = file.resolve()
            is_allowed = real.is_relative_to(self.folder) and real.is_file()
        except (OSError, RuntimeError, ValueError):
            is_allowed = False
        if not is_allowed:
            reason = f"It refers to another trajectory ({reference.string[:200]!r}) that is not a file in its folder."
            yield LogGap(reference.location(), reason)
        elif real not in self.files:
            self.files.add(real)
            records = read_records(file)
            first = next(records, None)
            if isinstance(first, Node) and is_atif(first) and next(records, None) is None:
                yield from (IncludedFile(file), first)
            else:
                yield first if isinstance(first, LogGap) else LogGap(str(file), "It is not one ATIF trajectory.")


def _step_events(step: Node, name: str, has_output: bool) -> Iterator[Event]:
    calls = [
        ToolCall(call, name, call["function_name"].string, call["arguments"].value)
        for call in step["tool_calls"].objects()
    ]
    if step["source"].value in ("user", "system"):
        yield Observation(step["message"], name)
    elif step["source"].value == "agent":
        yield AgentText(f"{step['reasoning_content'].text}\n{step['message'].text}")
        # For an agent without tool calls, converters leave the commands in the text of its messages.
        calls = calls or fenced_calls(step["message"], name)
        if has_output and not calls:
            yield LogGap(step.location(name), NO_COMMAND)
    else:
        raise DamagedRecord(step["source"], "system, user or agent")
    yield from calls
