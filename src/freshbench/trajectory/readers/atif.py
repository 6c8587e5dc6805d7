"""The Agent Trajectory Interchange Format, with the subagents and continuations that a run refers to."""

from collections.abc import Iterator

from freshbench.trajectory.events import Call, Event, Heard, Included, Said, Subagent
from freshbench.trajectory.readers.chat import NO_COMMAND, fenced_calls
from freshbench.trajectory.records import Damaged, Gap, Node, read_records

MAX_DEPTH = 16


def knows(record: Node) -> bool:
    return record["schema_version"].string.startswith("ATIF-v1")


def events(records: Iterator[Node]) -> Iterator[Event]:
    for record in records:
        yield from _Run(record).whole(record, 0)


class _Run:
    def __init__(self, first: Node) -> None:
        self.first = first
        self.folder = first.origin.file.parent.resolve()
        self.files = {first.origin.file.resolve()}

    def whole(self, trajectory: Node | None, depth: int) -> Iterator[Event]:
        while trajectory is not None:
            if depth > MAX_DEPTH:
                yield Gap(trajectory.location(), f"Subagents are nested over {MAX_DEPTH} deep.")
                return
            yield from self._steps(trajectory, depth)
            reference, trajectory = trajectory["continued_trajectory_ref"], None
            for found in self._open(reference) if reference else ():
                if isinstance(found, Node):
                    trajectory = found
                else:
                    yield found

    def _steps(self, trajectory: Node, depth: int) -> Iterator[Event]:
        if not isinstance(trajectory["steps"].value, list):
            raise Damaged(trajectory["steps"], "a list")
        waiting = list(trajectory["subagent_trajectories"].objects())
        embedded = {one["trajectory_id"].string for one in waiting} - {""}
        owner = f" of subagent {trajectory['trajectory_id'].string}".rstrip() if trajectory.path and depth else ""
        for number, step in enumerate(trajectory["steps"].objects(), 1):
            name = f"step {step['step_id'].value or number}{owner}"
            if depth or step["extra"]["is_sidechain"]:
                yield Subagent()
            if step["is_copied_context"] and trajectory is not self.first:
                continue
            results = list(step["observation"]["results"].objects())
            if step["observation"] and not step["observation"].has("results"):
                raise Damaged(step["observation"], "an object with results")
            yield from _turn(step, name, any(result["content"] for result in results))
            for result in results:
                for reference in result["subagent_trajectory_ref"].objects():
                    if (wanted := reference["trajectory_id"].string) in embedded:
                        for one in [one for one in waiting if one["trajectory_id"].value == wanted]:
                            waiting.remove(one)
                            yield from self.whole(one, depth + 1)
                        continue
                    for found in self._open(reference["trajectory_path"]):
                        yield from self.whole(found, depth + 1) if isinstance(found, Node) else [found]
                yield Heard(result["content"], name)
        for one in waiting:
            yield from self.whole(one, depth + 1)

    def _open(self, reference: Node) -> Iterator[Node | Included | Gap]:
        """A log is not trusted to name any file outside its own folder."""
        file = reference.origin.file.parent / reference.string
        try:
            real = file.resolve()
            is_allowed = real.is_relative_to(self.folder) and real.is_file()
        except (OSError, RuntimeError, ValueError):
            is_allowed = False
        if not is_allowed:
            reason = f"It refers to another trajectory ({reference.string[:200]!r}) that is not a file in its folder."
            yield Gap(reference.location(), reason)
        elif real not in self.files:
            self.files.add(real)
            records = read_records(file)
            first = next(records, None)
            if isinstance(first, Node) and knows(first) and next(records, None) is None:
                yield from (Included(file), first)
            else:
                yield first if isinstance(first, Gap) else Gap(str(file), "It is not one ATIF trajectory.")


def _turn(step: Node, name: str, has_output: bool) -> Iterator[Event]:
    calls = [Call(c, name, c["function_name"].string, c["arguments"].value) for c in step["tool_calls"].objects()]
    if step["source"].value in ("user", "system"):
        yield Heard(step["message"], name)
    elif step["source"].value == "agent":
        yield Said(f"{step['reasoning_content'].text}\n{step['message'].text}")
        # Converters leave the commands of an agent that has no tool calls in its messages.
        calls = calls or fenced_calls(step["message"], name)
        if has_output and not calls:
            yield Gap(step.location(name), NO_COMMAND)
    else:
        raise Damaged(step["source"], "system, user or agent")
    yield from calls
